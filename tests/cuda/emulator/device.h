#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>

#pragma GCC visibility push(default)

/// The state of an emulated GPU, for the stand-ins of CUDA's runtime and libraries. Work is done at
/// once, whatever its stream. Device memory starts as NaN, ends at a page that cannot be touched,
/// and is itself out of the host's reach.
namespace opsweep::emulator {

/// What a block of an A100 may ask for, which is less than on an H100.
inline constexpr std::size_t kMostSharedBytes = 163 << 10;

/// Runs `work` with device memory within reach, unless the device is lost.
cudaError_t on_device(const std::function<void()>& work);

/// Whether the bytes lie within one allocation.
bool is_device_memory(const void* data, std::size_t bytes);

/// Every later call fails.
void lose_device(const char* reason);

/// Keeps an error for cudaGetLastError, and returns it.
cudaError_t report(cudaError_t status);

/// For tests in Python, which find it by its name.
struct History {
  std::int64_t gpu_of_last_launch;
  cudaStream_t stream_of_last_launch;
  std::int64_t waits_for_streams;
};
extern "C" History opsweep_emulated_history;

}  // namespace opsweep::emulator

#pragma GCC visibility pop
