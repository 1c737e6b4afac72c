#pragma once

#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda {

/// The kernel for a pass that has a dense type. Since all operands lie alike, a strip may be any
/// eight elements. A thread has two loads of 16 bytes in flight for each input, a warp's accesses
/// are whole lines, and no call to other placements' code takes registers.
template <class Maths, unsigned kReads>
struct DenseLoop {
  static constexpr int kMostThreads = 128;
  Maths maths;
  DType dtype;
  /// Null for a scalar input, and for an output that is not wanted.
  std::array<const uint4*, kMaxInputs> inputs{};
  std::array<uint4*, kMaxOutputs> outputs{};
  std::array<float, kMaxInputs> scalars{};

  /// Takes as many whole blocks as there are, and returns the number of their strips.
  static std::int64_t start(const Pass& pass, const Maths& maths, cudaStream_t stream) {
    DenseLoop loop{maths, pass.dense_type.value()};
    for (int i = 0; i < kMaxInputs; ++i) {
      loop.inputs[i] = reinterpret_cast<const uint4*>(pass.inputs[i].storage.data);
      loop.scalars[i] = pass.inputs[i].constant;
    }
    for (int k = 0; k < kMaxOutputs; ++k) {
      loop.outputs[k] = reinterpret_cast<uint4*>(pass.outputs[k].storage.data);
    }
    const int strips_of_a_block = loop.dtype == DType::f32 ? kMostThreads : 2 * kMostThreads;
    const std::int64_t blocks = pass.walk.whole_strips / strips_of_a_block;
    launch(loop, {blocks, kMostThreads}, stream);
    return blocks * strips_of_a_block;
  }

  OPSWEEP_DEVICE void operator()() const {
    const std::int64_t first = std::int64_t{blockIdx.x} * 2 * kMostThreads + threadIdx.x;
    std::array<Packed, kMaxInputs> packed{};
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      if ((kReads >> i & 1) == 0 || inputs[i] == nullptr) continue;
      packed[i] = {inputs[i][first], inputs[i][first + kMostThreads]};
    }
    // The two pieces are one strip of f32, or two of a 16-bit type.
#pragma unroll 1
    for (int piece = 0; piece < (dtype == DType::f32 ? 1 : 2); ++piece) {
      std::array<Strip, kMaxInputs> strips{};
#pragma unroll
      for (int i = 0; i < kMaxInputs; ++i) {
        if ((kReads >> i & 1) == 0) continue;
        const float c = scalars[i];
        strips[i] = inputs[i] == nullptr ? Strip{c, c, c, c, c, c, c, c} : unpack(dtype, packed[i]);
        packed[i].low = packed[i].high;
      }
      const auto results = maths.template compute<kStripLength>(strips);
#pragma unroll
      for (std::size_t k = 0; k < Maths::kOutputs; ++k) {
        if (outputs[k] != nullptr) store(outputs[k] + first, piece, results[k]);
      }
    }
  }

  OPSWEEP_DEVICE void store(uint4* address, int piece, const Strip& values) const {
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
