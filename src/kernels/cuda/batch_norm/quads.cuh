#pragma once

#include <array>

#include "kernels/cuda/batch_norm/plan.h"
#include "kernels/cuda/floats.cuh"

/// Moves one element or a quad of them. Fetching and unpacking are apart, so that several loads can
/// be in flight.
namespace opsweep::cuda::batch_norm {

template <int kLength>
OPSWEEP_DEVICE uint4 fetch(const Matrix& matrix, std::int64_t offset) {
  if (matrix.dtype == DType::f32) {
    const auto* const address = reinterpret_cast<const std::uint32_t*>(matrix.data) + offset;
    return kLength == 1 ? uint4{*address, 0, 0, 0} : *reinterpret_cast<const uint4*>(address);
  }
  const auto* const address = reinterpret_cast<const std::uint16_t*>(matrix.data) + offset;
  if (kLength == 1) return {*address, 0, 0, 0};
  const uint2 pairs = *reinterpret_cast<const uint2*>(address);
  return {pairs.x, pairs.y, 0, 0};
}

using Quad = std::array<float, kQuadLength>;

OPSWEEP_DEVICE Quad unpack(DType dtype, const uint4& words) {
  if (dtype == DType::f32) {
    return {__uint_as_float(words.x), __uint_as_float(words.y), __uint_as_float(words.z),
            __uint_as_float(words.w)};
  }
  return {widen(dtype, words.x), widen(dtype, words.x >> 16), widen(dtype, words.y),
          widen(dtype, words.y >> 16)};
}

template <int kLength>
OPSWEEP_DEVICE void deposit(const Matrix& matrix, std::int64_t offset, const Quad& quad) {
  const DType dtype = matrix.dtype;
  if (kLength == 1) {
    store_float(dtype, matrix.data, offset, quad[0]);
  } else if (dtype == DType::f32) {
    *reinterpret_cast<float4*>(matrix.data + offset * 4) = {quad[0], quad[1], quad[2], quad[3]};
  } else {
    *reinterpret_cast<uint2*>(matrix.data + offset * 2) = {
        narrow(dtype, quad[0]) | narrow(dtype, quad[1]) << 16,
        narrow(dtype, quad[2]) | narrow(dtype, quad[3]) << 16};
  }
}

}  // namespace opsweep::cuda::batch_norm
