#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace opsweep {

/// Makes that many calls for the sake of their time, and returns their seconds. Their operands are
/// in place beforehand, and their results need not reach the host.
using Stopwatch = std::function<double(std::int64_t calls)>;

/// By the host's clock. `call` gets each number below `copies` in turn.
template <class Action>
Stopwatch stopwatch_of(std::size_t copies, const Action& call) {
  return [copies, call, next = std::size_t{0}](std::int64_t calls) mutable {
    const auto start = std::chrono::steady_clock::now();
    for (; calls > 0; --calls, next = (next + 1) % copies) call(next);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
}

}  // namespace opsweep
