#include "kernels/cuda/runtime.h"

#include <fmt/format.h>

#include <filesystem>
#include <limits>
#include <map>
#include <mutex>
#include <new>

namespace opsweep::cuda {
namespace {

// How much freed memory the workspace pool keeps. The device's default pool releases all of it at
// every synchronisation.
constexpr std::uint64_t kKeptPoolBytes = std::uint64_t{256} << 20;

cudaMemPool_t workspace_pool() {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const int device = current_device();
  const std::scoped_lock lock(mutex);
  cudaMemPool_t& pool = pools[device];
  if (pool == nullptr) {
    const cudaMemPoolProps properties{
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = device}};
    check(cudaMemPoolCreate(&pool, &properties));
    std::uint64_t kept = kKeptPoolBytes;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
  }
  return pool;
}

}  // namespace

void check(cudaError_t status, std::source_location place) {
  if (status == cudaSuccess) return;
  // Clears the error, so that a later call does not report it again.
  static_cast<void>(cudaGetLastError());
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  throw DeviceError(
      fmt::format("{} ({}), at {}:{}", cudaGetErrorString(status), cudaGetErrorName(status),
                  std::filesystem::path(place.file_name()).filename().string(), place.line()));
}

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device));
  return device;
}

void keep_all_workspaces() {
  std::uint64_t kept = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(workspace_pool(), cudaMemPoolAttrReleaseThreshold, &kept));
}

int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, current_device()));
  return value;
}

Workspace::Workspace(std::size_t bytes, cudaStream_t stream) : stream_(stream) {
  if (bytes > 0) check(cudaMallocFromPoolAsync(&data_, bytes, workspace_pool(), stream));
}

// `bytes` may be freed afterwards, since cudaMemcpyAsync stages pageable memory before it returns.
Workspace::Workspace(std::span<const std::byte> bytes, cudaStream_t stream)
    : Workspace(bytes.size(), stream) {
  if (bytes.empty()) return;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture));
  // A captured graph would record the address of the bytes, not a copy of them.
  if (capture != cudaStreamCaptureStatusNone)
    throw DeviceError("this call cannot be part of a CUDA graph");
  check(cudaMemcpyAsync(data_, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream));
}

// This fails only on a lost device, which the next call reports.
Workspace::~Workspace() {
  if (data_ != nullptr) static_cast<void>(cudaFreeAsync(data_, stream_));
}

}  // namespace opsweep::cuda
