#include "evidence/other_calls.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "opsweep/error.h"
#include "tensor/exact_values.h"

namespace opsweep::evidence {
namespace {

Finding hypothesis(std::string label, std::string subject, std::string claim,
                   std::string detail = {}) {
  return {Topic::hypothesis, std::move(label), std::move(subject), std::move(claim),
          std::move(detail)};
}

// Completes the attributes, and returns whether such a call can exist.
bool settle(const Operator& op, Call& call) {
  try {
    call.attributes = op.check_call(call.inputs, call.outputs, call.attributes).attributes;
  } catch (const Error&) {
    return false;
  }
  return true;
}

Call without_option(Call call, std::string_view option) {
  const std::vector<Input>& inputs = call.signature->inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].option == option) call.inputs[i].reset();
  }
  return call;
}

std::optional<Finding> find_ignored_attribute(const Operator& op, const Call& call,
                                              const Passes& passes) {
  const auto is_right = [&](Call other) {
    return settle(op, other) && other.attributes != call.attributes && passes(other);
  };
  for (const Attribute& attribute : call.signature->attributes) {
    const std::string& name = attribute.name;
    // The mesh is the set of operands, not a setting that a kernel could do without.
    if (!call.attributes.contains(name) || attribute.type == AttributeType::mesh) continue;
    Call other = without_option(call, name);
    other.attributes.erase(name);
    if (is_right(other)) {
      return hypothesis(
          "ignored-attribute", name, fmt::format("the results are right if {} is ignored", name),
          attribute.default_value ? "its default is " + attribute.spell(*attribute.default_value)
                                  : "");
    }
  }
  for (const Attribute& attribute : call.signature->attributes) {
    std::vector<AttributeValue> choices(attribute.choices.begin(), attribute.choices.end());
    if (attribute.type == AttributeType::mesh_axis || attribute.type == AttributeType::flag)
      choices = {0.0, 1.0};
    for (const AttributeValue& choice : choices) {
      Call other = call;
      other.attributes[attribute.name] = choice;
      if (attribute.default_value == choice || !is_right(other)) continue;
      const std::string setting = fmt::format("{}={}", attribute.name, attribute.spell(choice));
      return hypothesis("other-attribute", setting, "the results are right for " + setting);
    }
  }
  return std::nullopt;
}

std::optional<Finding> find_ignored_inputs(const Operator& op, const Call& call,
                                           const Passes& passes) {
  const auto is_present = [](const std::optional<Tensor>& tensor) { return tensor.has_value(); };
  for (const std::string& option : call.signature->options()) {
    Call other = without_option(call, option);
    if (std::ranges::count_if(other.inputs, is_present) <
            std::ranges::count_if(call.inputs, is_present) &&
        settle(op, other) && passes(other)) {
      return hypothesis(
          "ignored-inputs", option,
          fmt::format("the results are right if the inputs of {}=yes are ignored", option));
    }
  }
  return std::nullopt;
}

template <class Declared>
std::optional<Finding> find_exchange(const Operator& op, const Call& call, Operands Call::* side,
                                     const std::vector<Declared>& declared, const Passes& passes) {
  const Operands& tensors = call.*side;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    for (std::size_t j = i + 1; j < declared.size(); ++j) {
      if (!tensors[i] || !tensors[j] || tensors[i]->shape() != tensors[j]->shape()) continue;
      Call other = call;
      std::swap((other.*side)[i], (other.*side)[j]);
      if (!settle(op, other) || !passes(other)) continue;
      return hypothesis("exchanged", declared[i].name + "+" + declared[j].name,
                        fmt::format("the results are right if {} and {} are exchanged",
                                    declared[i].name, declared[j].name));
    }
  }
  return std::nullopt;
}

// A contiguous copy whose element (row, column) of each matrix is `pick(matrix, row, column)`.
template <class Pick>
Tensor rearranged(const Tensor& tensor, const Pick& pick) {
  const auto [height, width] = tensor.geometry().matrix();
  std::vector<ExactValue> before(height * width);
  std::vector<ExactValue> after(before.size());
  Tensor result(Geometry(tensor.shape(), tensor.dtype()));
  for (std::int64_t first = 0; first < tensor.size(); first += height * width) {
    read_exact(tensor, first, before);
    for (std::int64_t i = 0; i < height * width; ++i) after[i] = pick(before, i / width, i % width);
    write_exact(result, first, after);
  }
  return result;
}

std::optional<Finding> find_turned_output(const Call& call, const Passes& passes) {
  if (call.signature->has_mesh()) return std::nullopt;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const std::optional<Tensor>& tensor = call.outputs[i];
    if (!tensor || tensor->size() == 0 || is_block_float(tensor->dtype())) continue;
    const std::string& name = call.signature->outputs[i].name;
    const std::int64_t width = tensor->geometry().matrix().width;
    const auto is_right = [&](const auto& pick) {
      Call other = call;
      other.outputs[i] = rearranged(*tensor, pick);
      return passes(other);
    };
    if (width > 1 && tensor->geometry().matrix().height == width &&
        is_right([&](const auto& m, auto row, auto column) { return m[column * width + row]; })) {
      return hypothesis("transposed", name, name + " is transposed");
    }
    if (is_complex(tensor->dtype()) && is_right([&](const auto& m, auto row, auto column) {
          return std::conj(m[row * width + column]);
        })) {
      return hypothesis("conjugated", name, name + " is conjugated");
    }
  }
  return std::nullopt;
}

void narrow_all(Operands& tensors, DType narrow) {
  for (std::optional<Tensor>& tensor : tensors) {
    if (!tensor || std::ranges::count(narrower_types(tensor->dtype()), narrow) == 0) continue;
    tensor = tensor->to(is_complex(tensor->dtype()) ? DType::c64 : narrow);
  }
}

}  // namespace

std::optional<Finding> find_misread_call(const Operator& op, const Call& call,
                                         const Passes& passes) {
  const Signature& signature = *call.signature;
  std::optional<Finding> found = find_ignored_attribute(op, call, passes);
  if (!found) found = find_ignored_inputs(op, call, passes);
  if (!found) found = find_exchange(op, call, &Call::outputs, signature.outputs, passes);
  if (!found) found = find_exchange(op, call, &Call::inputs, signature.inputs, passes);
  return found ? found : find_turned_output(call, passes);
}

std::optional<Finding> find_sibling(const Registry& operators, const Call& call,
                                    const Passes& passes) {
  const Signature& own = *call.signature;
  for (const auto& op : operators.all()) {
    const Signature& signature = op->signature();
    if (&signature == &own || signature.has_mesh() != own.has_mesh() ||
        signature.outputs.size() != own.outputs.size() ||
        !std::ranges::equal(signature.inputs, own.inputs, {}, &Input::role, &Input::role)) {
      continue;
    }
    Call other = call;
    other.signature = &signature;
    std::erase_if(other.attributes, [&](const auto& setting) {
      return std::ranges::count(signature.attributes, setting.first, &Attribute::name) == 0;
    });
    if (settle(*op, other) && passes(other)) {
      return hypothesis("sibling", op->name(), "the results are those of " + op->name());
    }
  }
  return std::nullopt;
}

std::vector<DType> narrower_types(DType dtype) {
  switch (real_type(dtype)) {
    case DType::f64: return {DType::f32};
    case DType::f32:
      return is_complex(dtype) ? std::vector<DType>() : std::vector{DType::f16, DType::bf16};
    case DType::f16: return {DType::bf16};
    default: return {};
  }
}

std::optional<Finding> find_lower_precision(const Operator& op, const Call& call, DType narrow,
                                            const Passes& passes) {
  const std::string type(to_string(narrow));
  Call other = call;
  for (Operands* tensors : {&other.outputs, &other.inputs}) {
    narrow_all(*tensors, narrow);
    if (!settle(op, other) || !passes(other)) continue;
    return hypothesis("lower-precision", type, "the results have only the precision of " + type,
                      fmt::format("they pass as {}{}", type,
                                  tensors == &other.inputs ? ", for inputs rounded to it" : ""));
  }
  return std::nullopt;
}

}  // namespace opsweep::evidence
