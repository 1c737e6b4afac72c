#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sweep/case.h"

namespace opsweep {

/// The memory of one case after another, with a guard zone on both sides of every buffer. It grows
/// to the size of the largest case.
class Arena {
 public:
  /// Gives a valid case its tensors, without touching their memory. A collective gets those of
  /// every rank, or of the one that is given. Throws std::bad_alloc.
  Call place(const Case& subject, std::optional<std::int64_t> rank = {});

  /// Holds that many copies of another arena's call instead. Throws std::bad_alloc.
  std::vector<Call> copy(const Call& call, std::int64_t count);

  void write_guards() const;

  /// Says where a guard zone has been written to, if one has.
  [[nodiscard]] std::optional<std::string> find_overrun() const;

 private:
  struct Slot {
    std::string name;
    std::size_t offset;
    std::size_t bytes;
    bool is_output;
  };

  void reserve(std::size_t bytes);
  [[nodiscard]] std::span<std::byte> guard_before(const Slot& slot) const;
  [[nodiscard]] std::span<std::byte> guard_after(const Slot& slot) const;

  // Shared with the tensors, since a backend may keep a view of one for longer than its case.
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
  std::vector<Slot> slots_;
};

/// Repeats a 16-bit pattern over the bytes.
void fill_pattern(std::span<std::byte> bytes, std::uint16_t pattern);

}  // namespace opsweep
