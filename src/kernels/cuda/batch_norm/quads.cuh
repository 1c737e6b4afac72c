#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/batch_norm/plan.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/index_map.cuh"

/// A thread's loads and stores for one matrix, an element or a quad at a time. Loading and
/// unpacking are separate, so that several loads can be in flight.
namespace opsweep::cuda::batch_norm {

using Quad = std::array<float, kQuadLength>;

/// For any dtype and strides. Values count from `begin`.
class Elements {
 public:
  static constexpr Access kAccess = Access::element;
  static constexpr int kLoadsInFlight = 4;

  OPSWEEP_DEVICE Elements(const Plan& /*plan*/, const Maps* maps, const Operand& matrix,
                          std::int64_t statistic, std::int64_t begin)
      : matrix_(matrix),
        values_(maps->values[matrix.slot]),
        column_(offset_of(statistic, maps->statistics[matrix.slot])),
        begin_(begin) {}

  [[nodiscard]] OPSWEEP_DEVICE uint4 fetch(int value) const {
    const std::int64_t offset = offset_at(value);
    if (matrix_.dtype == DType::f32)
      return {reinterpret_cast<std::uint32_t*>(matrix_.data)[offset]};
    return {reinterpret_cast<std::uint16_t*>(matrix_.data)[offset]};
  }

  [[nodiscard]] OPSWEEP_DEVICE Quad unpack(const uint4& words) const {
    return {matrix_.dtype == DType::f32 ? __uint_as_float(words.x) : widen(matrix_.dtype, words.x)};
  }

  OPSWEEP_DEVICE void deposit(int value, const Quad& quad) const {
    store_float(matrix_.dtype, matrix_.data, offset_at(value), quad[0]);
  }

 private:
  [[nodiscard]] OPSWEEP_DEVICE std::int64_t offset_at(int value) const {
    return column_ + offset_of(begin_ + value, values_);
  }

  const Operand& matrix_;
  const IndexMap& values_;
  std::int64_t column_;
  std::int64_t begin_;
};

/// For matrices that all have x's layout, so that one cheap offset calculation serves them all.
template <Access kDirection, DType kType>
class Quads {
 public:
  static constexpr Access kAccess = kDirection;
  /// 64 bytes of each matrix.
  static constexpr int kLoadsInFlight = kType == DType::f32 ? 4 : 8;

  OPSWEEP_DEVICE Quads(const Plan& plan, const Maps* /*maps*/, const Operand& matrix,
                       std::int64_t statistic, std::int64_t begin)
      : rows_(plan.quad_rows),
        column_(reinterpret_cast<Stored*>(matrix.data) + statistic * plan.x.stride / kQuadLength),
        begin_(static_cast<std::uint32_t>(begin)) {}

  [[nodiscard]] OPSWEEP_DEVICE uint4 fetch(int value) const {
    const Stored stored = column_[quad_at(value)];
    if constexpr (kType == DType::f32) {
      return stored;
    } else {
      return {stored.x, stored.y, 0, 0};
    }
  }

  [[nodiscard]] OPSWEEP_DEVICE Quad unpack(const uint4& words) const {
    if constexpr (kType == DType::f32) {
      return {__uint_as_float(words.x), __uint_as_float(words.y), __uint_as_float(words.z),
              __uint_as_float(words.w)};
    }
    return {widen(kType, words.x), widen(kType, words.x >> 16), widen(kType, words.y),
            widen(kType, words.y >> 16)};
  }

  OPSWEEP_DEVICE void deposit(int value, const Quad& quad) const {
    Stored& stored = column_[quad_at(value)];
    if constexpr (kType == DType::f32) {
      stored = {__float_as_uint(quad[0]), __float_as_uint(quad[1]), __float_as_uint(quad[2]),
                __float_as_uint(quad[3])};
    } else {
      stored = {narrow_pair(kType, quad[0], quad[1]), narrow_pair(kType, quad[2], quad[3])};
    }
  }

 private:
  using Stored = std::conditional_t<kType == DType::f32, uint4, uint2>;

  [[nodiscard]] OPSWEEP_DEVICE std::int32_t quad_at(int value) const {
    const std::uint32_t position = begin_ + value;
    if (kDirection == Access::quad_of_statistics) return position * rows_.step;
    const std::uint32_t row = (__umulhi(rows_.magic, position) + position) >> rows_.shift;
    return position / kQuadLength + row * rows_.step;
  }

  const QuadRows& rows_;
  Stored* column_;
  std::uint32_t begin_;
};

}  // namespace opsweep::cuda::batch_norm
