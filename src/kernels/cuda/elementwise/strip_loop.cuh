#pragma once

#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda {

/// The kernel for operands of any dtype and placement. `kReads` has a bit for each input in use.
template <class Maths, unsigned kReads>
struct StripLoop {
  static constexpr int kMostThreads = 128;
  Pass pass;
  Maths maths;
  std::int64_t first_strip = 0;

  [[nodiscard]] OPSWEEP_DEVICE std::array<Strip, kMaxInputs> load(std::int64_t strip,
                                                                  bool is_whole) const {
    std::array<Packed, kMaxInputs> packed{};
    std::array<Strip, kMaxInputs> inputs{};
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const Operand& input = pass.inputs[i];
      if ((kReads >> i & 1) == 0) continue;
      if (input.access == Access::linear && is_whole) {
        packed[i] = fetch(input.storage.dtype, input.storage.data, strip * kStripLength);
      } else if (input.access == Access::constant) {
        const std::uint32_t bits = __float_as_uint(input.constant);
        packed[i] = {{bits, bits, bits, bits}, {bits, bits, bits, bits}};
      } else {
        packed[i] = gather(input, pass.walk, strip);
      }
    }
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const Operand& input = pass.inputs[i];
      if ((kReads >> i & 1) == 0) continue;
      const bool is_stored = input.access == Access::linear && is_whole;
      inputs[i] = unpack(is_stored ? input.storage.dtype : DType::f32, packed[i]);
    }
    return inputs;
  }

  OPSWEEP_DEVICE void operator()() const {
    const std::int64_t strip = first_strip + thread_number();
    if (strip >= pass.walk.strips) return;
    const bool is_whole = strip < pass.walk.whole_strips;
    Span kept{0, 0};
    if (Maths::kOutputs > 1 && !Maths::kIsShort && pass.keeps_wide)
      kept = span_of(pass.walk, strip);
    constexpr int kUnrolled = Maths::kIsShort ? kStripLength : 2;
    const auto outputs = maths.template compute<kUnrolled>(load(strip, is_whole), kept, pass.wide);
#pragma unroll
    for (std::size_t k = 0; k < Maths::kOutputs; ++k) {
      const Operand& output = pass.outputs[k];
      if (output.access == Access::linear && is_whole) {
        deposit(output.storage.dtype, output.storage.data, strip * kStripLength, outputs[k]);
      } else if (output.access != Access::none) {
        scatter(output, pass.walk, strip, pack(outputs[k]));
      }
    }
  }
};

}  // namespace opsweep::cuda
