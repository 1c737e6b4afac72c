#pragma once

#include <hwy/aligned_allocator.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu/block_iterator.h"
#include "ops/call.h"
#include "tensor/broadcast.h"

namespace opsweep::cpu {

/// Accumulates the gradient of a broadcast operand in f64. The call's blocks are split into ranges
/// (stripes), each with its own accumulators. Those are added in order, so the result does not
/// depend on which thread ran a stripe.
class BroadcastSums {
 public:
  BroadcastSums(Tensor output, const Shape& whole, std::int64_t stripes);

  /// For a call of that size. Their accumulators take at most two bytes for each of its elements.
  static std::int64_t stripes_for(const Operands& outputs, std::int64_t call_size);

  /// Divides `count` pieces of a call among the stripes, calls `run(begin, end, stripe)` for each,
  /// and then writes the outputs.
  static void run_stripes(std::span<std::optional<BroadcastSums>> sums, std::int64_t stripes,
                          std::int64_t count,
                          const std::function<void(std::int64_t, std::int64_t, std::int64_t)>& run);

  /// Adds the terms of `count` row-major positions of the call. Real is float or double.
  template <class Real>
  void add(std::int64_t stripe, std::int64_t position, std::int64_t count, const Real* terms);

  /// Adds all the call's terms, which are contiguous. Only leading axes may be summed.
  void add_all(const std::byte* terms, DType dtype, std::int64_t count);

  /// Once, at the end.
  void write_output();

 private:
  double* sums_of(std::int64_t stripe);

  Tensor output_;
  Broadcast broadcast_;
  // Each is made by the thread that adds to it.
  std::vector<hwy::AlignedFreeUniquePtr<double[]>> stripes_;
};

}  // namespace opsweep::cpu
