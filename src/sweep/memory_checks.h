#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/signature.h"

/// What a backend did to memory that was not its to write. A `find` says what and where.
namespace opsweep {

/// A copy of every byte of a call's inputs. It keeps its storage from case to case.
class InputSnapshot {
 public:
  void take(const Call& call);
  [[nodiscard]] std::optional<std::string> find_change(const Call& call);

 private:
  std::vector<std::byte> bytes_;
};

/// Looks between the elements of strided outputs, where `poison` must still be.
std::optional<std::string> find_written_gap(const Call& call, std::uint8_t poison);

/// Copies of the outputs, in their own types and placements.
Operands copy_outputs(const Call& call);

/// Compares elements by their bits, but takes all NaNs as one.
std::optional<std::string> find_difference(const Call& call, const Operands& earlier_outputs);

}  // namespace opsweep
