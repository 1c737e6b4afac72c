#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "opsweep/tensor.h"

namespace opsweep::test {

using Floats = std::vector<float>;
using Random = std::mt19937;

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr std::uint8_t kPoison = 0xFF;
inline constexpr std::array kPlainTypes{DType::f32, DType::f16, DType::bf16};
inline constexpr std::array kBlockTypes{DType::bfp8, DType::bfp4};
inline constexpr std::array kKernelTypes{DType::f32, DType::f16, DType::bf16, DType::bfp8,
                                         DType::bfp4};

inline Placement tiled(Sharding sharding = Sharding::none, Grid grid = {},
                       Orientation orientation = Orientation::row_major) {
  return {.layout = Layout::tile, .sharding = sharding, .grid = grid, .orientation = orientation};
}

inline Placement rows(Sharding sharding, Grid grid = {},
                      Orientation orientation = Orientation::row_major) {
  return {.sharding = sharding, .grid = grid, .orientation = orientation};
}

inline Placement strided(Strides strides) { return {.strides = std::move(strides)}; }

inline Placement simplest_placement(DType dtype) {
  return is_block_float(dtype) ? tiled() : Placement{};
}

/// One of each kind of placement that can hold any tensor of this shape and type.
inline std::vector<Placement> placements_for(const Shape& shape, DType dtype) {
  std::vector<Placement> all;
  for (const Layout layout : {Layout::tile, Layout::row_major}) {
    all.push_back({.layout = layout});
    all.push_back({.layout = layout, .sharding = Sharding::interleaved, .banks = 3});
    for (const Sharding sharding : {Sharding::height, Sharding::width, Sharding::block}) {
      all.push_back({layout, sharding, {3, 2}, Orientation::row_major});
      all.push_back({layout, sharding, {2, 3}, Orientation::col_major});
    }
    if (is_block_float(dtype)) return all;
  }
  Strides column_major = contiguous_strides({shape.rbegin(), shape.rend()});
  std::ranges::reverse(column_major);
  all.push_back(strided(column_major));
  for (const std::int64_t step : {-1, 3}) {
    Strides strides = contiguous_strides(shape);
    for (std::int64_t& stride : strides) stride *= step;
    all.push_back(strided(strides));
  }
  return all;
}

inline Tensor filled(Geometry geometry, std::uint8_t byte) {
  Tensor tensor(std::move(geometry));
  for (std::size_t i = 0; i < tensor.geometry().buffer_count(); ++i) {
    std::ranges::fill(tensor.buffer(i), std::byte{byte});
  }
  return tensor;
}

inline Tensor tensor_of(const Floats& values, Geometry geometry, std::uint8_t padding = 0) {
  Tensor tensor = filled(std::move(geometry), padding);
  tensor.write(0, values);
  return tensor;
}

inline Tensor vector_of(const Floats& values, DType dtype = DType::f32) {
  return tensor_of(values, {{std::ssize(values)}, dtype, simplest_placement(dtype)});
}

/// A buffer's stored contents, as values of type T.
template <class T>
std::vector<T> stored(const Tensor& tensor, std::size_t buffer = 0) {
  const std::span<std::byte> bytes = tensor.buffer(buffer);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

/// For comparisons in which NaN equals NaN and the sign of zero counts.
inline std::vector<std::uint32_t> bits_of(const Floats& values) {
  std::vector<std::uint32_t> bits;
  bits.reserve(values.size());
  for (const float value : values) bits.push_back(std::bit_cast<std::uint32_t>(value));
  return bits;
}

inline Floats counting(std::int64_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

inline Floats uniform(std::int64_t count, double low, double high, Random& random) {
  Floats values(count);
  for (float& value : values) value = static_cast<float>(low + (high - low) * 0x1p-32 * random());
  return values;
}

inline Floats random_bits(std::int64_t count, Random& random) {
  Floats values(count);
  for (float& value : values) value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
  return values;
}

/// A vector of all 65,536 values of a 16-bit type, in the order of their bits.
inline Tensor all_patterns(DType dtype) {
  std::vector<std::uint16_t> bits(65536);
  std::iota(bits.begin(), bits.end(), 0);
  Tensor tensor(Geometry({65536}, dtype));
  std::memcpy(tensor.buffer(0).data(), bits.data(), tensor.buffer(0).size());
  return tensor;
}

/// Zeros, extremes, infinities, NaN and a few ordinary values, with both signs.
inline Floats special_values(DType dtype) {
  const FloatFormat format = float_format(dtype);
  Floats values{kNan};
  for (const double value :
       {0.0, format.ulp(0), format.min_normal, 0.75, 1.0, 3.0, 90.0, format.max_finite, HUGE_VAL}) {
    values.push_back(static_cast<float>(value));
    values.push_back(static_cast<float>(-value));
  }
  return values;
}

}  // namespace opsweep::test
