#include "conversions.h"

namespace opsweep::python {

bool is_raised(const nb::python_error& error, const char* exception_name) {
  return error.matches(nb::module_::import_("opsweep._core").attr(exception_name));
}

std::string message_of(const nb::python_error& error) {
  return nb::cast<nb::bytes>(nb::str(error.value()).attr("encode")("utf-8", "replace")).c_str();
}

std::shared_ptr<nb::object> held(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* kept) {
            const nb::gil_scoped_acquire gil;
            delete kept;
          }};
}

// Python indexes with ints only.
nb::dict attributes_of(const Signature& signature, const Attributes& attributes) {
  nb::dict values;
  for (const auto& [name, value] : attributes) {
    const Attribute& declared = *signature.find_attribute(name);
    if (const auto* pairs = std::get_if<IntegerPairs>(&value)) {
      nb::list all;
      for (const auto& [first, second] : *pairs) all.append(nb::make_tuple(first, second));
      values[name.c_str()] = nb::tuple(all);
    } else if (const auto* list = std::get_if<Shape>(&value)) {
      values[name.c_str()] = nb::tuple(nb::cast(*list));
    } else if (declared.type == AttributeType::flag) {
      values[name.c_str()] = std::get<double>(value) != 0;
    } else if (declared.is_integer()) {
      values[name.c_str()] = static_cast<std::int64_t>(std::get<double>(value));
    } else {
      values[name.c_str()] = value;
    }
  }
  return values;
}

}  // namespace opsweep::python
