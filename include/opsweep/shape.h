#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opsweep {

using Shape = std::vector<std::int64_t>;
/// In elements. Zero and negative strides are allowed.
using Strides = std::vector<std::int64_t>;

inline constexpr std::size_t kMaxRank = 16;
/// Bounds every count of elements, padding and gaps included, so that offsets cannot overflow.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

/// Throws InvalidError for a negative dimension, or past kMaxRank or kMaxElements.
std::int64_t element_count(const Shape& shape);

Strides contiguous_strides(const Shape& shape);

/// The index in each dimension of the element at a row-major position.
Shape unravel(std::int64_t position, const Shape& shape);

/// "2x64x96", or "scalar" for rank 0.
std::string format_dims(const Shape& dims);

/// The inverse of format_dims; commas and brackets are read too. Throws Error.
Shape parse_dims(std::string_view text);

}  // namespace opsweep
