#include "sweep/memory_needs.h"

#include "sweep/poison.h"

namespace opsweep {
namespace {

// What the judges keep for each element of a broadcast sum, and of one matrix. Both are measured.
constexpr double kBytesPerSum = 80;
constexpr double kBytesPerEntry = 96;

double bytes_of_ranks(const Case& subject) {
  const Geometry& y = subject.outputs[0]->geometry;
  const bool is_copied = subject.repeat > 1 || (y.placement().is_strided() && has_padding(y));
  return static_cast<double>(subject.ranks) *
         (2 * static_cast<double>(subject.inputs[0]->geometry.total_bytes()) +
          (is_copied ? 2 : 1) * static_cast<double>(y.total_bytes()));
}

}  // namespace

double bytes_needed(const Case& subject) {
  if (subject.ranks > 0) return bytes_of_ranks(subject);
  const Signature& signature = subject.op->signature();
  double bytes = 0;
  std::int64_t largest = 0;
  // The operands, and as much again for the copies against which they are checked.
  for (const auto* operands : {&subject.inputs, &subject.outputs}) {
    for (const std::optional<Operand>& operand : *operands) {
      if (!operand) continue;
      bytes += 2 * static_cast<double>(operand->geometry.total_bytes());
      largest = std::max(largest, operand->geometry.size());
    }
  }
  for (const std::optional<Operand>& output : subject.outputs) {
    if (signature.is_elementwise && output && output->geometry.size() < largest) {
      bytes += kBytesPerSum * static_cast<double>(output->geometry.size());
    }
  }
  if (takes_matrices(signature) && largest > 0) {
    const auto [height, width] = subject.inputs[0]->geometry.matrix();
    bytes += kBytesPerEntry * static_cast<double>(height * width);
  }
  return bytes;
}

}  // namespace opsweep
