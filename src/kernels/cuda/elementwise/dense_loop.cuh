#pragma once

#include "kernels/cuda/elementwise/strips.cuh"

namespace opsweep::cuda {

/// The kernel for a pass with `dense_type` set. All operands have the same layout, so a strip may
/// be any eight elements. Each thread has two 16-byte loads in flight per input, a warp's accesses
/// cover whole cache lines, and no registers go to calling the code for other placements.
template <class Maths, unsigned kReads>
struct DenseLoop {
  static constexpr int kMostThreads = 128;
  Maths maths;
  DType dtype;
  /// Null for a scalar input, and for an output that is not wanted.
  std::array<const uint4*, kMaxInputs> inputs{};
  std::array<uint4*, kMaxOutputs> outputs{};
  std::array<float, kMaxInputs> scalars{};

  /// Launches as many full thread blocks as the pass fills, and returns how many strips they cover.
  /// The caller handles the tail.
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
    // The two 16-byte loads hold one strip of f32, or two strips of a 16-bit type.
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
