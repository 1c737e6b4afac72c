#pragma once

#include <optional>

#include "kernels/cpu/block_kernels.h"
#include "kernels/cpu/stores.h"

namespace opsweep::cpu {

/// Elements of one type, in the same order for all operands. An output that is null is not wanted.
struct Stretch {
  std::array<const void*, kMaxInputs> inputs{};
  std::array<void*, kMaxOutputs> outputs{};
  /// A multiple of kQuickStep.
  std::int64_t count = 0;
  Stores stores = Stores::cached;
};

inline constexpr std::int64_t kQuickStep = 2 * kLaneMultiple;

/// An operator's maths in f32 lanes, straight from and to f32 or bf16 storage.
///
/// Where a BlockKernel needs f64 lanes for the ends of the range, this is a quick form of it that
/// covers the usual inputs. It gives up on any other element by making its result NaN or infinite.
struct QuickKernel : Constants {
  /// Returns false if it gave up on an element.
  using Run = bool (*)(const Constants&, const Stretch&);
  Run on_f32 = nullptr;
  Run on_bf16 = nullptr;
  bool may_give_up = false;
};

/// Nothing if the instruction set in use has no fused multiply-add, or the operator no f32 form for
/// these attributes.
std::optional<QuickKernel> make_quick_kernel(std::string_view op, std::vector<double> numbers);

}  // namespace opsweep::cpu
