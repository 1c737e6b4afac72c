#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "ops/call.h"
#include "opsweep/backend.h"

namespace opsweep {

/// A copy of a call's whole memory on a backend's device, so that guard zones, poison and alignment
/// are there as on the host. It keeps its address until a call needs more room, or follows a sparse
/// one.
///
/// Any function throws DeviceLost if the device fails.
class DeviceMirror {
 public:
  /// Throws Error if `memory` lacks a function.
  explicit DeviceMirror(const OpsweepMemory& memory);

  [[nodiscard]] DLDevice device() const { return memory_.device; }

  /// Throws OutOfMemory.
  void upload(const Call& call);
  /// The call that was uploaded last, with the device's addresses.
  [[nodiscard]] Call on_device(const Call& call) const;
  void synchronize() const;
  void download(const Call& call) const;

  /// Starts a copy of at most half of what was uploaded onto the other half. Throws Unsupported.
  void copy_within(std::size_t bytes) const;
  /// The seconds until all that `work` starts on an idle device is done.
  [[nodiscard]] double time(const std::function<void()>& work) const;

 private:
  [[nodiscard]] std::byte* address(std::size_t offset) const {
    return static_cast<std::byte*>(data_.get()) + offset;
  }

  const OpsweepMemory& memory_;
  std::unique_ptr<void, void (*)(void*)> data_;
  std::size_t capacity_ = 0;
  bool is_sparse_ = false;
};

}  // namespace opsweep
