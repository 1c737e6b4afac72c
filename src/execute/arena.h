#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "case/case.h"
#include "execute/guarded_buffer.h"

namespace opsweep {

/// The memory of one case after another, with a guard zone on both sides of every buffer.
///
/// The `place` functions give a valid case its tensors, without touching their memory. A collective
/// gets those of every rank, or of the one that is given. Inputs that are aliases share a tensor,
/// but an output always has its own: see `as_passed`. They throw std::bad_alloc.
class Arena {
 public:
  /// All buffers lie in `Call::memory`, on huge pages, to be copied to a device or timed. It grows
  /// to the size of the largest case.
  Call place(const Case& subject, std::optional<std::int64_t> rank = {});

  /// Each buffer has pages of its own, with that side as near to a fence as its alignment allows.
  Call place_fenced(const Case& subject, std::optional<std::int64_t> rank, Side side);

  /// Holds that many copies of a call from `place` instead. Throws std::bad_alloc.
  std::vector<Call> copy(const Call& call, std::int64_t count);

  [[nodiscard]] std::span<const GuardedBuffer> buffers() const { return *buffers_; }
  /// Other operands like those that were placed last, if the case has later calls.
  [[nodiscard]] const Call& later_call() const { return later_call_; }
  [[nodiscard]] Side side() const { return side_; }
  void write_guards() const;

  /// Whether Side::start would bring any buffer nearer to a fence. That depends on the case alone.
  [[nodiscard]] bool has_start_far_from_fence() const;

 private:
  /// Gives memory to the operand's buffer of that index.
  using Allocator = std::function<void(GuardedBuffer&, const Operand&, std::size_t index)>;

  Call place_with(const Case& subject, std::optional<std::int64_t> rank, const Allocator& allocate);
  Call place_call(const Case& subject, std::optional<std::int64_t> rank, const Allocator& allocate,
                  std::string_view name_suffix);
  void reserve(std::size_t bytes);
  void release();

  // Shared with the tensors, since a backend may keep a view of one for longer than its case.
  std::shared_ptr<std::vector<GuardedBuffer>> buffers_;
  Call later_call_;
  Side side_ = Side::end;
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

}  // namespace opsweep
