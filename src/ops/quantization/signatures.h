#pragma once

#include "ops/call.h"
#include "tensor/scaled_blocks.h"

/// Conversions and products of the narrow formats. docs/operators/narrow-formats.md has their
/// contracts.
namespace opsweep::quantization {

Signature cast_signature();
Signature quantize_signature();
Signature dequantize_signature();
Signature scaled_matmul_signature();

/// The places of the inputs of scaled_matmul. The last three may be absent.
struct ProductInput {
  enum : std::uint8_t { a, b, scale_a, scale_b, bias };
};

/// From complete attributes. Nothing saturates in dequantize.
Quantizing quantizing_of(const Attributes& values);

/// Of a conversion whose output is wanted. The call must outlive it.
struct Arguments {
  explicit Arguments(const Call& call);

  const Tensor& x;
  const Tensor& y;
  Quantizing how;
};

}  // namespace opsweep::quantization
