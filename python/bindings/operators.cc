// Operators' signatures and the native kernels.

#include "bindings.h"
#include "ops/operator.h"
#include "opsweep/kernels.h"
#include "support/text.h"

namespace opsweep::python {
namespace {

using namespace nb::literals;

// Checks as much of the call as the answer depends on.
std::pair<Shape, std::string_view> describe_output(std::string_view op, std::size_t index,
                                                   const Tensor& like, const Attributes& given) {
  const Signature& signature = find_signature(op);
  const Attributes values = signature.with_defaults(given, like.shape());
  signature.check_shape(like.shape(), values, {});
  const Output& output = signature.outputs.at(index);
  return {signature.shape_of_output(index, like.shape(), values),
          to_string(output.dtype != nullptr ? output.dtype(like.dtype()) : like.dtype())};
}

void bind_signatures(nb::module_& module) {
  nb::class_<Input>(module, "Input")
      .def_ro("name", &Input::name)
      .def_prop_ro("is_condition", [](const Input& self) { return self.role == Role::condition; })
      .def_ro("may_be_scalar", &Input::may_be_scalar)
      .def_ro("option", &Input::option);
  nb::class_<Output>(module, "Output")
      .def_ro("name", &Output::name)
      .def_prop_ro("has_own_shape", [](const Output& self) { return self.shape != nullptr; })
      .def_ro("has_call_shape", &Output::has_call_shape)
      .def_ro("like", &Output::like)
      .def_ro("option", &Output::option);
  nb::class_<Attribute>(module, "Attribute")
      .def_ro("name", &Attribute::name)
      .def_ro("is_integer", &Attribute::is_integer)
      .def_prop_ro("is_list", [](const Attribute& self) { return self.list != ListForm::none; })
      .def_prop_ro("has_pairs", [](const Attribute& self) { return self.list == ListForm::pairs; })
      .def_ro("default", &Attribute::default_value)
      .def_ro("choices", &Attribute::choices)
      .def_ro("option", &Attribute::option);
  nb::class_<Signature>(module, "Signature")
      .def_ro("name", &Signature::name)
      .def_ro("summary", &Signature::summary)
      .def_ro("inputs", &Signature::inputs)
      .def_ro("outputs", &Signature::outputs)
      .def_ro("attributes", &Signature::attributes)
      .def_ro("is_elementwise", &Signature::is_elementwise)
      .def("call_shape", nb::overload_cast<const Operands&>(&Signature::call_shape, nb::const_),
           "inputs"_a)
      .def_ro("is_collective", &Signature::is_collective)
      .def("__str__", &Signature::to_string);

  module.def("signatures", [] {
    std::map<std::string, Signature> by_name;
    for (const auto& op : operators()) by_name.emplace(op->name(), op->signature());
    return by_name;
  });
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_signatures(module);
  module.def("compute", compute, "op"_a, "inputs"_a, "outputs"_a, "attributes"_a,
             nb::call_guard<nb::gil_scoped_release>());
  module.def("describe_output", describe_output, "op"_a, "index"_a, "like"_a, "attributes"_a);
  module.def("unknown_name", [](std::string_view what, std::string_view given,
                                const std::vector<std::string>& known) {
    return unknown_name(what, given, known);
  });

  module.def("thread_count", thread_count, "The most threads that a native kernel uses.");
  module.def("set_thread_count", set_thread_count, "threads"_a,
             "Sets the most threads that a native kernel uses, for the whole process.");
  module.def("instruction_sets", instruction_sets,
             "The instruction sets that this machine runs, best first.");
  module.def("instruction_set", instruction_set, "The instruction set of the native kernels.");
  module.def("use_instruction_set", use_instruction_set, "name"_a,
             "Chooses one of instruction_sets() for the whole process. No kernel may be running.");
}

}  // namespace opsweep::python
