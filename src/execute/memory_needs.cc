#include "execute/memory_needs.h"

#include <algorithm>

#include "judge/poison.h"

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
      bytes += (is_copied ? 2 : 1) * static_cast<double>(geometry.total_bytes());
    }
  }
  const auto ranks = static_cast<double>(std::max<std::int64_t>(subject.problem.ranks(), 1));
  return ranks * bytes + subject.op->cost(subject.problem).judge_bytes;
}

}  // namespace opsweep
