#include "ops/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "opsweep/error.h"
#include "support/text.h"
#include "tensor/broadcast.h"

namespace opsweep {
namespace {

// Reads "2x4", "0:1+1:0" and the same in brackets with commas.
std::vector<std::int64_t> parse_list(std::string_view text) {
  std::vector<std::int64_t> numbers;
  std::string bare = lower_case(text);
  std::erase_if(bare, [](char c) { return std::string_view("[]()").find(c) != std::string::npos; });
  const std::string_view listed = trim(bare, " ,");
  if (listed.empty() || listed == "none") return numbers;
  for (const std::string_view piece : split(listed, "x,:+")) {
    numbers.push_back(parse_integer(piece));
  }
  return numbers;
}

std::string checked_list(const Attribute& attribute, const std::string& text) {
  const bool has_pairs = attribute.list == ListForm::pairs;
  const auto malformed = [&] {
    std::vector<std::string> forms{has_pairs ? "pairs such as 0:1+1:0" : "a list such as 1x2"};
    forms.insert(forms.end(), attribute.choices.begin(), attribute.choices.end());
    return Error(fmt::format("{} is {}, not '{}'", attribute.name, fmt::join(forms, " or "), text));
  };
  std::vector<std::int64_t> numbers;
  try {
    numbers = parse_list(text);
  } catch (const Error&) {
    throw malformed();
  }
  if (has_pairs ? numbers.size() % 2 != 0 : numbers.empty()) throw malformed();
  return format_list(attribute.list, numbers);
}

std::string operand_name(const Call& call, std::size_t turn, const std::string& name) {
  if (!call.signature->is_collective) return name;
  return fmt::format("rank {}'s {}", call.rank.value_or(turn), name);
}

// Returns the options that the inputs and attributes choose, once every input that those call for
// has been found.
OptionSet check_presence(const Signature& signature, const Operands& tensors,
                         const Attributes& values) {
  OptionSet chosen;
  for (const auto& [key, value] : values) chosen.insert(key);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]) chosen.insert(signature.inputs[i].option);
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Input& input = signature.inputs[i];
    if (!input.option.empty() && !chosen.contains(input.option)) continue;
    if (tensors[i].has_value() != values.contains(input.name)) continue;
    throw InvalidError(fmt::format("{}: {} is {}", signature.name, input.name,
                                   tensors[i] ? "both a tensor and a scalar" : "missing"));
  }
  return chosen;
}

}  // namespace

AttributeValue Attribute::checked(const AttributeValue& value) const {
  const auto choice = std::ranges::find(choices, lower_case(to_string(value)), lower_case);
  if (choice != choices.end()) return *choice;
  if (list != ListForm::none) return checked_list(*this, to_string(value));
  if (!choices.empty()) throw Error(unknown_name(name + " value", to_string(value), choices));
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr) throw Error(fmt::format("{} is a number, not '{}'", name, to_string(value)));
  if (is_integer && *real != std::trunc(*real)) {
    throw Error(fmt::format("{} is a whole number, not {}", name, *real));
  }
  if (is_integer && std::abs(*real) > 0x1p53)
    throw Error(fmt::format("{} is out of range: {}", name, *real));
  return value;
}

std::vector<std::string> Signature::options() const {
  std::vector<std::string> names;
  const auto add = [&](const std::string& option) {
    if (option.empty() || std::ranges::count(names, option) > 0) return;
    if (std::ranges::count(attributes, option, &Attribute::name) == 0) names.push_back(option);
  };
  for (const Input& input : inputs) add(input.option);
  for (const Output& output : outputs) add(output.option);
  return names;
}

std::size_t Signature::lead() const {
  return std::ranges::find(inputs, Role::value, &Input::role) - inputs.begin();
}

Shape Signature::call_shape(const std::vector<std::optional<Shape>>& shapes) const {
  if (!broadcasts) return shapes.at(0).value();
  std::optional<Shape> whole = Shape();
  for (std::size_t i = 0; i < shapes.size() && whole; ++i) {
    if (shapes[i] && may_broadcast(inputs[i])) whole = broadcast_shape(*whole, *shapes[i]);
  }
  if (whole && (!shapes[0] || may_broadcast(inputs[0]) || shapes[0] == whole)) return *whole;

  std::vector<std::string> described;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!shapes[i] || !may_broadcast(inputs[i])) continue;
    described.push_back(fmt::format("{} has shape {}", inputs[i].name, format_dims(*shapes[i])));
  }
  if (!whole) {
    throw InvalidError(
        fmt::format("{}: {}, which do not broadcast", name, fmt::join(described, " and ")));
  }
  throw InvalidError(fmt::format("{}: {}, which calls for {}, but {} has shape {}", name,
                                 fmt::join(described, " and "), format_dims(*whole), inputs[0].name,
                                 format_dims(*shapes[0])));
}

Shape Signature::call_shape(const Operands& input_tensors) const {
  std::vector<std::optional<Shape>> shapes;
  for (const std::optional<Tensor>& tensor : input_tensors) {
    shapes.push_back(tensor ? std::optional(tensor->shape()) : std::nullopt);
  }
  return call_shape(shapes);
}

std::vector<double> Signature::numbers_of(const Attributes& values) const {
  std::vector<double> numbers;
  for (const Attribute& attribute : attributes) {
    if (std::ranges::count(inputs, attribute.name, &Input::name) > 0) continue;
    const auto given = values.find(attribute.name);
    if (given == values.end()) {
      numbers.push_back(NAN);
    } else if (const auto* word = std::get_if<std::string>(&given->second)) {
      const auto choice = std::ranges::find(attribute.choices, *word);
      numbers.push_back(static_cast<double>(choice - attribute.choices.begin()));
    } else {
      numbers.push_back(std::get<double>(given->second));
    }
  }
  return numbers;
}

Shape Signature::shape_of(std::size_t input, const Shape& shape, const Attributes& values) const {
  return has_parameter_shape(inputs[input].role) ? parameter_shape(shape, values) : shape;
}

Shape Signature::shape_of_output(std::size_t output, const Shape& shape,
                                 const Attributes& values) const {
  const Shape like = shape_of(outputs[output].like, shape, values);
  return outputs[output].shape == nullptr ? like : outputs[output].shape(like, values);
}

Attributes Signature::with_defaults(const Attributes& given) const {
  Attributes values = given;
  for (auto& [key, value] : values) {
    const auto attribute = std::ranges::find(attributes, key, &Attribute::name);
    if (attribute == attributes.end()) {
      std::vector<std::string> names;
      std::ranges::transform(attributes, std::back_inserter(names), &Attribute::name);
      throw Error(fmt::format("{}: {}", name, unknown_name("attribute", key, names)));
    }
    value = attribute->checked(value);
  }
  for (const Attribute& attribute : attributes) {
    if (attribute.default_value) values.try_emplace(attribute.name, *attribute.default_value);
  }
  if (simplify != nullptr) simplify(values);
  return values;
}

Attributes Signature::with_defaults(const Attributes& given, const Shape& shape) const {
  Attributes values = with_defaults(given);
  if (settle != nullptr) settle(shape, values);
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

void Signature::check_shape(const Shape& shape, const Attributes& values,
                            const OptionSet& chosen) const {
  element_count(shape);
  if (broken_shape_rule == nullptr) return;
  if (const auto rule = broken_shape_rule(shape, values, chosen)) {
    throw InvalidError(fmt::format("{}: {}", name, *rule));
  }
}

void Signature::check_dtype(std::string_view operand, Role role, DType dtype) const {
  if (std::ranges::count(dtypes, dtype) > 0) return;
  if (role == Role::condition && dtype == DType::boolean) return;
  std::vector<std::string_view> names;
  if (role == Role::condition) names.emplace_back("bool");
  for (const DType allowed : dtypes) names.push_back(opsweep::to_string(allowed));
  throw InvalidError(fmt::format("{}: {} must be {} or {}, not {}", name, operand,
                                 fmt::join(names.begin(), names.end() - 1, ", "), names.back(),
                                 opsweep::to_string(dtype)));
}

void Signature::check_dtype_rule(DType dtype, const Attributes& values) const {
  if (broken_dtype_rule == nullptr) return;
  if (const auto rule = broken_dtype_rule(dtype, values)) {
    throw InvalidError(fmt::format("{}: {}", name, *rule));
  }
}

void Signature::check_output(std::size_t output, const Geometry& geometry, DType like) const {
  const Output& operand = outputs[output];
  if (operand.dtype != nullptr && geometry.dtype() != operand.dtype(like)) {
    throw InvalidError(fmt::format("{}: {} must be {} when {} is {}, not {}", name, operand.name,
                                   opsweep::to_string(operand.dtype(like)),
                                   inputs[operand.like].name, opsweep::to_string(like),
                                   opsweep::to_string(geometry.dtype())));
  }
  check_dtype(operand.name, Role::value, geometry.dtype());
  if (geometry.may_overlap_itself()) {
    throw InvalidError(fmt::format("{}: {} is written, but its strides {} let elements overlap",
                                   name, operand.name, format_dims(geometry.strides())));
  }
}

void Signature::check_operands(const Operands& input_tensors, const Operands& output_tensors,
                               const Attributes& values) const {
  if (input_tensors.size() != inputs.size() || output_tensors.size() != outputs.size()) {
    throw InvalidError(fmt::format("{} was called with {} inputs and {} outputs", to_string(),
                                   input_tensors.size(), output_tensors.size()));
  }
  const OptionSet chosen = check_presence(*this, input_tensors, values);
  const Shape shape = call_shape(input_tensors);
  check_shape(shape, values, chosen);
  const auto check_like = [&](std::string_view operand, const Tensor& tensor,
                              const Shape& expected) {
    if (tensor.shape() == expected) return;
    if (broadcasts) {
      throw InvalidError(fmt::format("{}: {} has shape {}, but the inputs call for {}", name,
                                     operand, format_dims(tensor.shape()), format_dims(expected)));
    }
    throw InvalidError(
        fmt::format("{}: {} has shape {}, but {} has shape {}{}", name, operand,
                    format_dims(tensor.shape()), inputs[0].name, format_dims(shape),
                    expected == shape ? "" : ", which calls for " + format_dims(expected)));
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Tensor>& tensor = input_tensors[i];
    if (!tensor) continue;
    check_dtype(inputs[i].name, inputs[i].role, tensor->dtype());
    check_dtype_rule(tensor->dtype(), values);
    if (!broadcasts) check_like(inputs[i].name, *tensor, shape_of(i, shape, values));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>& tensor = output_tensors[i];
    if (!tensor) continue;
    const std::optional<Tensor>& like = input_tensors[outputs[i].like];
    if (!like) throw InvalidError(why_absent(i));
    check_output(i, tensor->geometry(), like->dtype());
    check_like(outputs[i].name, *tensor,
               is_summed(outputs[i]) ? like->shape() : shape_of_output(i, shape, values));
  }
}

std::string Signature::why_absent(std::size_t output) const {
  const Input& like = inputs[outputs[output].like];
  return fmt::format("{}: there is no {} when {} is {}", name, outputs[output].name, like.name,
                     like.may_be_scalar && like.option.empty() ? "a scalar" : "not given");
}

std::string Signature::to_string() const {
  std::vector<std::string> parameters;
  std::vector<std::string> keywords;
  for (const Input& input : inputs) {
    input.option.empty() ? parameters.push_back(input.name)
                         : keywords.push_back(input.name + "=None");
  }
  for (const Attribute& attribute : attributes) {
    if (std::ranges::count(inputs, attribute.name, &Input::name) > 0) continue;
    const auto& value = attribute.default_value;
    keywords.push_back(attribute.name + "=" + (value ? opsweep::to_string(*value) : "None"));
  }
  if (!keywords.empty()) parameters.push_back(fmt::format("*, {}", fmt::join(keywords, ", ")));
  std::vector<std::string> results;
  std::ranges::transform(outputs, std::back_inserter(results), &Output::name);
  return fmt::format("{}({}) -> {}", name, fmt::join(parameters, ", "), fmt::join(results, ", "));
}

Call Call::moved_to(std::byte* start, const std::shared_ptr<void>& owner) const {
  Call moved = *this;
  moved.memory = {start, memory.size()};
  for (Operands* operands : {&moved.inputs, &moved.outputs}) {
    for (std::optional<Tensor>& tensor : *operands) {
      if (!tensor) continue;
      std::vector<std::byte*> buffers(tensor->geometry().buffer_count());
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        buffers[i] = start + (tensor->buffer(i).data() - memory.data());
      }
      tensor = Tensor(tensor->geometry(), std::move(buffers), owner);
    }
  }
  return moved;
}

std::string Call::input_name(std::size_t index) const {
  const std::vector<Input>& declared = signature->inputs;
  return operand_name(*this, index / declared.size(), declared[index % declared.size()].name);
}

std::string Call::output_name(std::size_t index) const {
  const std::vector<Output>& declared = signature->outputs;
  return operand_name(*this, index / declared.size(), declared[index % declared.size()].name);
}

std::string to_string(const AttributeValue& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

double number(const Attributes& attributes, std::string_view name) {
  return std::get<double>(attributes.find(name)->second);
}

std::vector<std::int64_t> integers(const Attributes& attributes, std::string_view name) {
  return parse_list(std::get<std::string>(attributes.find(name)->second));
}

std::string format_list(ListForm form, const std::vector<std::int64_t>& numbers) {
  if (numbers.empty()) return "none";
  if (form != ListForm::pairs) return format_dims(numbers);
  std::vector<std::string> pairs;
  for (std::size_t i = 0; i + 1 < numbers.size(); i += 2) {
    pairs.push_back(fmt::format("{}:{}", numbers[i], numbers[i + 1]));
  }
  return fmt::format("{}", fmt::join(pairs, "+"));
}

}  // namespace opsweep
