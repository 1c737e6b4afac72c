#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/signature.h"

/// The keys of a case line, and the spelling of their values.
namespace opsweep {

/// Keys with their values, as typed.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// What can be set for all operands (`dtype`) or for one (`grad.dtype`). A property's default, and
/// whether it applies at all, depend on earlier ones only.
enum class Property : std::uint8_t {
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
  // For Hermitian matrices only.
  scale,
  unread,
  non_finite,
  at,
};

inline constexpr std::array<std::string_view, 18> kPropertyKeys{
    "dtype", "layout",  "shard",  "grid",   "orientation", "shard_shape",
    "banks", "strides", "offset", "input",  "low",         "high",
    "mean",  "std",     "scale",  "unread", "non_finite",  "at"};

/// The value that leaves an optional attribute unset.
inline constexpr std::string_view kUnset = "none";

/// Stands for all outputs, as in `out.dtype`.
inline constexpr std::string_view kAllOutputs = "out";

/// Stands for all inputs that have the parameter shape, as in `param.dtype`.
inline constexpr std::string_view kAllParameters = "param";

/// What follows the operand's name, or the whole of a key without one.
std::string_view bare_key(std::string_view key);

std::vector<std::string> keys_of(const Signature& signature);
bool has_key(const Signature& signature, std::string_view key);

/// The one spelling that a canonical line uses for a setting. Throws Error, with a suggestion, for
/// an unknown key or a malformed value.
Settings::value_type normalise(const Signature& signature, std::string_view key,
                               std::string_view value);

bool takes_matrices(const Signature& signature);

}  // namespace opsweep
