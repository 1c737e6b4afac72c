#include "explain/value_range.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "explain/element_coverage.h"
#include "inputs/fill.h"
#include "support/text.h"
#include "tensor/chunks.h"

namespace opsweep {
namespace {

using Weight = ValueEvidence::Weight;
using Spans = std::vector<ValueSpan>;

constexpr std::size_t kMostSingleValues = 4;
constexpr int kMostLimitDigits = 4;

// Under these the whole call has the fault, and the values only say where it shows.
constexpr std::array<std::string_view, 8> kWholeCallHypotheses{
    "ignored-attribute", "ignored-inputs", "other-attribute", "exchanged",
    "sibling",           "truncation",     "lower-precision", "permuted"};

bool blames_values(const std::vector<Finding>& findings, std::string_view input) {
  // Where few elements in the range are wrong, something else picks them.
  constexpr std::int64_t kMostRightForEachWrong = 4;
  bool blames = false;
  for (const Finding& finding : findings) {
    if (finding.topic == Topic::place && finding.label != "outputs") return false;
    if (std::ranges::count(kWholeCallHypotheses, finding.label) > 0) return false;
    blames |= finding.topic == Topic::inputs && finding.subject == input &&
              finding.split.right_inside <= kMostRightForEachWrong * finding.split.wrong_inside;
  }
  return blames;
}

bool holds_nan(const Spans& spans) { return !spans.empty() && std::isnan(spans.back().low); }

bool are_single_values(const Spans& spans) {
  return spans.size() <= kMostSingleValues &&
         std::ranges::none_of(spans, [](const ValueSpan& span) { return span.low < span.high; });
}

// Without NaN. It is empty if there is nothing else.
ValueSpan magnitudes_of(const Spans& spans) {
  ValueSpan hull{HUGE_VAL, -HUGE_VAL};
  for (const auto [low, high] : spans) {
    if (std::isnan(low)) continue;
    hull = {std::min({hull.low, std::abs(low), std::abs(high)}),
            std::max({hull.high, std::abs(low), std::abs(high)})};
  }
  return hull;
}

// The roundest number from `right` up to `wrong`, and of those the nearest to `wrong`.
double limit_between(double right, double wrong) {
  // A kernel compares with its limit as an f32, so that very value may be the right one.
  const double least = right - std::abs(right) * 0x1p-23;
  constexpr double kNearZero = 1e-2;
  constexpr double kNearUnderflow = 1e-30;
  if (wrong >= 0 && wrong < (least <= 0 ? kNearZero : kNearUnderflow)) return 0;
  if (std::isinf(wrong)) return wrong;
  double limit = wrong;
  for (int digits = 1; digits <= kMostLimitDigits; ++digits) {
    const auto written = [&](double value) {
      return parse_real(fmt::format("{:.{}g}", value, digits));
    };
    limit = written(wrong);
    if (limit > wrong)
      limit = written(limit - std::pow(10, std::floor(std::log10(std::abs(wrong))) - digits + 1));
    if (limit >= least) break;
    const double power = wrong > 0 ? std::exp2(std::floor(std::log2(wrong)))
                                   : -std::exp2(std::ceil(std::log2(-wrong)));
    if (power >= least && std::abs(std::ilogb(power)) <= 24) return power;
  }
  return limit;
}

// Sets the terms of a range from the values on both sides of it.
class RangeFitter {
 public:
  RangeFitter(const Vocabulary& vocabulary, const RightValues& right, const Spans& wrong)
      : vocabulary_(vocabulary), right_(right), wrong_(wrong) {}

  [[nodiscard]] std::vector<Term> terms() const {
    if (are_single_values(wrong_)) return {single_values()};
    if (holds_nan(wrong_)) return {};
    const bool is_magnitude = goes_by_magnitude();
    const ValueSpan hull =
        is_magnitude ? magnitudes_of(wrong_) : ValueSpan{wrong_.front().low, wrong_.back().high};
    std::vector<Term> limits;
    for (const bool is_lower : {true, false}) {
      if (auto limit = limit_at(is_lower ? hull.low : hull.high, is_lower, is_magnitude))
        limits.push_back(std::move(*limit));
    }
    return limits;
  }

 private:
  [[nodiscard]] Term single_values() const {
    const bool is_pair = wrong_.size() == 2 && wrong_[0].low == -wrong_[1].low;
    Term term{vocabulary_.element_fact(right_.input, is_pair)};
    for (const ValueSpan& span : std::span(wrong_).subspan(is_pair ? 1 : 0))
      term.values.push_back(element_value(span.low == 0 ? 0 : span.low));
    return term;
  }

  // If both signs are wrong, and either small values are right or the ends mirror each other.
  [[nodiscard]] bool goes_by_magnitude() const {
    const double low = wrong_.front().low;
    const double high = wrong_.back().high;
    if (low >= 0 || high <= 0) return false;
    constexpr double kMostSkew = 1.25;
    const double least = magnitudes_of(wrong_).low;
    return std::max(-low, high) <= kMostSkew * std::min(-low, high) ||
           std::ranges::any_of(right_.outermost, [&](double v) { return std::abs(v) < least; });
  }

  // Nothing if no result beyond that end tells against the fault.
  [[nodiscard]] std::optional<Term> limit_at(double end, bool is_lower, bool is_magnitude) const {
    const double sign = is_lower ? 1 : -1;
    const double wrong = sign * end;
    const auto nearest_of = [&](const std::vector<double>& values) {
      double nearest = -HUGE_VAL;
      for (const double value : values) {
        const double measure = sign * (is_magnitude ? std::abs(value) : value);
        if (measure < wrong) nearest = std::max(nearest, measure);
      }
      return nearest;
    };
    if (std::isinf(nearest_of(right_.outermost))) return std::nullopt;
    const double right = std::max(nearest_of(right_.outermost), nearest_of(right_.nearest));
    const double limit = limit_between(right, wrong);
    const bool is_strict = limit < wrong && (limit <= right || limit == 0 || !is_lower);
    using enum Relation;
    return Term{vocabulary_.element_fact(right_.input, is_magnitude),
                is_lower ? (is_strict ? greater : at_least) : (is_strict ? less : at_most),
                {element_value(limit == 0 ? 0 : sign * limit)}};
  }

  const Vocabulary& vocabulary_;
  const RightValues& right_;
  const Spans& wrong_;
};

// Failures whose wrong values of one input overlap.
struct OverlappingFailures {
  RightValues right;
  WrongInputs wrong;
  std::vector<std::size_t> members;
  bool is_founded = false;

  [[nodiscard]] const Spans& spans() const { return wrong.at(0).spans; }

  [[nodiscard]] bool overlaps(const OverlappingFailures& other) const {
    if (right.input != other.right.input) return false;
    const ValueSpan ours = magnitudes_of(spans());
    const ValueSpan theirs = magnitudes_of(other.spans());
    return (holds_nan(spans()) && holds_nan(other.spans())) ||
           (ours.low <= theirs.high && theirs.low <= ours.high);
  }

  void take_in(const OverlappingFailures& other) {
    wrong = joined(wrong, other.wrong);
    std::ranges::copy(other.right.nearest, std::back_inserter(right.nearest));
    std::ranges::copy(other.right.outermost, std::back_inserter(right.outermost));
    std::ranges::copy(other.members, std::back_inserter(members));
    is_founded |= other.is_founded;
  }
};

std::vector<OverlappingFailures> overlapping(std::span<const ValueEvidence* const> failures) {
  std::vector<OverlappingFailures> all;
  for (std::size_t i = 0; i < failures.size(); ++i) {
    const ValueEvidence& failure = *failures[i];
    const Spans& spans = spans_of(failure.wrong, failure.right.input);
    if (failure.weight == Weight::none || spans.empty()) continue;
    // No one range has both.
    if (holds_nan(spans) && !are_single_values(spans)) continue;
    OverlappingFailures whole{
        failure.right, {{failure.right.input, spans}}, {i}, failure.weight == Weight::founds};
    std::erase_if(all, [&](const OverlappingFailures& other) {
      if (!whole.overlaps(other)) return false;
      whole.take_in(other);
      return true;
    });
    all.push_back(std::move(whole));
  }
  std::erase_if(all, [](const OverlappingFailures& each) { return !each.is_founded; });
  return all;
}

}  // namespace

ValueEvidence ValueEvidence::of(const Verdict& verdict, bool has_chosen_values) {
  ValueEvidence evidence;
  if (!verdict.wrong_errors || !has_wrong_elements(verdict.kind.value_or(Kind::error)))
    return evidence;
  evidence.wrong = verdict.wrong_errors->inputs;
  if (!verdict.evidence || !verdict.evidence->right_values) return evidence;
  const RightValues& right = *verdict.evidence->right_values;
  evidence.weight = blames_values(verdict.evidence->findings, right.input) ? Weight::founds
                    : has_chosen_values                                    ? Weight::extends
                                                                           : Weight::none;
  if (evidence.weight != Weight::none) evidence.right = right;
  return evidence;
}

bool ValueRange::contains(double value) const {
  return std::ranges::all_of(terms, [&](const Term& term) { return term.holds_at(value); });
}

bool ValueRange::is_reached_by(const Case& subject) const {
  // Near a range's end, a few results may be within their bounds by luck.
  constexpr std::int64_t kEnoughValues = 8;
  constexpr std::int64_t kMostRead = 16 * kChunkElements;
  const Signature& signature = subject.op->signature();
  const std::size_t index =
      std::ranges::find(signature.inputs, input, &Input::name) - signature.inputs.begin();
  if (index == signature.inputs.size() || !subject.inputs[index]) return false;
  const Operand& operand = subject.inputs[index].value();
  const DType dtype = operand.geometry.dtype();
  constexpr std::array kUnknown{Distribution::file, Distribution::own, Distribution::derived};
  if (!is_floating(dtype) || !signature.input_keys.empty() ||
      std::ranges::count(kUnknown, operand.source.distribution) > 0) {
    return false;
  }

  const FloatFormat format = float_format(dtype);
  const ValueSpan seen = magnitudes_of(wrong);
  const auto is_among_wrong = [&](float made) {
    const double value = format.round(made);
    return contains(value) && !(std::abs(value) < seen.low) && !(std::abs(value) > seen.high);
  };
  const std::int64_t size = std::min(operand.geometry.size(), kMostRead);
  const ValueMaker make = value_maker(subject, index, subject.seed);
  std::array<float, kChunkElements> values{};
  std::int64_t found = 0;
  for (std::int64_t first = 0; first < size && found < kEnoughValues; first += kChunkElements) {
    const std::span chunk = std::span(values).first(std::min(kChunkElements, size - first));
    make(first, chunk);
    found += std::ranges::count_if(chunk, is_among_wrong);
  }
  return found >= kEnoughValues;
}

std::vector<RangeCluster> cluster_by_values(std::span<const ValueEvidence* const> failures,
                                            const Vocabulary& vocabulary) {
  std::vector<OverlappingFailures> sets = overlapping(failures);
  // An open range holds those further out, whose failures should go to them.
  std::ranges::stable_sort(sets, std::greater(), [](const OverlappingFailures& each) {
    return magnitudes_of(each.spans()).low;
  });
  std::vector<RangeCluster> clusters;
  std::vector<bool> is_taken(failures.size());
  for (OverlappingFailures& set : sets) {
    ValueRange range{set.right.input, RangeFitter(vocabulary, set.right, set.spans()).terms(),
                     set.spans()};
    if (range.terms.empty()) continue;
    for (const std::vector<double>* values : {&set.right.nearest, &set.right.outermost}) {
      std::ranges::copy_if(*values, std::back_inserter(range.right),
                           [&](double value) { return !range.contains(value); });
    }
    for (const std::size_t member : set.members) is_taken[member] = true;
    clusters.push_back({std::move(range), std::move(set.members)});
  }
  for (RangeCluster& cluster : clusters) {
    const ValueRange& range = cluster.range;
    for (std::size_t i = 0; i < failures.size(); ++i) {
      if (is_taken[i] || !holds_throughout(range.terms, spans_of(failures[i]->wrong, range.input)))
        continue;
      is_taken[i] = true;
      cluster.members.push_back(i);
    }
  }
  return clusters;
}

}  // namespace opsweep
