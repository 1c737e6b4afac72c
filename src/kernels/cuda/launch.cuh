#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <limits>

#include "kernels/cuda/runtime.h"

#define OPSWEEP_DEVICE __device__ __forceinline__
// For long functions that many kernels use.
#define OPSWEEP_SHARED_DEVICE inline __device__ __attribute__((noinline))

/// Every kernel launches through this header, so the tests can compile device code for the host.
namespace opsweep::cuda {

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): a declaration, with no initialiser
extern __shared__ __align__(16) unsigned char shared_bytes[];

/// The block's shared memory: as many bytes as were asked for at the launch.
template <class T>
OPSWEEP_DEVICE T* shared_memory() {
  return reinterpret_cast<T*>(shared_bytes);
}

/// The thread's global index in the grid.
OPSWEEP_DEVICE std::int64_t thread_number() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

// Without a minimum block count in the launch bounds, ptxas spills registers to fit one more block
// per SM.
template <class Body>
__global__ void __launch_bounds__(Body::kMostThreads, 1) kernel(const __grid_constant__ Body body) {
  body();
}

struct LaunchShape {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
};

/// Calls `body()` in every thread of a one-dimensional grid, which may be empty. Body holds the
/// kernel's arguments, and a constant kMostThreads.
template <class Body>
void launch(const Body& body, LaunchShape shape, cudaStream_t stream) {
  constexpr std::size_t kSharedBytesWithoutAsking = 48 << 10;
  if (shape.blocks == 0) return;
  if (shape.blocks > std::numeric_limits<int>::max() || shape.threads > Body::kMostThreads) {
    throw DeviceError("the call needs more blocks or threads than a kernel can have");
  }
  if (shape.shared_bytes > kSharedBytesWithoutAsking) {
    void (*const function)(Body) = kernel<Body>;
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(function),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)));
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = dim3(static_cast<unsigned>(shape.threads));
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel<Body>, body));
}

/// How many blocks of this shape the whole GPU runs at once.
template <class Body>
std::int64_t resident_blocks(LaunchShape shape) {
  void (*const function)(Body) = kernel<Body>;
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &blocks, reinterpret_cast<const void*>(function), shape.threads, shape.shared_bytes));
  return std::int64_t{blocks} * device_attribute(cudaDevAttrMultiProcessorCount);
}

/// Launches at least `count` threads. The body must skip thread numbers from `count` on.
template <class Body>
void launch_threads(const Body& body, std::int64_t count, cudaStream_t stream) {
  constexpr int kThreads = Body::kMostThreads;
  launch(body, {(count + kThreads - 1) / kThreads, kThreads}, stream);
}

}  // namespace opsweep::cuda
