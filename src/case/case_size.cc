#include "case/case_size.h"

#include <algorithm>

namespace opsweep {
namespace {

constexpr double kFlopsPerElement = 32;

template <class Visit>
void for_each_size(const Case& subject, const Visit& visit) {
  for (const auto* operands : {&subject.inputs, &subject.outputs}) {
    for (const std::optional<Operand>& operand : *operands) {
      if (operand) visit(operand->geometry.size());
    }
  }
}

}  // namespace

std::int64_t most_elements(const Case& subject) {
  std::int64_t most = 0;
  for_each_size(subject, [&](std::int64_t size) { most = std::max(most, size); });
  return most;
}

double work_of(const Case& subject) {
  double work = subject.op->cost(subject.problem).flops / kFlopsPerElement;
  for_each_size(subject, [&](std::int64_t size) { work += static_cast<double>(size); });
  return work * static_cast<double>(std::max<std::int64_t>(subject.problem.ranks(), 1));
}

}  // namespace opsweep
