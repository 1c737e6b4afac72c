#include "backends/device_mirror.h"

#include <utility>

#include "backends/c_errors.h"
#include "opsweep/error.h"
#include "support/integers.h"

namespace opsweep {
namespace {

constexpr std::int64_t kMirrorGrain = 1 << 20;
constexpr std::int64_t kDeviceAlignment = 256;

template <class Function, class... Arguments>
void call_device(Function function, Arguments... arguments) {
  const auto [code, message] = call_with_message(function, arguments...);
  if (code != OPSWEEP_OK) throw DeviceLost(message.empty() ? "it gave no reason" : message);
}

}  // namespace

DeviceMirror::DeviceMirror(const OpsweepMemory& memory)
    : memory_(memory), data_(nullptr, memory.release) {
  if (memory.allocate == nullptr || memory.release == nullptr || memory.to_device == nullptr ||
      memory.to_host == nullptr || memory.synchronize == nullptr) {
    throw Error("it must set every function of its `memory`");
  }
}

void DeviceMirror::upload(const Call& call) {
  // The room that sparse operands took would be missed by the work of later calls.
  const bool was_sparse = std::exchange(is_sparse_, !call.holes.empty());
  if (call.memory.size() > capacity_ || (was_sparse && !is_sparse_)) {
    const std::size_t bytes = round_up(std::ssize(call.memory), kMirrorGrain);
    capacity_ = 0;
    data_.reset();
    data_.reset(memory_.allocate(bytes));
    if (data_ == nullptr) {
      synchronize();  // a lost device has no room either
      throw OutOfMemory();
    }
    capacity_ = bytes;
  }
  for (const auto& [offset, size] : call.used_memory()) {
    call_device(memory_.to_device, address(offset), call.memory.data() + offset, size);
  }
}

Call DeviceMirror::on_device(const Call& call) const { return call.moved_to(address(0)); }

void DeviceMirror::synchronize() const { call_device(memory_.synchronize); }

void DeviceMirror::copy_within(std::size_t bytes) const {
  if (memory_.copy == nullptr) throw Unsupported("its `memory` has no `copy`");
  call_device(memory_.copy, address(round_up(bytes, kDeviceAlignment)), address(0), bytes);
}

double DeviceMirror::time(const std::function<void()>& work) const {
  if (memory_.lap == nullptr) {
    return stopwatch_of(1, [&](std::size_t /*copy*/) {
      work();
      synchronize();
    })(1);
  }
  double seconds = 0;
  call_device(memory_.lap, &seconds);
  work();
  call_device(memory_.lap, &seconds);
  return seconds;
}

void DeviceMirror::download(const Call& call) const {
  for (const auto& [offset, size] : call.used_memory()) {
    call_device(memory_.to_host, call.memory.data() + offset, address(offset), size);
  }
}

}  // namespace opsweep
