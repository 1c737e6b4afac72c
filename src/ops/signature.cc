#include "ops/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "opsweep/error.h"
#include "support/text.h"

namespace opsweep {
namespace {

void check_type(const Attribute& attribute, const AttributeValue& value) {
  const auto* word = std::get_if<std::string>(&value);
  if (attribute.choices.empty()) {
    if (word == nullptr) return;
    throw Error(fmt::format("{} is a number, not '{}'", attribute.name, *word));
  }
  if (word == nullptr || std::ranges::count(attribute.choices, *word) == 0) {
    throw Error(unknown_name(attribute.name + " value", to_string(value), attribute.choices));
  }
}

}  // namespace

Attributes Signature::with_defaults(const Attributes& given) const {
  for (const auto& [key, value] : given) {
    const auto attribute = std::ranges::find(attributes, key, &Attribute::name);
    if (attribute == attributes.end()) {
      std::vector<std::string> names;
      std::ranges::transform(attributes, std::back_inserter(names), &Attribute::name);
      throw Error(fmt::format("{}: {}", name, unknown_name("attribute", key, names)));
    }
    check_type(*attribute, value);
  }
  Attributes values = given;
  for (const Attribute& attribute : attributes) {
    if (attribute.default_value) values.try_emplace(attribute.name, *attribute.default_value);
  }
  return values;
}

void Signature::check_attributes(const Attributes& values) const {
  const FloatFormat f32 = float_format(DType::f32);
  for (const auto& [key, value] : values) {
    const auto* real = std::get_if<double>(&value);
    if (real == nullptr || *real == 0) continue;
    if (std::abs(*real) >= f32.min_normal && std::abs(*real) <= f32.max_finite) continue;
    throw InvalidError(fmt::format("{}: {} must be zero or within the normal range of f32, not {}",
                                   name, key, *real));
  }
  if (broken_rule == nullptr) return;
  if (const auto rule = broken_rule(values)) throw InvalidError(fmt::format("{}: {}", name, *rule));
}

void Signature::check_dtype(std::string_view operand, Role role, DType dtype) const {
  if (is_floating(dtype) && dtype != DType::f64) return;
  if (role == Role::condition && dtype == DType::boolean) return;
  throw InvalidError(fmt::format("{}: {} must be {}f32, f16, bf16, bfp8 or bfp4, not {}", name,
                                 operand, role == Role::condition ? "bool, " : "",
                                 opsweep::to_string(dtype)));
}

void Signature::check_output(std::string_view output, const Geometry& geometry) const {
  check_dtype(output, Role::value, geometry.dtype());
  if (geometry.may_overlap_itself()) {
    throw InvalidError(fmt::format("{}: {} is written, but its strides {} let elements overlap",
                                   name, output, format_dims(geometry.strides())));
  }
}

void Signature::check_operands(const Operands& input_tensors, const Operands& output_tensors,
                               const Attributes& values) const {
  if (input_tensors.size() != inputs.size() || output_tensors.size() != outputs.size()) {
    throw InvalidError(fmt::format("{} was called with {} inputs and {} outputs", to_string(),
                                   input_tensors.size(), output_tensors.size()));
  }
  const Tensor* first = nullptr;
  const auto check_shape = [&](std::string_view operand, const Tensor& tensor) {
    if (first == nullptr) first = &tensor;
    if (tensor.shape() == first->shape()) return;
    throw InvalidError(fmt::format("{}: {} has shape {}, but {} has shape {}", name, operand,
                                   format_dims(tensor.shape()), inputs[0].name,
                                   format_dims(first->shape())));
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Tensor>& tensor = input_tensors[i];
    if (tensor.has_value() == values.contains(inputs[i].name)) {
      throw InvalidError(fmt::format("{}: {} is {}", name, inputs[i].name,
                                     tensor ? "both a tensor and a scalar" : "missing"));
    }
    if (!tensor) continue;
    check_dtype(inputs[i].name, inputs[i].role, tensor->dtype());
    check_shape(inputs[i].name, *tensor);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>& tensor = output_tensors[i];
    if (!tensor) continue;
    if (!input_tensors[outputs[i].like]) {
      throw InvalidError(fmt::format("{}: there is no {} when {} is a scalar", name,
                                     outputs[i].name, inputs[outputs[i].like].name));
    }
    check_output(outputs[i].name, tensor->geometry());
    check_shape(outputs[i].name, *tensor);
  }
}

std::string Signature::to_string() const {
  std::vector<std::string> parameters;
  std::ranges::transform(inputs, std::back_inserter(parameters), &Input::name);
  for (const Attribute& attribute : attributes) {
    if (!attribute.default_value) continue;
    if (parameters.size() == inputs.size()) parameters.emplace_back("*");
    parameters.push_back(attribute.name + "=" + opsweep::to_string(*attribute.default_value));
  }
  std::vector<std::string> results;
  std::ranges::transform(outputs, std::back_inserter(results), &Output::name);
  return fmt::format("{}({}) -> {}", name, fmt::join(parameters, ", "), fmt::join(results, ", "));
}

std::string to_string(const AttributeValue& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

double number(const Attributes& attributes, std::string_view name) {
  return std::get<double>(attributes.find(name)->second);
}

}  // namespace opsweep
