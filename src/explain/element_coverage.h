#pragma once

#include <cstdint>

#include "explain/condition.h"
#include "judge/comparison.h"

namespace opsweep {

constexpr bool has_wrong_elements(Kind kind) {
  return kind >= kFirstResultKind && kind < Kind::position;
}

enum class Coverage : std::uint8_t { none, some, all };

/// For how many of a failure's wrong elements a condition holds. It is `all` only if that is
/// certain: for every combination of values in the spans of the inputs, and whatever the values of
/// an input without spans may be.
Coverage coverage_of(const Condition& condition, const CaseFacts& facts, const Comparison& failure);

/// Whether terms about one input all hold for every value in its spans, of which there are some.
bool holds_throughout(const std::vector<Term>& terms, const std::vector<ValueSpan>& spans);

}  // namespace opsweep
