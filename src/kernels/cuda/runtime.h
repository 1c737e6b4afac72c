#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <span>
#include <stdexcept>

/// What the host side of every CUDA kernel needs. All of it applies to the current device.
namespace opsweep::cuda {

inline constexpr int kWarpSize = 32;

/// CUDA or one of its libraries failed. Out of memory is std::bad_alloc instead.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Unless `status` is cudaSuccess, throws std::bad_alloc, or DeviceError with the source location.
void check(cudaError_t status, std::source_location place = std::source_location::current());

int current_device();
int device_attribute(cudaDeviceAttr attribute);

/// For a process that has the GPU to itself: freed workspaces are never given back to the driver.
void keep_all_workspaces();

/// Device memory for work enqueued on `stream` during this object's lifetime. It is aligned to 256
/// bytes and not zeroed. Neither allocating nor freeing it synchronises with the device.
class Workspace {
 public:
  Workspace(std::size_t bytes, cudaStream_t stream);
  /// Holds a copy of `bytes`, which need not outlive the constructor.
  Workspace(std::span<const std::byte> bytes, cudaStream_t stream);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  cudaStream_t stream_;
};

}  // namespace opsweep::cuda
