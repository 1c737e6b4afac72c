#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace opsweep {

/// The size of a guard zone that no fence backs up.
inline constexpr std::size_t kGuardBytes = 1024;

enum class Side : std::uint8_t { end, start };

/// An access outside a buffer. Bytes count from the buffer's start, so they are negative before it.
struct Overrun {
  std::string buffer;
  std::int64_t buffer_bytes = 0;
  bool is_write = false;
  std::int64_t first = 0;
  std::int64_t last = 0;
  /// Whether it was seen at a fence, which tells where an access starts but not how far it goes.
  bool may_go_on = false;

  /// "read past the end of x: byte 4032 of a buffer of 4000 (end + 32 bytes)"
  [[nodiscard]] std::string describe() const;
};

/// A buffer with a guard zone on each side: bytes of a known pattern, which nothing may change.
struct GuardedBuffer {
  std::string name;
  bool is_output = false;
  std::span<std::byte> data;
  /// The data with both zones, either of which may be empty next to a fence.
  std::span<std::byte> whole;
  std::shared_ptr<std::byte> owner;

  /// Gives it `bytes` that start `offset` past a multiple of `alignment`, with that side as near to
  /// a fence as this allows. Once the process has too many fences, it gets guard zones alone.
  /// A sparse buffer says how far its fences must reach. Writes nothing. Throws std::bad_alloc.
  void allocate(std::size_t bytes, std::size_t alignment, std::size_t offset, Side side,
                std::optional<std::size_t> sparse_reach = {});

  void write_guards() const;
  [[nodiscard]] std::optional<Overrun> find_changed_guard() const;
};

/// Repeats a 16-bit pattern over the bytes.
void fill_pattern(std::span<std::byte> bytes, std::uint16_t pattern);

}  // namespace opsweep
