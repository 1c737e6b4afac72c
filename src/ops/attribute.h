#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opsweep/attributes.h"

namespace opsweep {

/// The engine goes by an attribute's type, never by its name.
enum class AttributeType : std::uint8_t {
  real,
  flag,    ///< 1 or 0, spelt yes or no
  choice,  ///< one of `choices`
  integer,
  size,       ///< an integer of which less is simpler, so that `shrink` lowers it
  axis,       ///< of the leading input; a negative one counts from the end
  mesh_axis,  ///< along which the ranks communicate
  integers,   ///< "2x4"
  sizes,
  axes,
  mesh,   ///< the sizes of a mesh, each rank of which has the operands
  pairs,  ///< "0:1+1:0", or "none"
};

struct Attribute {
  std::string name;
  AttributeType type = AttributeType::real;
  std::optional<AttributeValue> default_value;
  /// They are read in any letter case, and reach backends as spelt here. Those of a list are
  /// patterns, which the operator turns into numbers.
  std::vector<std::string> choices;
  std::string option;
  /// Another name that it is read under, or empty.
  std::string alias;

  [[nodiscard]] bool is_integer() const {
    return type >= AttributeType::integer && type < AttributeType::integers;
  }
  [[nodiscard]] bool is_list() const { return type >= AttributeType::integers; }

  // These throw Error for a value of the wrong type.
  /// A value in the form of its type.
  [[nodiscard]] AttributeValue checked(const AttributeValue& value) const;
  [[nodiscard]] AttributeValue parse(std::string_view text) const;

  /// As a case line spells a value.
  [[nodiscard]] std::string spell(const AttributeValue& value) const;
};

std::string to_string(const AttributeValue& value);

/// Reads yes, no, true, false, 1 or 0. Throws Error.
bool parse_flag(std::string_view text);

/// The value of a numeric attribute that is known to be present.
double number(const Attributes& attributes, std::string_view name);
double number_or(const Attributes& attributes, std::string_view name, double fallback);
/// Whether the attribute is present, and has that choice.
bool has_choice(const Attributes& attributes, std::string_view name, std::string_view choice);

/// The numbers of a list attribute that is known to be present; two for each pair.
std::vector<std::int64_t> integers(const Attributes& attributes, std::string_view name);
/// From an even count of numbers.
IntegerPairs pairs_of(const std::vector<std::int64_t>& numbers);

}  // namespace opsweep
