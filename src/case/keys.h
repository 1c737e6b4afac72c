#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/operator.h"

/// The keys of a case line, and the spelling of their values.
namespace opsweep {

/// What can be set for all operands (`dtype`) or for one (`grad.dtype`). A property's default, and
/// whether it applies at all, depend on earlier ones only. A signature's input keys count on from
/// the last of these. An alias is set for one operand alone.
enum class Property : std::uint8_t {
  alias,
  dtype,
  layout,
  shard,
  grid,
  orientation,
  shard_shape,
  banks,
  strides,
  offset,
  input,
  low,
  high,
  mean,
  std,
  first_input_key,
};

inline constexpr std::array<std::string_view, 15> kPropertyKeys{
    "alias",   "dtype",  "layout", "shard", "grid", "orientation", "shard_shape", "banks",
    "strides", "offset", "input",  "low",   "high", "mean",        "std"};

std::size_t property_count(const Signature& signature);
std::string_view property_name(const Signature& signature, Property property);
/// Null for a property that every operator has.
const InputKey* input_key_of(const Signature& signature, Property property);
std::optional<Property> find_property(const Signature& signature, std::string_view name);

/// The value that leaves an optional attribute unset, or gives an operand memory of its own.
inline constexpr std::string_view kUnset = "none";

/// What the elements of an output hold before a call.
enum class Prefill : std::uint8_t { poison, zero, random };
inline constexpr std::array<std::string_view, 3> kPrefillNames{"poison", "zero", "random"};

/// Stands for all outputs, as in `out.dtype`.
inline constexpr std::string_view kAllOutputs = "out";

/// Stands for all inputs that are parameters, as in `param.dtype`.
inline constexpr std::string_view kAllParameters = "param";

/// An operator's attribute or dimension keeps its name even if every case has a key of that name.
/// The latter is then spelt with this prefix: `conv padding=1 case.padding=zero`.
inline constexpr std::string_view kCasePrefix = "case.";

/// How a canonical line spells a key that every case has, such as "seed" or "dtype".
std::string case_key(const Signature& signature, std::string_view name);

/// What follows the operand's name, or the whole of a key without one.
std::string_view bare_key(std::string_view key);

struct Key {
  enum class Sort : std::uint8_t { size, own_shape, attribute, option, whole_case, property };

  Sort sort;
  /// As a canonical line spells it.
  std::string name;
  /// Each is set for its own sort.
  const Attribute* attribute = nullptr;
  std::optional<Property> property;
};

/// In any letter case.
std::optional<Key> find_key(const Operator& op, std::string_view typed);
inline bool has_key(const Operator& op, std::string_view typed) {
  return find_key(op, typed).has_value();
}
std::vector<std::string> keys_of(const Operator& op);

/// The one spelling that a canonical line uses for a setting. Throws Error, with a suggestion, for
/// an unknown key or a malformed value.
Settings::value_type normalise(const Operator& op, std::string_view key, std::string_view value);

}  // namespace opsweep
