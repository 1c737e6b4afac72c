// As much of the CUDA runtime as the project calls. OPSWEEP_EMULATED_GPUS sets the number of GPUs,
// OPSWEEP_EMULATED_BYTES the largest allocation, and OPSWEEP_EMULATED_CAPTURE a stream that is
// being captured in a graph.

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "cuda/emulator/device.h"
#include "support/integers.h"

namespace opsweep::emulator {
namespace {

struct Allocation {
  std::size_t bytes;
  std::byte* pages;
  std::size_t page_bytes;
};

// Never destroyed, since static objects of the code under test free memory at exit.
auto& allocations = *new std::map<const std::byte*, Allocation>;
const char* reason_for_loss = nullptr;
cudaError_t last_error = cudaSuccess;
int chosen_device = 0;
int depth_of_work = 0;

long long setting(const char* name, long long usual) {
  const char* const text = std::getenv(name);
  return text == nullptr ? usual : std::strtoll(text, nullptr, 10);
}

int device_count() { return static_cast<int>(setting("OPSWEEP_EMULATED_GPUS", 1)); }

cudaError_t health() {
  return report(reason_for_loss == nullptr ? cudaSuccess : cudaErrorLaunchFailure);
}

void protect(int access) {
  for (const auto& [data, allocation] : allocations) {
    mprotect(allocation.pages, allocation.page_bytes, access);
  }
}

cudaError_t allocate(void** data, std::size_t bytes) {
  constexpr std::int64_t kAlignment = 256;
  // Only sparse operands take more, and their holes must take none of the host's memory.
  constexpr std::size_t kMostPoisonedBytes = 1 << 30;
  if (reason_for_loss != nullptr) return health();
  if (std::cmp_greater(bytes, setting("OPSWEEP_EMULATED_BYTES", 1LL << 42))) {
    return report(cudaErrorMemoryAllocation);
  }
  const std::size_t page = getpagesize();
  const std::size_t page_bytes = round_up(bytes, page);
  void* const mapping = mmap(nullptr, page_bytes + 2 * page, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return report(cudaErrorMemoryAllocation);
  std::byte* const pages = static_cast<std::byte*>(mapping) + page;
  std::byte* const first = pages + page_bytes - round_up(bytes, kAlignment);
  allocations[first] = {bytes, pages, page_bytes};
  *data = first;
  if (bytes > kMostPoisonedBytes) return cudaSuccess;
  return on_device([&] { std::memset(pages, 0xFF, page_bytes); });
}

cudaError_t release(void* data) {
  if (data == nullptr) return health();
  const auto node = allocations.extract(static_cast<std::byte*>(data));
  if (node.empty()) return report(cudaErrorInvalidValue);
  const std::size_t page = getpagesize();
  munmap(node.mapped().pages - page, node.mapped().page_bytes + 2 * page);
  return health();
}

}  // namespace

History opsweep_emulated_history{};

cudaError_t on_device(const std::function<void()>& work) {
  if (reason_for_loss != nullptr) return health();
  if (depth_of_work++ == 0) protect(PROT_READ | PROT_WRITE);
  work();
  if (--depth_of_work == 0) protect(PROT_NONE);
  return cudaSuccess;
}

bool is_device_memory(const void* data, std::size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(data);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second.bytes;
}

void lose_device(const char* reason) { reason_for_loss = reason; }

cudaError_t report(cudaError_t status) {
  if (status != cudaSuccess) last_error = status;
  return status;
}

}  // namespace opsweep::emulator

using namespace opsweep::emulator;

struct CUevent_st {  // NOLINT(readability-identifier-naming): CUDA's name
  std::chrono::steady_clock::time_point time;
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetLastError() {
  health();
  return std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t status) {
  return status == cudaErrorLaunchFailure ? "cudaErrorLaunchFailure" : "cudaErrorEmulated";
}

const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaErrorLaunchFailure) return reason_for_loss;
  if (status == cudaErrorNoDevice) return "no CUDA-capable device is detected";
  return status == cudaErrorInvalidConfiguration ? "invalid configuration" : "invalid argument";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count();
  return report(*count > 0 ? cudaSuccess : cudaErrorNoDevice);
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= device_count()) return report(cudaErrorInvalidDevice);
  chosen_device = device;
  return health();
}

cudaError_t cudaGetDevice(int* device) {
  *device = chosen_device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "emulated on the CPU");
  properties->major = 8;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin) {
    *value = kMostSharedBytes;
  } else if (attribute == cudaDevAttrMultiProcessorCount) {
    *value = 4;
  } else {
    return report(cudaErrorInvalidValue);
  }
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* /*kernel*/, cudaFuncAttribute /*name*/, int bytes) {
  return report(std::cmp_greater(bytes, kMostSharedBytes) ? cudaErrorInvalidValue : cudaSuccess);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*threads*/,
                                                          std::size_t /*shared_bytes*/) {
  *blocks = 4;
  return health();
}

cudaError_t cudaDeviceSynchronize() { return health(); }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  ++opsweep_emulated_history.waits_for_streams;
  return health();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const bool captures =
      reinterpret_cast<std::intptr_t>(stream) == setting("OPSWEEP_EMULATED_CAPTURE", -1);
  *status = captures ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return health();
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return health();
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  event->time = std::chrono::steady_clock::now();
  return health();
}
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return health(); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return health();
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) { return allocate(data, bytes); }
cudaError_t cudaFree(void* data) { return release(data); }

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  *pool = reinterpret_cast<cudaMemPool_t>(&allocations);
  return health();
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*name*/,
                                    void* /*value*/) {
  return health();
}
cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  return allocate(data, bytes);
}
cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) { return release(data); }

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return health();
  if (is_device_memory(to, bytes) != (kind != cudaMemcpyDeviceToHost) ||
      is_device_memory(from, bytes) != (kind != cudaMemcpyHostToDevice)) {
    return report(cudaErrorInvalidValue);
  }
  return on_device([&] { std::memcpy(to, from, bytes); });
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t /*stream*/) {
  if (bytes == 0) return health();
  if (!is_device_memory(to, bytes)) return report(cudaErrorInvalidValue);
  return on_device([&] { std::memset(to, value, bytes); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
