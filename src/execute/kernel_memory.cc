#include "execute/kernel_memory.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "execute/memory_watch.h"
#include "judge/poison.h"

namespace opsweep::kernel_memory {
namespace {

struct Heap {
  std::mutex mutex;
  std::map<const std::byte*, std::shared_ptr<GuardedBuffer>> buffers;
  std::optional<Overrun> changed;

  // Checks the buffer's guard zones, and records the first overrun in `changed`.
  bool is_intact(const GuardedBuffer& buffer) {
    const std::optional<Overrun> found = buffer.find_changed_guard();
    if (!changed) changed = found;
    return !found;
  }
};

// Never destroyed: an array may be freed as the process ends.
Heap& heap() {
  static auto* const heap = new Heap;
  return *heap;
}

}  // namespace

std::byte* allocate(std::size_t bytes, std::size_t alignment, std::string name) {
  const MemoryWatch* watch = MemoryWatch::current();
  const auto buffer = std::make_shared<GuardedBuffer>(GuardedBuffer{std::move(name), true});
  buffer->allocate(bytes, alignment, 0, watch != nullptr ? watch->side() : Side::end);
  buffer->write_guards();
  std::ranges::fill(
      buffer->data,
      std::byte{watch != nullptr ? watch->poison() : poison_byte(DType::f32, Poison::nan)});
  const std::scoped_lock lock(heap().mutex);
  heap().buffers.emplace(buffer->data.data(), buffer);
  return buffer->data.data();
}

void release(const std::byte* data) {
  const std::scoped_lock lock(heap().mutex);
  heap().is_intact(*heap().buffers.extract(data).mapped());
}

std::size_t size_of(const std::byte* data) {
  const std::scoped_lock lock(heap().mutex);
  return heap().buffers.at(data)->data.size();
}

void rename(const std::byte* address, std::string name) {
  const std::scoped_lock lock(heap().mutex);
  const auto next = heap().buffers.upper_bound(address);
  if (next == heap().buffers.begin()) return;
  GuardedBuffer& buffer = *std::prev(next)->second;
  if (address < buffer.data.data() + buffer.data.size()) buffer.name = std::move(name);
}

std::vector<std::shared_ptr<const GuardedBuffer>> buffers() {
  const std::scoped_lock lock(heap().mutex);
  std::vector<std::shared_ptr<const GuardedBuffer>> all;
  all.reserve(heap().buffers.size());
  for (const auto& [data, buffer] : heap().buffers) all.push_back(buffer);
  return all;
}

std::optional<Overrun> take_changed_guard() {
  const std::scoped_lock lock(heap().mutex);
  for (const auto& [data, buffer] : heap().buffers) {
    if (!heap().is_intact(*buffer)) buffer->write_guards();
  }
  return std::exchange(heap().changed, std::nullopt);
}

}  // namespace opsweep::kernel_memory
