#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

#pragma GCC visibility push(default)

/// A grid of CUDA threads on one thread of the host. Each runs until it has to wait for others.
/// Alternate blocks take their threads in opposite orders, and alternate launches their blocks, so
/// that code which lacks a barrier reads something stale. Shared memory starts as NaN.
namespace opsweep::emulator {

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

/// Runs the whole grid. Like a GPU, it reports a bad shape at once and a failure only later.
cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

// For device code.

/// Ends the kernel, and loses the device.
[[noreturn]] void fail(const char* reason);
/// Returns whether any thread voted yes.
bool meet_block(bool vote);
std::uint32_t vote_in_warp(std::uint32_t mask, bool vote);
/// Offers a value to the lanes of `mask`, and returns that of `lane`, which must be among them.
std::uint64_t read_lane(std::uint32_t mask, std::uint64_t value, int lane);

}  // namespace opsweep::emulator

#pragma GCC visibility pop
