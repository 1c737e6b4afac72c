#pragma once

#include <vector>

#include "kernels/cpu/block_iterator.h"
#include "tensor/broadcast.h"

namespace opsweep::cpu {

/// Accumulates the gradient of a broadcast operand in f64. The call's blocks are split into ranges
/// (stripes), each with its own accumulators. Those are added in order, so the result does not
/// depend on which thread ran a stripe.
class BroadcastSums {
 public:
  BroadcastSums(Tensor output, const Shape& whole, std::int64_t stripes);

  /// The most stripes whose accumulators, for an output of `size` elements, take at most two bytes
  /// per element of the call.
  static std::int64_t most_stripes(std::int64_t size, std::int64_t call_size);

  /// Real is float or double.
  template <class Real>
  void add(std::int64_t stripe, const BlockIterator& walk, const Block& block, const Real* terms);

  void write_output() const;

 private:
  Tensor output_;
  Broadcast broadcast_;
  std::vector<std::vector<double>> stripes_;
};

}  // namespace opsweep::cpu
