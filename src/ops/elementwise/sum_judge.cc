// Judges the gradient of an operand that is broadcast: each element is a sum of terms, and each
// term is accepted by the rule for one element. "Broadcast sums" in docs/judging.md derives the
// bound.

#include <algorithm>
#include <cmath>

#include "ops/elementwise/output_judge.h"
#include "ops/elementwise/screen.h"

namespace opsweep::elementwise {
namespace {

using std::abs;

// What is known of one element's terms so far.
struct Sum {
  double truth = 0;
  // The least and the greatest sum of accepted finite terms, and the sum of their magnitudes.
  double low = 0;
  double high = 0;
  double magnitude = 0;
  double largest_term = 0;
  // What every term may be, and what some term may be.
  bool all_finite = true;
  bool none_forces_minus = true;
  bool none_forces_plus = true;
  bool nan = false;
  bool plus_infinity = false;
  bool minus_infinity = false;
  bool anything = false;
  bool may_leave_range = false;

  void add_finite(double term, double least, double greatest) {
    truth += term;
    low += least;
    high += greatest;
    magnitude += std::max(-least, greatest);
    largest_term = std::fmax(largest_term, abs(term));
  }

  void add(const Accepted& term) {
    nan |= term.nan;
    plus_infinity |= term.plus_infinity;
    minus_infinity |= term.minus_infinity;
    anything |= term.anything;
    if (term.intervals.empty()) {
      truth += term.expected;
      all_finite = false;
      none_forces_minus &= term.plus_infinity;
      none_forces_plus &= term.minus_infinity;
      return;
    }
    add_finite(term.expected, std::ranges::min(term.intervals, {}, &Accepted::Interval::low).low,
               std::ranges::max(term.intervals, {}, &Accepted::Interval::high).high);
  }
};

class SumJudge final : public OutputJudge {
 public:
  SumJudge(const Trial& of_call, std::size_t index)
      : OutputJudge(of_call, index),
        rule_(trial.contract, trial.call, output, trial.criteria, ElementRule::Use::summed),
        broadcast_(tensor.shape(), trial.chunk.geometry().shape()),
        term_count_(tensor.size() == 0 ? 0 : trial.chunk.geometry().size() / tensor.size()),
        sums_(tensor.size()) {
    const bool is_strict = trial.criteria.profile == Profile::strict;
    stored_ = is_strict ? value_format(tensor.dtype()) : rule_.working_format();
    stored_ulps_ = is_strict && is_packed ? kStrictPackedUlps : 1;
    const auto terms = static_cast<double>(std::max<std::int64_t>(term_count_, 1));
    const double additions = is_strict ? std::ceil(std::log2(terms)) : terms - 1;
    share_ = std::expm1(additions * float_format(DType::f32).epsilon() / 2);
    if (!is_strict) share_ += narrow_roundings() * stored_.epsilon() / 2 * (1 + share_);
    if (trial.criteria.flushes(DType::f32)) flushed_ = terms * float_format(DType::f32).min_normal;
    if (is_packed || trial.criteria.flushes(tensor.dtype())) flushed_ += terms * stored_.min_normal;
  }

  void take_chunk(std::int64_t first, std::int64_t count) override {
    const ChunkReference& chunk = trial.chunk;
    expect(chunk, output, rule_.tolerance(), count, expected_);
    broadcast_.for_each(first, count, [&](std::int64_t i, std::int64_t own) {
      const Point point = chunk.point(i);
      const double term = expected_.truth[i];
      if (std::isfinite(expected_.bound[i]) &&
          rule_.has_no_allowance(chunk.grad()[i], point, chunk.factors(output)[i])) {
        const double bound = rule_.is_exact() ? 0 : expected_.bound[i];
        sums_[own].add_finite(term, term - bound, term + bound);
      } else {
        rule_.accept(chunk.grad()[i], point, term_);
        sums_[own].add(term_);
        if (!sums_[own].may_leave_range) {
          sums_[own].may_leave_range = rule_.classify(chunk.grad()[i], point, NAN) != Kind::value;
        }
      }
    });
  }

  void finish() override {
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      read_results(first, count);
      for (std::int64_t i = 0; i < count; ++i) moments.add(got[i], sums_[first + i].truth);
      for (std::int64_t i = 0; i < count;) {
        if (is_packed) {
          i = judge_block(i);
        } else {
          judge_element(i++);
        }
      }
    });
    trial.result.add_correlation(moments);
  }

 private:
  // A short sum is a formula like any other, and may round at each step. A longer one may be taken
  // one axis at a time, with each stage stored. The last rounding is counted apart. A selected
  // term has no bound of its own to cover its conversion to the working format.
  [[nodiscard]] double narrow_roundings() const {
    const FloatFormat grad = value_format(trial.call.inputs[0].value().dtype());
    const bool converts = rule_.is_exact() && grad.precision > stored_.precision;
    const std::int64_t stages =
        term_count_ <= kLongFormula ? term_count_ - 1 : broadcast_.repeated_axes();
    return static_cast<double>(std::max<std::int64_t>(stages - 1, 0) + (converts ? 1 : 0));
  }

  void accept(std::int64_t i, Accepted& accepted) const override {
    const Sum& sum = sums_[chunk_start + i];
    accepted.clear();
    accepted.expected = sum.truth;
    accepted.anything = sum.anything;
    const double slack = share_ * sum.magnitude + flushed_;
    const double rounding =
        sum.magnitude == 0 ? 0 : stored_ulps_ * stored_.ulp(std::max(-sum.low, sum.high) + slack);
    const double low = sum.low - slack - rounding;
    const double high = sum.high + slack + rounding;
    accepted.bound = std::max(high - sum.truth, sum.truth - low);
    if (sum.all_finite) accepted.intervals.push_back({low, high});

    // Partial sums overflow if those of one sign do: in f32, or in a stage that is stored.
    const bool is_staged = trial.criteria.profile == Profile::standard && narrow_roundings() > 0;
    const double limit = (is_staged ? stored_ : float_format(DType::f32)).max_finite;
    const bool rises = sum.plus_infinity || stored_.round(high) > stored_.max_finite ||
                       (sum.magnitude + high) / 2 > limit;
    const bool falls = sum.minus_infinity || stored_.round(low) < -stored_.max_finite ||
                       (sum.magnitude - low) / 2 > limit;
    accepted.plus_infinity = rises && sum.none_forces_minus;
    accepted.minus_infinity = falls && sum.none_forces_plus;
    accepted.nan = sum.nan || (rises && falls);
    // Neither a result of zero nor the loss of any one term would show.
    accepted.is_vague = sum.all_finite && sum.largest_term > 0 &&
                        accepted.bound >= std::max(abs(sum.truth), sum.largest_term);
  }

  [[nodiscard]] Kind classify(std::int64_t i) const override {
    const Sum& sum = sums_[chunk_start + i];
    if (!sum.all_finite || sum.nan) return Kind::special;
    const bool is_extreme =
        sum.magnitude > stored_.max_finite / 4 || (sum.may_leave_range && !std::isnormal(got[i]));
    return is_extreme ? Kind::range : Kind::value;
  }

  [[nodiscard]] NamedValues named_inputs(std::int64_t /*i*/) const override {
    return {{"terms", static_cast<double>(term_count_)}};
  }

  ElementRule rule_;
  Broadcast broadcast_;
  std::int64_t term_count_;
  std::vector<Sum> sums_;
  // The format to which a sum is rounded, and the ULPs allowed for that.
  FloatFormat stored_{};
  double stored_ulps_ = 0;
  // The errors of summation: as a share of the terms' magnitudes, and from flushing.
  double share_ = 0;
  double flushed_ = 0;
  Accepted term_;
  Expectation expected_{};
};

}  // namespace

std::unique_ptr<OutputJudge> judge_of_sums(const Trial& trial, std::size_t output) {
  return std::make_unique<SumJudge>(trial, output);
}

}  // namespace opsweep::elementwise
