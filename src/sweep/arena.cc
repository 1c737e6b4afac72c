#include "sweep/arena.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "support/integers.h"

namespace opsweep {
namespace {

constexpr std::size_t kGuardBytes = 1024;
constexpr std::int64_t kAlignment = 64;
// Unmapped on both sides of the arena, so that a wild access crashes instead of doing harm.
constexpr std::int64_t kFenceBytes = 2 << 20;
// NaN as f32, f16 and bf16, so that a read past a buffer shows too. It differs from the poison of
// padding and of outputs, so that copying either into a guard is seen.
constexpr std::uint16_t kInputGuardPattern = 0x7FED;
// Arithmetic keeps the bits of a NaN, so a loop that runs too far would write an input's guard over
// an equal one. This is a small number instead, which adding to it changes too.
constexpr std::uint16_t kOutputGuardPattern = 0x1234;

const std::array<std::byte, kGuardBytes>& intact_guard(bool of_output) {
  static const auto guards = [] {
    std::array<std::array<std::byte, kGuardBytes>, 2> bytes{};
    fill_pattern(bytes[0], kInputGuardPattern);
    fill_pattern(bytes[1], kOutputGuardPattern);
    return bytes;
  }();
  return guards[of_output ? 1 : 0];
}

std::string buffer_name(const std::string& name, const Placement& placement, std::size_t buffer) {
  if (placement.sharding == Sharding::none) return name;
  if (!placement.is_sharded()) return fmt::format("bank {} of {}", buffer, name);
  return fmt::format("the shard of {} on core ({},{})", name, buffer % placement.grid.x,
                     buffer / placement.grid.x);
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint16_t pattern) {
  std::array<std::uint16_t, 32> line{};
  line.fill(pattern);
  for (; bytes.size() >= sizeof(line); bytes = bytes.subspan(sizeof(line))) {
    std::memcpy(bytes.data(), line.data(), sizeof(line));
  }
  if (!bytes.empty()) std::memcpy(bytes.data(), line.data(), bytes.size());
}

Call Arena::place(const Case& subject, std::optional<std::int64_t> rank) {
  Call call{.signature = &subject.op->signature(), .attributes = subject.attributes, .rank = rank};
  const std::size_t copies = rank ? 1 : std::max<std::int64_t>(subject.ranks, 1);
  slots_.clear();
  std::size_t end = 0;
  for (const auto* operands : {&subject.inputs, &subject.outputs}) {
    for (std::size_t index = 0; index < copies * operands->size(); ++index) {
      const std::optional<Operand>& operand = (*operands)[index % operands->size()];
      if (!operand) continue;
      const Geometry& geometry = operand->geometry;
      const std::string name =
          operands == &subject.inputs ? call.input_name(index) : call.output_name(index);
      for (std::size_t i = 0; i < geometry.buffer_count(); ++i) {
        const std::size_t offset = round_up(end + kGuardBytes, kAlignment) +
                                   storage_bytes(geometry.dtype(), operand->offset);
        slots_.push_back({buffer_name(name, geometry.placement(), i), offset,
                          geometry.buffer_bytes(i), operands == &subject.outputs});
        end = offset + slots_.back().bytes + kGuardBytes;
      }
    }
  }
  reserve(end);
  call.memory = {memory_.get(), end};

  auto slot = slots_.begin();
  const auto add_views = [&](const std::vector<std::optional<Operand>>& operands, Operands& views) {
    for (std::size_t index = 0; index < copies * operands.size(); ++index) {
      std::optional<Tensor>& view = views.emplace_back();
      if (const std::optional<Operand>& operand = operands[index % operands.size()]) {
        std::vector<std::byte*> buffers(operand->geometry.buffer_count());
        std::ranges::generate(buffers, [&] { return memory_.get() + (slot++)->offset; });
        view.emplace(operand->geometry, std::move(buffers), memory_);
      }
    }
  };
  add_views(subject.inputs, call.inputs);
  add_views(subject.outputs, call.outputs);
  return call;
}

std::vector<Call> Arena::copy(const Call& call, std::int64_t count) {
  const std::int64_t pitch = round_up(std::ssize(call.memory), getpagesize());
  slots_.clear();
  reserve(count * pitch);
  std::vector<Call> copies;
  for (std::int64_t i = 0; i < count; ++i) {
    std::ranges::copy(call.memory, memory_.get() + i * pitch);
    copies.push_back(call.moved_to(memory_.get() + i * pitch, memory_));
  }
  return copies;
}

void Arena::reserve(std::size_t bytes) {
  if (bytes <= capacity_) return;
  memory_.reset();
  capacity_ = 0;
  const std::size_t usable = round_up(bytes, kFenceBytes);
  const std::size_t mapped = usable + 2 * kFenceBytes;
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(mapping) + kFenceBytes,
                                    [=](std::byte*) { munmap(mapping, mapped); });
  if (mprotect(memory.get(), usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  madvise(memory.get(), usable, MADV_HUGEPAGE);
  memory_ = std::move(memory);
  capacity_ = usable;
}

std::span<std::byte> Arena::guard_before(const Slot& slot) const {
  return {memory_.get() + slot.offset - kGuardBytes, kGuardBytes};
}

std::span<std::byte> Arena::guard_after(const Slot& slot) const {
  return {memory_.get() + slot.offset + slot.bytes, kGuardBytes};
}

void Arena::write_guards() const {
  for (const Slot& slot : slots_) {
    std::ranges::copy(intact_guard(slot.is_output), guard_before(slot).begin());
    std::ranges::copy(intact_guard(slot.is_output), guard_after(slot).begin());
  }
}

std::optional<std::string> Arena::find_overrun() const {
  for (const Slot& slot : slots_) {
    const auto& intact = intact_guard(slot.is_output);
    for (const bool after : {false, true}) {
      const std::span<std::byte> guard = after ? guard_after(slot) : guard_before(slot);
      if (std::memcmp(guard.data(), intact.data(), kGuardBytes) == 0) continue;
      const auto first = std::ranges::mismatch(guard, intact).in1 - guard.begin();
      const auto end =
          guard.rend() - std::mismatch(guard.rbegin(), guard.rend(), intact.rbegin()).first;
      const std::int64_t start = after ? slot.bytes : -std::ssize(guard);
      return fmt::format("wrote {} {}: bytes {} to {} of a buffer of {}",
                         after ? "past the end of" : "before the start of", slot.name,
                         start + first, start + end - 1, slot.bytes);
    }
  }
  return std::nullopt;
}

}  // namespace opsweep
