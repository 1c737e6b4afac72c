#include "sweep/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "support/text.h"
#include "sweep/exhaustive.h"
#include "sweep/input_source.h"
#include "sweep/npy.h"
#include "sweep/stride_patterns.h"

namespace opsweep {
namespace {

constexpr std::array<std::string_view, 6> kCaseKeys{"shape", "outputs", "padding",
                                                    "seed",  "warmups", "repeat"};
constexpr std::int64_t kMostCalls = 10'000;
constexpr std::int64_t kLargestOffset = 1 << 20;

std::optional<Property> find_property(const Signature& signature, std::string_view key) {
  const auto* const found = std::ranges::find(kPropertyKeys, key);
  if (found == kPropertyKeys.end()) return std::nullopt;
  const auto property = static_cast<Property>(found - kPropertyKeys.begin());
  if (property >= Property::scale && !takes_matrices(signature)) return std::nullopt;
  return property;
}

template <class Range>
bool has_named(const Range& range, std::string_view name) {
  return std::ranges::any_of(range, [&](const auto& entry) { return entry.name == name; });
}

const Attribute* find_alias(const Signature& signature, std::string_view key) {
  const auto found = std::ranges::find(signature.attributes, key, &Attribute::alias);
  return key.empty() || found == signature.attributes.end() ? nullptr : &*found;
}

// A scalar that stands for a required input is left out by giving the tensor.
bool may_be_unset(const Signature& signature, const Attribute& attribute) {
  const auto input = std::ranges::find(signature.inputs, attribute.name, &Input::name);
  return signature.is_elementwise && !attribute.default_value &&
         (input == signature.inputs.end() || !input->option.empty());
}

bool is_own_shape(const Signature& signature, std::string_view key) {
  return std::ranges::any_of(signature.inputs, [&](const Input& input) {
    return signature.may_broadcast(input) && key.starts_with(input.name) &&
           key.substr(input.name.size()) == ".shape";
  });
}

std::string integer_within(std::string_view text, std::int64_t low, std::int64_t high) {
  const std::int64_t value = parse_integer(text);
  if (value < low || value > high) {
    throw Error(fmt::format("{} is not from {} to {}", value, low, high));
  }
  return std::to_string(value);
}

std::string two_dims(std::string_view text) {
  const Shape dims = parse_dims(text);
  if (dims.size() != 2) throw Error(fmt::format("'{}' is not two numbers, such as 4x2", text));
  return format_dims(dims);
}

std::string one_of(std::string_view text, const std::vector<std::string>& choices) {
  const auto choice = std::ranges::find(choices, lower_case(text), lower_case);
  if (choice == choices.end()) throw Error(unknown_name("value", text, choices));
  return *choice;
}

std::string normalise_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "1") return "yes";
  return word == "false" || word == "0" ? "no" : one_of(text, {"yes", "no"});
}

// The stride pattern that vendors mean by a layout such as NHWC, or nothing.
std::optional<std::string> pattern_of_layout(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "nchw" || word == "ncdhw" || word == "channels_first") return "contiguous";
  if (word == "nhwc" || word == "ndhwc" || word == "channels_last") return "channels_last";
  return std::nullopt;
}

std::string normalise_input(const Signature& signature, std::string_view text) {
  const InputSource source = InputSource::parse(text, takes_matrices(signature));
  if (source.family == Family::file) read_npy_header(source.path);
  return source.to_string();
}

std::string normalise_property(const Signature& signature, Property property,
                               std::string_view text) {
  switch (property) {
    case Property::dtype: return std::string(to_string(parse_dtype(text)));
    case Property::layout: return std::string(to_string(parse_layout(text)));
    case Property::shard: return std::string(to_string(parse_sharding(text)));
    case Property::grid: return two_dims(text);
    case Property::orientation: return std::string(to_string(parse_orientation(text)));
    case Property::shard_shape: return lower_case(text) == "derived" ? "derived" : two_dims(text);
    case Property::banks: return std::to_string(parse_integer(text));
    case Property::strides: return normalise_strides(text);
    case Property::offset: return integer_within(text, 0, kLargestOffset);
    case Property::input: return normalise_input(signature, text);
    case Property::scale: return MatrixFinish().set_scale(text);
    case Property::unread: return MatrixFinish().set_unread(text);
    case Property::non_finite: return MatrixFinish().set_non_finite(text);
    case Property::at: return MatrixFinish().set_spot(text);
    default: return fmt::format("{}", parse_real(text));
  }
}

std::string normalise_outputs(const Signature& signature, std::string_view text) {
  std::vector<std::string> names;
  std::ranges::transform(signature.outputs, std::back_inserter(names), &Output::name);
  std::vector<std::string> wanted;
  for (const std::string_view name : split(trim(text, "[]"), "+,")) {
    wanted.push_back(one_of(name, names));
  }
  std::erase_if(names, [&](const auto& name) { return std::ranges::count(wanted, name) == 0; });
  return fmt::format("{}", fmt::join(names, "+"));
}

std::string normalise_value(const Signature& signature, std::string_view key,
                            std::string_view text) {
  if (text.empty()) throw Error("the value is missing");
  const auto attribute = std::ranges::find(signature.attributes, key, &Attribute::name);
  if (attribute != signature.attributes.end()) {
    if (may_be_unset(signature, *attribute) && lower_case(text) == kUnset) return lower_case(text);
    if (attribute->list != ListForm::none) return to_string(attribute->checked(std::string(text)));
    if (!attribute->choices.empty()) return one_of(text, attribute->choices);
    if (attribute->is_integer) return std::to_string(parse_integer(text));
    if (has_named(signature.inputs, key) && lower_case(text) == "tensor") return "tensor";
    return fmt::format("{}", parse_real(text));
  }
  if (std::ranges::count(signature.options(), key) > 0) return normalise_switch(text);
  if (key == kSliceKey) return Slice::parse(text).to_string();
  if (bare_key(key) == "shape") return format_dims(parse_dims(text));
  if (key == "outputs") return normalise_outputs(signature, text);
  if (key == "padding") return one_of(text, {"poison", "zero"});
  if (key == "seed") return integer_within(text, 0, INT64_MAX);
  if (key == "warmups") return integer_within(text, 0, kMostCalls);
  if (key == "repeat") return integer_within(text, 1, kMostCalls);
  return normalise_property(signature, find_property(signature, bare_key(key)).value(), text);
}

}  // namespace

std::string_view bare_key(std::string_view key) { return key.substr(key.find('.') + 1); }

std::vector<std::string> keys_of(const Signature& signature) {
  std::vector<std::string> keys(kCaseKeys.begin(), kCaseKeys.end());
  std::ranges::transform(signature.attributes, std::back_inserter(keys), &Attribute::name);
  std::ranges::copy(signature.options(), std::back_inserter(keys));
  for (const std::string_view property : kPropertyKeys) {
    if (has_key(signature, property)) keys.emplace_back(property);
  }
  if (signature.is_elementwise) keys.emplace_back(kSliceKey);
  for (const Input& input : signature.inputs) {
    if (signature.may_broadcast(input)) keys.push_back(input.name + ".shape");
  }
  std::vector<std::string> operands{std::string(kAllOutputs), std::string(kAllParameters)};
  std::ranges::transform(signature.inputs, std::back_inserter(operands), &Input::name);
  std::ranges::transform(signature.outputs, std::back_inserter(operands), &Output::name);
  for (const std::string& operand : operands) {
    for (const std::string_view property : kPropertyKeys) {
      std::string key = fmt::format("{}.{}", operand, property);
      if (has_key(signature, key)) keys.push_back(std::move(key));
    }
  }
  return keys;
}

bool has_key(const Signature& signature, std::string_view key) {
  const std::optional<Property> property = find_property(signature, bare_key(key));
  const std::size_t dot = key.find('.');
  if (dot == std::string_view::npos) {
    return property || std::ranges::count(kCaseKeys, key) > 0 ||
           (key == kSliceKey && signature.is_elementwise) || has_named(signature.attributes, key) ||
           std::ranges::count(signature.options(), key) > 0 ||
           find_alias(signature, key) != nullptr;
  }
  const std::string_view operand = key.substr(0, dot);
  if (!property) return is_own_shape(signature, key);
  if (has_named(signature.inputs, operand)) return true;
  if (operand == kAllParameters) return signature.parameter_shape != nullptr;
  return *property < Property::input &&
         (operand == kAllOutputs || has_named(signature.outputs, operand));
}

Settings::value_type normalise(const Signature& signature, std::string_view key,
                               std::string_view value) {
  std::string name = lower_case(key);
  if (!has_key(signature, name)) {
    throw Error(unknown_name(signature.name + " key", key, keys_of(signature)));
  }
  if (const Attribute* attribute = find_alias(signature, name)) name = attribute->name;
  value = trim(value);
  // `shard=32x32` is short for a shard shape.
  if (bare_key(name) == "shard" && value.find_first_of("0123456789[(") == 0) name += "_shape";
  if (const auto pattern = bare_key(name) == "layout" ? pattern_of_layout(value) : std::nullopt) {
    return {name.substr(0, name.find('.') + 1) + "strides", *pattern};
  }
  try {
    return {name, normalise_value(signature, name, value)};
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", name, error.what()));
  }
}

bool takes_matrices(const Signature& signature) {
  return std::ranges::any_of(signature.inputs,
                             [](const Input& input) { return !input.triangle.empty(); });
}

}  // namespace opsweep
