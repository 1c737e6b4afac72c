#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "case/case_line.h"

/// What the readers of vendors' command lines have in common. They throw Error for a command that
/// the vendor's own tool would refuse.
namespace opsweep::replay {

using Words = std::span<const std::string>;

/// Thrown for a sound command that no case can stand for. It says what is lacking.
class LeftOut : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Command {
  /// It may have keys that its operator lacks, which are dropped.
  CaseLine line;
  /// How many calls to time.
  std::int64_t timed_calls = 0;
};

}  // namespace opsweep::replay
