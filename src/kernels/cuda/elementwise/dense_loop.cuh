#pragma once

#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda {

/// The kernel for a pass that has a dense type. Since all operands lie alike, a strip may be any
/// eight elements. A thread has two loads of 16 bytes in flight for each input, a warp's accesses
/// are whole lines, and no call to other placements' code takes registers.
template <class Loop>
struct DenseLoop {
  static constexpr int kMostThreads = 256;
  static constexpr unsigned kReads = Loop::Form::kReads;
  static constexpr std::size_t kOutputs = Loop::Form::kOutputs;
  Loop loop;
  DType dtype;

  /// Takes as many whole blocks as there are, and returns the number of their strips.
  static std::int64_t start(const Loop& loop, cudaStream_t stream) {
    const DType dtype = loop.pass.dense_type.value();
    const int strips_of_a_block = dtype == DType::f32 ? kMostThreads : 2 * kMostThreads;
    const std::int64_t blocks = loop.pass.walk.whole_strips / strips_of_a_block;
    launch(DenseLoop{loop, dtype}, {blocks, kMostThreads}, stream);
    return blocks * strips_of_a_block;
  }

  static OPSWEEP_DEVICE uint4* first_piece(const Operand& operand) {
    return reinterpret_cast<uint4*>(operand.storage.data) +
           std::int64_t{blockIdx.x} * 2 * kMostThreads + threadIdx.x;
  }

  OPSWEEP_DEVICE void operator()() const {
    std::array<Packed, kMaxInputs> packed{};
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const Operand& input = loop.pass.inputs[i];
      if ((kReads >> i & 1) == 0 || input.access == Access::constant) continue;
      packed[i] = {first_piece(input)[0], first_piece(input)[kMostThreads]};
    }
    // The two pieces are one strip of f32, or two of a 16-bit type.
#pragma unroll 1
    for (int piece = 0; piece < (dtype == DType::f32 ? 1 : 2); ++piece) {
      std::array<Strip, kMaxInputs> inputs{};
#pragma unroll
      for (int i = 0; i < kMaxInputs; ++i) {
        if ((kReads >> i & 1) == 0) continue;
        const float c = loop.pass.inputs[i].constant;
        const bool is_constant = loop.pass.inputs[i].access == Access::constant;
        inputs[i] = is_constant ? Strip{c, c, c, c, c, c, c, c} : unpack(dtype, packed[i]);
        packed[i].low = packed[i].high;
      }
      const auto outputs = loop.compute(inputs, {0, 0});
#pragma unroll
      for (std::size_t k = 0; k < kOutputs; ++k) {
        if (loop.pass.outputs[k].access != Access::none)
          store(loop.pass.outputs[k], piece, outputs[k]);
      }
    }
  }

  OPSWEEP_DEVICE void store(const Operand& output, int piece, const Strip& values) const {
    uint4* const address = first_piece(output);
    if (dtype == DType::f32) {
      address[0] = pack(values).low;
      address[kMostThreads] = pack(values).high;
    } else {
      address[piece * kMostThreads] =
          dtype == DType::bf16 ? pack_halves<DType::bf16>(values) : pack_halves<DType::f16>(values);
    }
  }
};

}  // namespace opsweep::cuda
