#include "explain/element_coverage.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace opsweep {
namespace {

// Past this, a condition is taken not to cover every element.
constexpr std::int64_t kMostCombinations = 1 << 16;

// A term changes only at its own numbers. So the ends of the spans, and those numbers with their
// neighbours, stand for all values in the spans.
std::vector<double> telling_points(const std::vector<Term>& terms, std::string_view input,
                                   const std::vector<ValueSpan>& spans) {
  std::vector<double> limits;
  for (const Term& term : terms) {
    if (!term.fact.is_of_element() || term.fact.operand != input) continue;
    for (const FactValue& value : term.values) {
      for (const double limit : {value.number, -value.number}) {
        limits.insert(limits.end(),
                      {std::nextafter(limit, -HUGE_VAL), limit, std::nextafter(limit, HUGE_VAL)});
      }
    }
  }
  std::vector<double> points;
  for (const ValueSpan& span : spans) {
    points.insert(points.end(), {span.low, span.high});
    std::ranges::copy_if(limits, std::back_inserter(points),
                         [&](double limit) { return span.low < limit && limit < span.high; });
  }
  return points;
}

}  // namespace

Coverage coverage_of(const Condition& condition, const CaseFacts& facts,
                     const Comparison& failure) {
  const std::vector<Term> terms = condition.terms();
  const bool has_spans = failure.wrong_errors && failure.kind && has_wrong_elements(*failure.kind);
  std::map<std::string, std::vector<double>, std::less<>> points;
  std::int64_t combinations = 1;
  for (const Term& term : terms) {
    const std::string& input = term.fact.operand;
    if (!has_spans || !term.fact.is_of_element() || points.contains(input)) continue;
    std::vector<double> own =
        telling_points(terms, input, spans_of(failure.wrong_errors->inputs, input));
    if (own.empty() || combinations * std::ssize(own) > kMostCombinations) continue;
    combinations *= std::ssize(own);
    points[input] = std::move(own);
  }

  bool may_hold = false;
  bool may_not_hold = false;
  for (std::int64_t turn = 0; turn < combinations && !(may_hold && may_not_hold); ++turn) {
    const std::optional<bool> holds =
        condition.decide([&](const Term& term) -> std::optional<bool> {
          if (!term.fact.is_of_element()) return term.holds(facts);
          std::int64_t digits = turn;
          for (const auto& [input, own] : points) {
            if (input == term.fact.operand) return term.holds_at(own[digits % std::ssize(own)]);
            digits /= std::ssize(own);
          }
          return std::nullopt;
        });
    may_hold |= holds != false;
    may_not_hold |= holds != true;
  }
  return !may_not_hold ? Coverage::all : may_hold ? Coverage::some : Coverage::none;
}

bool holds_throughout(const std::vector<Term>& terms, const std::vector<ValueSpan>& spans) {
  if (spans.empty()) return false;
  return std::ranges::all_of(terms, [&](const Term& term) {
    return std::ranges::all_of(telling_points({term}, term.fact.operand, spans),
                               [&](double point) { return term.holds_at(point); });
  });
}

}  // namespace opsweep
