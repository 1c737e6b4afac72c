#include "ops/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"
#include "tensor/promotion.h"

namespace opsweep {
namespace {

void check_among(const std::vector<DType>& allowed, std::string_view operand, DType dtype) {
  if (std::ranges::count(allowed, dtype) > 0) return;
  std::string names;
  for (const DType each : allowed) {
    names += names.empty() ? "" : each == allowed.back() ? " or " : ", ";
    names += to_string(each);
  }
  throw InvalidError(fmt::format("{} must be {}, not {}", operand, names, to_string(dtype)));
}

void add_once(std::vector<DType>& dtypes, DType dtype) {
  if (std::ranges::count(dtypes, dtype) == 0) dtypes.push_back(dtype);
}

}  // namespace

std::optional<std::int64_t> extent_in_name(std::string_view name) {
  name = trim(name, "?");
  const bool is_number =
      !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
  return is_number ? std::optional(parse_integer(name)) : std::nullopt;
}

DType dtype_by(DTypeRule rule, DType other) {
  switch (rule) {
    case DTypeRule::real: return real_type(other);
    case DTypeRule::complex: return complex_type(other);
    case DTypeRule::index: return DType::i64;
    default: return other;
  }
}

DType Output::default_dtype(DType of_like) const {
  return own_dtype.value_or(dtype_by(dtype, of_like));
}

Attribute dtype_choice(std::string name, const std::vector<DType>& dtypes) {
  Attribute choice{std::move(name), AttributeType::choice, std::string(to_string(dtypes.at(0)))};
  choice.choices.reserve(dtypes.size());
  for (const DType dtype : dtypes) choice.choices.emplace_back(to_string(dtype));
  return choice;
}

DType named_dtype(const Attributes& values, std::string_view name) {
  return parse_dtype(std::get<std::string>(values.find(name)->second));
}

void Signature::add_variadic(const Input& input, const Attribute& count, std::int64_t most) {
  attributes.push_back(count);
  for (std::int64_t position = 0; position < most; ++position) {
    Input& member = inputs.emplace_back(input);
    member.name += std::to_string(position);
    member.count = count.name;
    member.position = position;
    for (std::string& dim : member.dims) {
      if (!dim.ends_with('#')) continue;
      DimSpec own = *std::ranges::find(dims, dim, &DimSpec::name);
      own.name = dim.replace(dim.size() - 1, 1, std::to_string(position));
      dims.push_back(own);
    }
  }
  std::erase_if(dims, [](const DimSpec& dim) { return dim.name.ends_with('#'); });
}

void Signature::allow_in_place() {
  for (Output& output : outputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) output.may_alias.push_back(i);
  }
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
  const auto leads = [](const Input& input) { return input.role == Role::value && !input.dtype; };
  return std::ranges::find_if(inputs, leads) - inputs.begin();
}

const Attribute* Signature::find_attribute(std::string_view key) const {
  const auto found = std::ranges::find(attributes, key, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

const Attribute* Signature::find_attribute(AttributeType type) const {
  const auto found = std::ranges::find(attributes, type, &Attribute::type);
  return found == attributes.end() ? nullptr : &*found;
}

std::vector<DType> Signature::dtypes_of(Role role) const {
  if (role == Role::index) return {DType::i64, DType::i32};
  std::vector<DType> allowed = dtypes;
  if (role == Role::condition) allowed.insert(allowed.begin(), DType::boolean);
  for (const DType dtype : extra_dtypes) add_once(allowed, dtype);
  return allowed;
}

bool Signature::is_extra(Role role, DType dtype) const {
  return !(role == Role::condition && dtype == DType::boolean) &&
         std::ranges::count(extra_dtypes, dtype) > 0;
}

void Signature::check_dtype(std::string_view operand, Role role, DType dtype) const {
  if (role != Role::index && std::ranges::count(dtypes, dtype) > 0) return;
  check_among(dtypes_of(role), operand, dtype);
}

void Signature::check_dtype(const Input& input, DType dtype) const {
  if (dtype == input.dtype) return;
  if (input.dtype_rule != DTypeRule::any) {
    std::vector<DType> allowed;
    for (const DType each : dtypes_of(input.role))
      add_once(allowed, dtype_by(input.dtype_rule, each));
    return check_among(allowed, input.name, dtype);
  }
  if (!input.dtype || is_floating(*input.dtype)) return check_dtype(input.name, input.role, dtype);
  throw InvalidError(fmt::format("{} must be {}, not {}", input.name,
                                 opsweep::to_string(*input.dtype), opsweep::to_string(dtype)));
}

std::string Signature::why_absent(std::size_t output) const {
  const Input& like = inputs[outputs[output].like];
  return fmt::format("{}: there is no {} when {} is {}", name, outputs[output].name, like.name,
                     like.may_be_scalar && like.option.empty() ? "a scalar" : "not given");
}

std::string Signature::to_string(bool marks_scalars) const {
  std::vector<std::string> parameters;
  std::vector<std::string> keywords;
  for (const Input& input : inputs) {
    if (input.position > 0) continue;
    if (!input.count.empty()) {
      parameters.push_back(input.name + ", ...");
      continue;
    }
    const std::string shown = input.name + (marks_scalars && input.may_be_scalar ? "|scalar" : "");
    input.option.empty() ? parameters.push_back(shown) : keywords.push_back(shown + "=None");
  }
  for (const Attribute& attribute : attributes) {
    if (std::ranges::count(inputs, attribute.name, &Input::name) > 0) continue;
    const auto& value = attribute.default_value;
    keywords.push_back(attribute.name + "=" + (value ? attribute.spell(*value) : "None"));
  }
  if (!keywords.empty()) parameters.push_back(fmt::format("*, {}", fmt::join(keywords, ", ")));
  std::vector<std::string> results;
  std::ranges::transform(outputs, std::back_inserter(results), &Output::name);
  return fmt::format("{}({}) -> {}", name, fmt::join(parameters, ", "), fmt::join(results, ", "));
}

}  // namespace opsweep
