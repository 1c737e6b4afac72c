#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "execute/fence_trap.h"
#include "execute/guarded_buffer.h"

namespace opsweep {

/// Finds the overruns of one call into a backend: of its operands, and of memory that it has
/// allocated through `kernel_memory`, in this call or an earlier one.
class MemoryWatch {
 public:
  /// Hears of a fault at a fence at once, since the call may not survive it.
  using Alarm = std::function<void(const std::string& reason)>;

  /// What the kernel allocates meanwhile gets that poison, and has that side at a fence.
  MemoryWatch(std::span<const GuardedBuffer> operands, std::uint8_t poison, Side side, Alarm alarm);
  ~MemoryWatch();
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;

  /// The watch over the call that this thread is making, or null.
  static MemoryWatch* current();

  [[nodiscard]] std::uint8_t poison() const { return poison_; }
  [[nodiscard]] Side side() const { return side_; }

  /// For an overrun that was found elsewhere, such as in a device's memory.
  void report(const Overrun& overrun);

  /// Once the call has returned. A write comes before a read.
  [[nodiscard]] std::optional<std::string> find_overrun();

 private:
  struct Fault {
    const GuardedBuffer* buffer;
    std::shared_ptr<const GuardedBuffer> keep_alive;
    std::int64_t byte;
    bool is_write;

    [[nodiscard]] Overrun overrun() const;
  };

  void on_fault(const std::byte* address, bool is_write);

  std::span<const GuardedBuffer> operands_;
  std::uint8_t poison_;
  Side side_;
  Alarm alarm_;
  std::optional<Fault> fault_;
  std::optional<Overrun> reported_;
  MemoryWatch* outer_;
  FenceTrap trap_;
};

}  // namespace opsweep
