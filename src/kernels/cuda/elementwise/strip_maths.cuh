#pragma once

#include "kernels/cuda/elementwise/element_maths.cuh"
#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda::maths {

using InputStrips = std::array<Strip, kMaxInputs>;
using WideTerms = std::array<double*, kMaxOutputs>;

OPSWEEP_DEVICE ElementInputs first_lane(const InputStrips& inputs) {
  return {inputs[0][0], inputs[1][0], inputs[2][0], inputs[3][0]};
}

/// Rotates each strip by one lane, so that the next lane comes first.
OPSWEEP_DEVICE void turn_lanes(InputStrips& inputs) {
#pragma unroll
  for (int i = 0; i < kMaxInputs; ++i) shift_in(inputs[i], inputs[i][0]);
}

/// An out-of-line call, for the fallback that few elements need. An operator's DenseLoop and
/// StripLoop then share one copy of it.
template <auto kElement>
OPSWEEP_SHARED_DEVICE ElementResults call_apart(ElementInputs inputs, const Constants& constants) {
  return kElement(inputs, constants);
}

/// Computes one operator on a strip. kFull is Kernel::element of its full maths, and kFast that of
/// its fast path, or nullptr.
template <auto kFull, std::size_t kOutputCount, bool kIsInSingles, auto kFast>
struct StripMaths {
  static constexpr std::size_t kOutputs = kOutputCount;
  static constexpr bool kHasFast = !std::is_null_pointer_v<decltype(kFast)>;
  static constexpr bool kIsShort = kIsInSingles;
  using Outputs = std::array<Strip, kOutputs>;

  Constants full;
  Constants fast;
  bool uses_fast = false;

  /// The lane loop is unrolled kUnrolled times for f32 maths and for fast paths. The lanes in
  /// `kept` also store their unrounded results to `wide`.
  template <int kUnrolled>
  [[nodiscard]] OPSWEEP_DEVICE Outputs compute(InputStrips inputs, Span kept = {0, 0},
                                               const WideTerms& wide = {}) const {
    Outputs outputs{};
    if constexpr (kHasFast) {
      if (uses_fast && compute_fast<kUnrolled>(inputs, outputs)) return outputs;
    }
    // f64 maths is not unrolled, since eight copies of it would overflow the instruction cache.
    [[maybe_unused]] constexpr int kFullUnrolled = kIsShort ? kUnrolled : 1;
#pragma unroll kFullUnrolled
    for (int lane = 0; lane < kStripLength; ++lane) {
      ElementResults results;
#pragma unroll
      for (std::size_t k = 0; k < kOutputs; ++k) results.rounded[k] = outputs[k][0];
      if constexpr (!kHasFast) {
        results = kFull(first_lane(inputs), full);
      } else if (!uses_fast || std::isnan(probe(results, 0))) {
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
  // NaN if `earlier` is NaN or any result is not finite, since zero times such a result is NaN.
  static OPSWEEP_DEVICE float probe(const ElementResults& results, float earlier) {
#pragma unroll
    for (std::size_t k = 0; k < kOutputs; ++k)
      earlier = std::fma(results.rounded[k], 0.0F, earlier);
    return earlier;
  }

  // Returns false if any lane is outside the fast path.
  template <int kUnrolled>
  OPSWEEP_DEVICE bool compute_fast(InputStrips& inputs, Outputs& outputs) const {
    float probed = 0;
#pragma unroll kUnrolled
    for (int lane = 0; lane < kStripLength; ++lane) {
      const ElementResults results = kFast(first_lane(inputs), fast);
      probed = probe(results, probed);
#pragma unroll
      for (std::size_t k = 0; k < kOutputs; ++k) shift_in(outputs[k], results.rounded[k]);
      turn_lanes(inputs);
    }
    return !std::isnan(probed);
  }
};

}  // namespace opsweep::cuda::maths
