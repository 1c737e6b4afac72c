#pragma once

#include <optional>

#include "kernels/cpu/quick/quick_kernels.h"
#include "ops/signature.h"

namespace opsweep::cpu {

/// The maths of one call: the quick kernel where there is one, and the full one for the elements on
/// which that gives up. So an element's result never depends on its neighbours.
class BlockMaths {
 public:
  /// Throws Error if the operator has no native kernel.
  explicit BlockMaths(const Call& call);

  [[nodiscard]] const BlockKernel& full() const { return full_; }
  [[nodiscard]] const std::optional<QuickKernel>& quick() const { return quick_; }
  /// Whether the inputs may be read again after the outputs are written.
  [[nodiscard]] bool rereads() const { return quick_ && quick_->may_give_up; }

  /// `count` is a multiple of kQuickStep.
  void run(const BlockPointers& at, std::int64_t count) const;

 private:
  void mend(const BlockPointers& at, std::int64_t first, std::int64_t count) const;

  BlockKernel full_;
  std::optional<QuickKernel> quick_;
  std::size_t output_count_;
};

}  // namespace opsweep::cpu
