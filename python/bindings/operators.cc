// Operators' signatures and the native kernels.

#include "bindings.h"
#include "ops/registry.h"
#include "opsweep/kernels.h"
#include "support/text.h"

namespace opsweep::python {
namespace {

using namespace nb::literals;

// For a call over a mesh, the inputs are those of one rank.
std::pair<Shape, std::string_view> describe_output(std::string_view name, std::size_t index,
                                                   const Operands& inputs,
                                                   const Attributes& given) {
  const Registry built_in;
  const Operator& op = built_in.find(name);
  const Problem problem = op.check_call(inputs, Operands(op.signature().outputs.size()), given);
  const OperandSpec& output = problem.outputs.at(index).value();
  return {output.shape, to_string(output.dtype)};
}

// A list is given as a case line spells it.
std::optional<AttributeValue> default_of(const Attribute& attribute) {
  if (!attribute.default_value || !attribute.is_list()) return attribute.default_value;
  return to_string(*attribute.default_value);
}

void bind_signatures(nb::module_& module) {
  nb::class_<Input>(module, "Input")
      .def_ro("name", &Input::name)
      .def_prop_ro("is_condition", [](const Input& self) { return self.role == Role::condition; })
      .def_prop_ro("is_variadic", [](const Input& self) { return !self.count.empty(); })
      .def_ro("has_own_shape", &Input::has_own_shape)
      .def_ro("may_be_scalar", &Input::may_be_scalar)
      .def_ro("option", &Input::option);
  nb::class_<Output>(module, "Output")
      .def_ro("name", &Output::name)
      .def_ro("is_reshaped", &Output::is_reshaped)
      .def_prop_ro(
          "has_free_dtype",
          [](const Output& self) { return self.dtype == DTypeRule::any && !self.own_dtype; })
      .def_prop_ro(
          "own_dtype",
          [](const Output& self) { return self.own_dtype ? to_string(*self.own_dtype) : ""; })
      .def_ro("dtype_attribute", &Output::dtype_attribute)
      .def_ro("updates", &Output::updates)
      .def_ro("like", &Output::like)
      .def_ro("option", &Output::option);
  nb::class_<Attribute>(module, "Attribute")
      .def_ro("name", &Attribute::name)
      .def_prop_ro("is_integer", &Attribute::is_integer)
      .def_prop_ro("is_flag",
                   [](const Attribute& self) { return self.type == AttributeType::flag; })
      .def_prop_ro("is_list", &Attribute::is_list)
      .def_prop_ro("has_pairs",
                   [](const Attribute& self) { return self.type == AttributeType::pairs; })
      .def_prop_ro("default", default_of)
      .def_ro("choices", &Attribute::choices)
      .def_ro("option", &Attribute::option);
  nb::class_<Signature>(module, "Signature")
      .def_ro("name", &Signature::name)
      .def_ro("summary", &Signature::summary)
      .def_ro("inputs", &Signature::inputs)
      .def_ro("outputs", &Signature::outputs)
      .def_ro("attributes", &Signature::attributes)
      .def_prop_ro("has_mesh", &Signature::has_mesh)
      .def_prop_ro("promotes", [](const Signature& self) { return !self.extra_dtypes.empty(); })
      .def("__str__", [](const Signature& signature) { return signature.to_string(); });

  module.def("signatures", [] {
    std::map<std::string, Signature> by_name;
    const Registry built_in;
    for (const auto& op : built_in.all()) by_name.emplace(op->name(), op->signature());
    return by_name;
  });
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_signatures(module);
  module.def("compute", compute, "op"_a, "inputs"_a, "outputs"_a, "attributes"_a,
             nb::call_guard<nb::gil_scoped_release>());
  module.def("describe_output", describe_output, "op"_a, "index"_a, "inputs"_a, "attributes"_a);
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
