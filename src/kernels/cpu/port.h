#pragma once

#include "kernels/cpu/walk.h"
#include "opsweep/tensor.h"
#include "tensor/codec.h"

namespace opsweep::cpu {

/// One operand's way between its storage and a block of floats. f32 that is already in block order
/// is used where it lies.
class Port {
 public:
  Port(Tensor tensor, const Walk& walk);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  /// The address of the block if it is stored in block order, with room for all its lanes.
  [[nodiscard]] std::byte* whole(const Block& block) const;

  [[nodiscard]] const float* load(const Block& block, Scratch& scratch) const;
  /// Where the maths can put this output.
  [[nodiscard]] float* target(const Block& block, Scratch& scratch) const;
  /// From the target, or from any scratch.
  void store(const Block& block, float* values) const;

 private:
  Tensor tensor_;
  const Walk* walk_;
  Codec codec_;
};

}  // namespace opsweep::cpu
