#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "case/case.h"
#include "execute/guarded_buffer.h"

namespace opsweep {

/// The memory of one case after another, with a guard zone on both sides of every buffer.
///
/// The `place` functions give a valid case its tensors, without touching their memory. A collective
/// gets those of every rank, or of the one that is given. They throw std::bad_alloc.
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
  [[nodiscard]] Side side() const { return side_; }
  void write_guards() const;

  /// Whether Side::start would bring any buffer nearer to a fence. That depends on the case alone.
  [[nodiscard]] bool has_start_far_from_fence() const;

 private:
  /// Gives the buffer that many bytes, which start `offset` past an aligned address.
  using Allocator = std::function<void(GuardedBuffer&, std::size_t bytes, std::size_t offset)>;

  Call place_with(const Case& subject, std::optional<std::int64_t> rank, const Allocator& allocate);
  void reserve(std::size_t bytes);

  // Shared with the tensors, since a backend may keep a view of one for longer than its case.
  std::shared_ptr<std::vector<GuardedBuffer>> buffers_;
  Side side_ = Side::end;
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

}  // namespace opsweep
