#include "execute/arena.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "execute/fenced_pages.h"
#include "support/integers.h"

namespace opsweep {
namespace {

constexpr std::size_t kAlignment = 64;
// Unmapped on both sides of `Call::memory`, so that a wild access crashes instead of doing harm.
constexpr std::int64_t kMarginBytes = 2 << 20;

std::string buffer_name(const std::string& name, const Placement& placement, std::size_t buffer) {
  if (placement.sharding == Sharding::none) return name;
  if (!placement.is_sharded()) return fmt::format("bank {} of {}", buffer, name);
  return fmt::format("the shard of {} on core ({},{})", name, buffer % placement.grid.x,
                     buffer / placement.grid.x);
}

// Rank after rank, as a call lists them.
template <class Visit>
void for_each_operand(const Case& subject, bool has_all_ranks, const Visit& visit) {
  const std::size_t copies = has_all_ranks ? std::max<std::int64_t>(subject.problem.ranks(), 1) : 1;
  for (const auto* operands : {&subject.inputs, &subject.outputs}) {
    for (std::size_t index = 0; index < copies * operands->size(); ++index) {
      visit((*operands)[index % operands->size()], index, operands == &subject.outputs);
    }
  }
}

std::size_t offset_bytes(const Operand& operand) {
  return storage_bytes(operand.geometry.dtype(), operand.offset);
}

}  // namespace

Call Arena::place(const Case& subject, std::optional<std::int64_t> rank) {
  std::size_t end = 0;
  const auto next_start = [&](std::size_t bytes, std::size_t offset) {
    const std::size_t start = round_up(end + kGuardBytes, kAlignment) + offset;
    end = start + bytes + kGuardBytes;
    return start;
  };
  for_each_operand(subject, !rank, [&](const std::optional<Operand>& operand, std::size_t, bool) {
    for (std::size_t i = 0; operand && i < operand->geometry.buffer_count(); ++i) {
      next_start(operand->geometry.buffer_bytes(i), offset_bytes(*operand));
    }
  });
  buffers_.reset();
  side_ = Side::end;
  reserve(std::exchange(end, 0));
  Call call = place_with(subject, rank, [&](GuardedBuffer& buffer, auto bytes, auto offset) {
    buffer.data = {memory_.get() + next_start(bytes, offset), bytes};
    buffer.whole = {buffer.data.data() - kGuardBytes, bytes + 2 * kGuardBytes};
    buffer.owner = memory_;
  });
  call.memory = {memory_.get(), end};
  return call;
}

Call Arena::place_fenced(const Case& subject, std::optional<std::int64_t> rank, Side side) {
  memory_.reset();
  capacity_ = 0;
  side_ = side;
  return place_with(subject, rank, [&](GuardedBuffer& buffer, auto bytes, auto offset) {
    buffer.allocate(bytes, kAlignment, offset, side);
  });
}

Call Arena::place_with(const Case& subject, std::optional<std::int64_t> rank,
                       const Allocator& allocate) {
  Call call{.signature = &subject.op->signature(),
            .attributes = subject.problem.attributes,
            .rank = rank};
  buffers_ = std::make_shared<std::vector<GuardedBuffer>>();
  const auto add = [&](const std::optional<Operand>& operand, std::size_t index, bool is_output) {
    std::optional<Tensor>& view = (is_output ? call.outputs : call.inputs).emplace_back();
    if (!operand) return;
    const Geometry& geometry = operand->geometry;
    const std::string name = is_output ? call.output_name(index) : call.input_name(index);
    std::vector<std::byte*> starts(geometry.buffer_count());
    for (std::size_t i = 0; i < starts.size(); ++i) {
      buffers_->push_back({buffer_name(name, geometry.placement(), i), is_output});
      allocate(buffers_->back(), geometry.buffer_bytes(i), offset_bytes(*operand));
      starts[i] = buffers_->back().data.data();
    }
    view.emplace(geometry, std::move(starts), buffers_);
  };
  for_each_operand(subject, !rank, add);
  return call;
}

std::vector<Call> Arena::copy(const Call& call, std::int64_t count) {
  const std::int64_t pitch = round_up(std::ssize(call.memory), page_bytes());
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
  const std::size_t usable = round_up(bytes, kMarginBytes);
  const std::size_t mapped = usable + 2 * kMarginBytes;
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(mapping) + kMarginBytes,
                                    [=](std::byte*) { munmap(mapping, mapped); });
  if (mprotect(memory.get(), usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  madvise(memory.get(), usable, MADV_HUGEPAGE);
  memory_ = std::move(memory);
  capacity_ = usable;
}

void Arena::write_guards() const {
  for (const GuardedBuffer& buffer : buffers()) buffer.write_guards();
}

bool Arena::has_start_far_from_fence() const {
  return std::ranges::any_of(buffers(), [](const GuardedBuffer& buffer) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(buffer.data.data()) % kAlignment;
    return round_up(offset + buffer.data.size(), kAlignment) % page_bytes() != 0;
  });
}

}  // namespace opsweep
