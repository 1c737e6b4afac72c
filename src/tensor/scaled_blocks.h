#pragma once

#include <cstdint>
#include <span>

#include "opsweep/tensor.h"

/// Tensors of the types that have scales: mxfp8, mxfp4 and nvfp4.
namespace opsweep {

/// How a block's scale follows from its largest magnitude. docs/operators/narrow-formats.md defines
/// them.
enum class ScaleRule : std::uint8_t { floor, rceil, ceil, even, nearest };

struct Quantizing {
  /// For the MX types. nvfp4 has `nearest` alone.
  ScaleRule rule = ScaleRule::floor;
  /// For what is e4m3: the elements of mxfp8, and the scales of nvfp4.
  bool saturates = true;
  /// For nvfp4.
  float tensor_scale = 1;
};

// These share the tensor's memory.
/// Of e4m3, or for fp4 of u8 with half the width.
Tensor elements_of(const Tensor& tensor);
Tensor scales_of(const Tensor& tensor);

/// The reverse of those two. Their dtypes say which type it is. It shares their memory if they are
/// contiguous. Throws Error if they do not fit together.
Tensor with_scales(const Tensor& elements, const Tensor& scales);

// As Tensor::read and Tensor::write, without their checks.
void read_scaled(const Tensor& tensor, std::int64_t first, std::span<float> values);
void write_scaled(const Tensor& tensor, std::int64_t first, std::span<const float> values,
                  const Quantizing& how);

}  // namespace opsweep
