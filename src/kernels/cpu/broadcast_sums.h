#pragma once

#include <vector>

#include "kernels/cpu/walk.h"
#include "tensor/broadcast.h"

namespace opsweep::cpu {

/// The gradient of a broadcast operand, summed in double. Each stripe of the call has sums of its
/// own, which are added in order, so the result does not depend on which thread ran a stripe.
class BroadcastSums {
 public:
  BroadcastSums(Tensor output, const Shape& whole, std::int64_t stripes);

  /// How many stripes keep the sums of an output of this size to two bytes an element of the call.
  static std::int64_t most_stripes(std::int64_t size, std::int64_t call_size);

  /// Real is float or double.
  template <class Real>
  void add(std::int64_t stripe, const Walk& walk, const Block& block, const Real* terms);

  void write_output() const;

 private:
  Tensor output_;
  Broadcast broadcast_;
  std::vector<std::vector<double>> stripes_;
};

}  // namespace opsweep::cpu
