#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "case/case.h"
#include "judge/comparison.h"
#include "ops/call.h"

/// What a backend did to memory that was not its to write. A `find` says what and where.
namespace opsweep {

/// A copy of a call's inputs, with their padding. It keeps its storage from case to case.
class InputSnapshot {
 public:
  void take(const Call& call);
  void restore(const Call& call) const;
  [[nodiscard]] std::optional<std::string> find_change(const Call& call) const;

 private:
  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  Operands copies_;  // views of those bytes, unless they are sparse
};

/// Looks between the elements of strided outputs, where all must be as set_outputs left it.
std::optional<std::string> find_written_gap(const Case& subject, const Call& call, Poison poison);

/// Counts as wrong the elements that hold `poison`, and held `earlier_poison` after an earlier
/// call. It leaves out block floats, whose elements have no bits of their own.
Comparison find_unwritten(const Call& call, Poison poison, const Operands& earlier_outputs,
                          Poison earlier_poison);

/// Copies of the outputs, in their own types and placements.
Operands copy_outputs(const Call& call);
void restore_outputs(const Call& call, const Operands& copies);

/// Compares elements by their bits, but takes all NaNs as one.
std::optional<std::string> find_difference(const Call& call, const Operands& earlier_outputs);

}  // namespace opsweep
