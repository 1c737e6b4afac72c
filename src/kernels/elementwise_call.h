#pragma once

#include "ops/call.h"

/// How an elementwise call is walked, on any device.
namespace opsweep {

struct ElementwiseOperands {
  Operands inputs;
  Operands outputs;
  /// Has the shape over which the kernel walks.
  Geometry whole;
  /// If so, an operand of that shape is tiled, and the walk follows its tiles.
  bool is_tiled = false;
};

/// Strided operands that all have `shape` are permuted alike, so that the first output is walked in
/// the order of its memory. There must be an output.
ElementwiseOperands arrange(Operands inputs, Operands outputs, const Shape& shape);

/// With only the inputs that have a bit in `reads`.
ElementwiseOperands arrange(const Call& call, unsigned reads);

/// What stands for an input that is not a tensor.
float scalar_of(const Call& call, std::size_t input);

}  // namespace opsweep
