#include "opsweep/shape.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace opsweep {

std::int64_t element_count(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    throw InvalidError(fmt::format("rank {} is past the limit of {}", shape.size(), kMaxRank));
  }
  // Zeros are left out of the product: an empty tensor's strides must not overflow either.
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      throw InvalidError(fmt::format("shape {} has a negative dimension", format_dims(shape)));
    }
    if (size > kMaxElements / count) {
      throw InvalidError(fmt::format("{} is past the limit of 2^48 elements", format_dims(shape)));
    }
    count *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Strides contiguous_strides(const Shape& shape) {
  element_count(shape);
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<std::int64_t>(shape[d], 1);
  }
  return strides;
}

Shape unravel(std::int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t d = shape.size(); d-- > 0;) {
    index[d] = position % shape[d];
    position /= shape[d];
  }
  return index;
}

std::string format_dims(const Shape& dims) {
  return dims.empty() ? "scalar" : fmt::format("{}", fmt::join(dims, "x"));
}

Shape parse_dims(std::string_view text) {
  const std::string bare = lower_case(trim(text, " []()"));
  Shape dims;
  if (bare.empty() || bare == "scalar") return dims;
  try {
    for (const std::string_view piece : split(trim(bare, ","), "x,")) {
      dims.push_back(parse_integer(piece));
    }
  } catch (const Error& error) {
    throw Error(fmt::format("'{}' is not of the form 2x64x96: {}", text, error.what()));
  }
  return dims;
}

}  // namespace opsweep
