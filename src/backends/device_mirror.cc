#include "backends/device_mirror.h"

#include "backends/c_errors.h"
#include "opsweep/error.h"
#include "support/integers.h"

namespace opsweep {
namespace {

constexpr std::int64_t kMirrorGrain = 1 << 20;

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
  if (call.memory.size() > capacity_) {
    const std::size_t bytes = round_up(std::ssize(call.memory), kMirrorGrain);
    capacity_ = 0;
    data_.reset();
    data_.reset(memory_.allocate(bytes));
    if (data_ == nullptr) {
      synchronize();  // a lost device has no room either
      throw DeviceFull();
    }
    capacity_ = bytes;
  }
  call_device(memory_.to_device, data_.get(), call.memory.data(), call.memory.size());
}

Call DeviceMirror::on_device(const Call& call) const {
  Call moved = call;
  moved.memory = {static_cast<std::byte*>(data_.get()), call.memory.size()};
  for (Operands* operands : {&moved.inputs, &moved.outputs}) {
    for (std::optional<Tensor>& tensor : *operands) {
      if (!tensor) continue;
      std::vector<std::byte*> buffers(tensor->geometry().buffer_count());
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        buffers[i] = moved.memory.data() + (tensor->buffer(i).data() - call.memory.data());
      }
      tensor = Tensor(tensor->geometry(), std::move(buffers));
    }
  }
  return moved;
}

void DeviceMirror::synchronize() const { call_device(memory_.synchronize); }

void DeviceMirror::download(const Call& call) const {
  call_device(memory_.to_host, call.memory.data(), data_.get(), call.memory.size());
}

}  // namespace opsweep
