#pragma once

#include "kernels/cuda/elementwise/element_maths.cuh"
#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda::maths {

using InputStrips = std::array<Strip, kMaxInputs>;
using WideTerms = std::array<double*, kMaxOutputs>;

OPSWEEP_DEVICE ElementInputs first_lane(const InputStrips& inputs) {
  return {inputs[0][0], inputs[1][0], inputs[2][0], inputs[3][0]};
}

/// Brings the next lane to the front, and the first to the end.
OPSWEEP_DEVICE void turn_lanes(InputStrips& inputs) {
#pragma unroll
  for (int i = 0; i < kMaxInputs; ++i) shift_in(inputs[i], inputs[i][0]);
}

/// For maths that few elements need. Both loops of an operator then share one copy.
template <auto kElement>
OPSWEEP_SHARED_DEVICE ElementResults call_apart(ElementInputs inputs, const Constants& constants) {
  return kElement(inputs, constants);
}

/// One operator on a strip: Kernel::element of its full maths, and of its quick form or nullptr.
template <auto kFull, std::size_t kOutputCount, bool kIsInSingles, auto kQuick>
struct StripMaths {
  static constexpr std::size_t kOutputs = kOutputCount;
  static constexpr bool kHasQuick = !std::is_null_pointer_v<decltype(kQuick)>;
  static constexpr bool kIsShort = kIsInSingles;
  using Outputs = std::array<Strip, kOutputs>;

  Constants full;
  Constants quick;
  bool uses_quick = false;

  /// Short maths and quick forms are unrolled that many times. The unrounded results of the lanes
  /// in `kept` go to `wide` too.
  template <int kUnrolled>
  [[nodiscard]] OPSWEEP_DEVICE Outputs compute(InputStrips inputs, Span kept = {0, 0},
                                               const WideTerms& wide = {}) const {
    Outputs outputs{};
    if constexpr (kHasQuick) {
      if (uses_quick && compute_quickly<kUnrolled>(inputs, outputs)) return outputs;
    }
    // Long maths would fill the instruction cache eight times over.
    [[maybe_unused]] constexpr int kFullUnrolled = kIsShort ? kUnrolled : 1;
#pragma unroll kFullUnrolled
    for (int lane = 0; lane < kStripLength; ++lane) {
      ElementResults results;
#pragma unroll
      for (std::size_t k = 0; k < kOutputs; ++k) results.rounded[k] = outputs[k][0];
      if constexpr (!kHasQuick) {
        results = kFull(first_lane(inputs), full);
      } else if (!uses_quick || std::isnan(probe(results, 0))) {
        results = call_apart<kFull>(first_lane(inputs), full);
      }
#pragma unroll
      for (std::size_t k = 0; k < kOutputs; ++k) {
        shift_in(outputs[k], results.rounded[k]);
        if (lane < kept.count && wide[k] != nullptr) wide[k][kept.first + lane] = results.wide[k];
      }
      turn_lanes(inputs);
    }
    return outputs;
  }

 private:
  // Zero times a result is NaN unless the result is finite.
  static OPSWEEP_DEVICE float probe(const ElementResults& results, float earlier) {
#pragma unroll
    for (std::size_t k = 0; k < kOutputs; ++k)
      earlier = std::fma(results.rounded[k], 0.0F, earlier);
    return earlier;
  }

  // Returns false if the quick form gave up on a lane.
  template <int kUnrolled>
  OPSWEEP_DEVICE bool compute_quickly(InputStrips& inputs, Outputs& outputs) const {
    float probed = 0;
#pragma unroll kUnrolled
    for (int lane = 0; lane < kStripLength; ++lane) {
      const ElementResults results = kQuick(first_lane(inputs), quick);
      probed = probe(results, probed);
#pragma unroll
      for (std::size_t k = 0; k < kOutputs; ++k) shift_in(outputs[k], results.rounded[k]);
      turn_lanes(inputs);
    }
    return !std::isnan(probed);
  }
};

}  // namespace opsweep::cuda::maths
