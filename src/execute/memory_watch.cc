#include "execute/memory_watch.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "execute/kernel_memory.h"

namespace opsweep {
namespace {

thread_local MemoryWatch* current_watch = nullptr;

}  // namespace

MemoryWatch::MemoryWatch(std::span<const GuardedBuffer> operands, std::uint8_t poison, Side side,
                         Alarm alarm)
    : operands_(operands),
      poison_(poison),
      side_(side),
      alarm_(std::move(alarm)),
      outer_(std::exchange(current_watch, this)),
      trap_([this](const std::byte* address, bool is_write) { on_fault(address, is_write); }) {}

MemoryWatch::~MemoryWatch() { current_watch = outer_; }

MemoryWatch* MemoryWatch::current() { return current_watch; }

void MemoryWatch::report(const Overrun& overrun) {
  if (!reported_) reported_ = overrun;
}

// Keeps the first write, or else the first read, and blames the nearest buffer.
void MemoryWatch::on_fault(const std::byte* address, bool is_write) {
  if (fault_ && (fault_->is_write || !is_write)) return;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  const auto consider = [&](const GuardedBuffer& buffer,
                            const std::shared_ptr<const GuardedBuffer>& keep_alive) {
    const std::int64_t byte = address - buffer.data.data();
    const std::int64_t distance = byte < 0 ? -byte : byte - std::ssize(buffer.data);
    if (distance >= least) return;
    least = distance;
    fault_ = {&buffer, keep_alive, byte, is_write};
  };
  for (const GuardedBuffer& buffer : operands_) consider(buffer, nullptr);
  for (const auto& buffer : kernel_memory::buffers()) consider(*buffer, buffer);
  if (fault_ && alarm_) alarm_(fault_->overrun().describe());
}

Overrun MemoryWatch::Fault::overrun() const {
  Overrun overrun{buffer->name, std::ssize(buffer->data), is_write, byte, byte, true};
  // On its way to the fence, a write has often crossed a guard zone.
  const std::optional<Overrun> changed = buffer->find_changed_guard();
  if (is_write && changed && (changed->first < 0) == (byte < 0)) {
    overrun.first = std::min(byte, changed->first);
    overrun.last = std::max(byte, changed->last);
  }
  return overrun;
}

std::optional<std::string> MemoryWatch::find_overrun() {
  if (fault_ && fault_->is_write) report(fault_->overrun());
  for (const GuardedBuffer& buffer : operands_) {
    if (const auto changed = buffer.find_changed_guard()) report(*changed);
  }
  if (const auto changed = kernel_memory::take_changed_guard()) report(*changed);
  if (fault_) report(fault_->overrun());
  return reported_ ? std::optional(reported_->describe()) : std::nullopt;
}

}  // namespace opsweep
