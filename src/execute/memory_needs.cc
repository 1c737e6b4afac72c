#include "execute/memory_needs.h"

#include <algorithm>

#include "judge/poison.h"
#include "tensor/sparse.h"

namespace opsweep {

// The operands, the copies against which they are checked, and what the judge keeps. The outputs of
// a mesh are copied only to compare repeated calls, or to look between their elements.
double bytes_needed(const Case& subject) {
  double bytes = 0;
  for (const auto* operands : {&subject.inputs, &subject.outputs}) {
    for (const std::optional<Operand>& operand : *operands) {
      if (!operand) continue;
      const Geometry& geometry = operand->geometry;
      const bool is_copied = operands == &subject.inputs || !subject.problem.mesh ||
                             subject.repeat > 1 ||
                             (geometry.placement().is_strided() && has_padding(geometry));
      const int copies = 1 + (is_copied ? 1 : 0) + (subject.later_calls > 0 ? 1 : 0);
      bytes += copies * static_cast<double>(resident_bytes(geometry));
    }
  }
  const auto ranks = static_cast<double>(std::max<std::int64_t>(subject.problem.ranks(), 1));
  return ranks * bytes + subject.op->cost(subject.problem).judge_bytes;
}

bool has_sparse_operand(const Case& subject) {
  const auto holds = [](const std::optional<Operand>& operand) {
    return operand && is_sparse(operand->geometry);
  };
  return std::ranges::any_of(subject.inputs, holds) || std::ranges::any_of(subject.outputs, holds);
}

}  // namespace opsweep
