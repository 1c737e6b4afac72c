#pragma once

// Included ahead of a .cu file, this lets the host's compiler build it for the emulator.

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "cuda/emulator/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names

#define cudaLaunchKernelEx(config, kernel, ...) \
  opsweep::emulator::launch(*(config), [&] { kernel(__VA_ARGS__); })
#undef __launch_bounds__
#define __launch_bounds__(...)

using opsweep::emulator::blockDim;
using opsweep::emulator::blockIdx;
using opsweep::emulator::gridDim;
using opsweep::emulator::threadIdx;

inline void __syncthreads() { opsweep::emulator::meet_block(false); }
inline int __syncthreads_or(int vote) { return opsweep::emulator::meet_block(vote != 0) ? 1 : 0; }
[[noreturn]] inline void __trap() { opsweep::emulator::fail("the kernel trapped"); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return opsweep::emulator::vote_in_warp(mask, vote != 0);
}
inline void __syncwarp(unsigned mask = ~0U) { __ballot_sync(mask, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0 ? 1 : 0; }
inline int __all_sync(unsigned mask, int vote) { return 1 - __any_sync(mask, vote == 0 ? 1 : 0); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  const int lane = (threadIdx.x % 32 & -width) + (source & (width - 1));
  bits = opsweep::emulator::read_lane(mask, bits, lane);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  if (flipped >= width) opsweep::emulator::fail("a shuffle leaves its group of lanes");
  return __shfl_sync(mask, value, threadIdx.x ^ flipped, width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const int own = threadIdx.x % width;
  return __shfl_sync(mask, value, own + static_cast<int>(distance) < width ? own + distance : own,
                     width);
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
inline void atomicMax(long long* place, long long value) { *place = std::max(*place, value); }
inline int __clzll(long long x) { return std::countl_zero(static_cast<std::uint64_t>(x)); }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}

// NOLINTEND(bugprone-reserved-identifier)
