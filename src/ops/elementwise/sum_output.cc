// Judges the gradient of an operand that is broadcast: each element is a sum of terms, and each
// term is accepted by the rule for one element. "Broadcast sums" in docs/reference/judging.md
// derives the bound.

#include <algorithm>
#include <cmath>

#include "ops/elementwise/long_sums.h"
#include "ops/elementwise/output_rule.h"
#include "ops/elementwise/screen.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION {
namespace {

using std::abs;

// What is known of one element's terms so far.
struct Sum {
  Real truth = 0;
  // The least and the greatest sum of accepted finite terms, and the sum of their magnitudes.
  Real low = 0;
  Real high = 0;
  Real magnitude = 0;
  Real largest_term = 0;
  // The largest power of two that divides every term, or zero if a term is not certain.
  Real quantum = HUGE_VAL;
  // What every term may be, and what some term may be.
  bool all_finite = true;
  bool none_forces_minus = true;
  bool none_forces_plus = true;
  bool nan = false;
  bool plus_infinity = false;
  bool minus_infinity = false;
  bool anything = false;
  bool may_leave_range = false;
  bool has_ordinary_term = false;
  bool has_excused_term = false;

  void add_finite(Real term, Real least, Real greatest) {
    truth += term;
    low += least;
    high += greatest;
    magnitude += std::max(-least, greatest);
    largest_term = std::fmax(largest_term, abs(term));
    const auto held = static_cast<double>(least);
    if (least != greatest || least != held) quantum = 0;
    if (quantum > 0 && least != 0) quantum = std::min<Real>(quantum, lowest_bit(held));
  }

  // Whether the format holds every partial sum, in any order.
  [[nodiscard]] bool is_exact_in(const Format& format) const {
    return format.ulp((magnitude + abs(low)) / 2) <= quantum;
  }

  void add_non_finite(const Accepted& term) {
    nan |= term.nan;
    plus_infinity |= term.plus_infinity;
    minus_infinity |= term.minus_infinity;
    // One term that cannot be judged alone need not take a whole sum with it.
    (std::isfinite(term.expected) ? has_excused_term : anything) |= term.anything;
    if (!term.intervals.empty()) return;
    truth += term.expected;
    all_finite = false;
    none_forces_minus &= term.plus_infinity;
    none_forces_plus &= term.minus_infinity;
  }
};

// The least and the greatest finite value of a term. One that is excused has a step that leaves the
// range, and so may be lost, or rounded up to twice its value; this allows two such steps.
Accepted::Interval span_of(const Accepted& term) {
  const Real more = term.anything ? 3 * term.reach() : 0;
  return {std::ranges::min(term.intervals, {}, &Accepted::Interval::low).low - more,
          std::ranges::max(term.intervals, {}, &Accepted::Interval::high).high + more};
}

class SumOutput final : public OutputRule {
 public:
  SumOutput(const CallContext& of_call, std::size_t index)
      : OutputRule(of_call, index),
        rule_(context.contract, context.call, output, context.criteria, ElementRule::Use::summed),
        broadcast_(tensor.shape(), context.chunk.geometry().shape()),
        term_count_(tensor.size() == 0 ? 0 : context.chunk.geometry().size() / tensor.size()),
        sums_(tensor.size()),
        term_share_(rule_.tolerance().at(1, 0)) {
    const bool is_strict = context.criteria.profile == Profile::strict;
    stored_ = is_strict ? value_format(tensor.dtype()) : rule_.working_format();
    stored_ulps_ = is_strict && is_packed ? kStrictPackedUlps : 1;
    const auto terms = static_cast<Real>(std::max<std::int64_t>(term_count_, 1));
    const auto share_of = [&](Real additions) {
      return std::expm1(additions * accumulator_.epsilon() / 2);
    };
    pairwise_share_ = share_of(std::ceil(std::log2(terms)));
    share_ = is_strict ? pairwise_share_ : share_of(terms - 1);
    // The reference's own additions are no longer negligible beside those of f64.
    if (kJudgesF64) share_ += (terms - 1) * kRealEpsilon / 2;
    if (!is_strict) stage_share_ = narrow_roundings() * stored_.epsilon() / 2 * (1 + share_);
    const bool sums_in_f32 = accumulator_.precision == float_format(DType::f32).precision;
    if (context.criteria.flushes(sums_in_f32 ? DType::f32 : DType::f64))
      flushed_ = terms * accumulator_.min_normal;
    if (is_packed || context.criteria.flushes(tensor.dtype()))
      flushed_ += terms * stored_.min_normal;
    if (!is_strict && sums_in_f32 && term_count_ >= LongSums::kFewestTerms) {
      long_sums_.emplace(tensor.shape(), context.chunk.geometry().shape());
    }
  }

  void take_chunk(std::int64_t first, std::int64_t count) override {
    const ChunkReference& chunk = context.chunk;
    bound_chunk(chunk, output, rule_.tolerance(), count, expected_);
    if (long_sums_) long_sums_->add_chunk(first, count, expected_.truth);
    broadcast_.for_each(first, count, [&](std::int64_t i, std::int64_t own) {
      const Point point = chunk.point(i);
      const Real grad = chunk.grad()[i];
      const Real term = expected_.truth[i];
      if (std::isfinite(expected_.bound[i]) &&
          rule_.has_no_allowance(grad, point, chunk.factors(output)[i])) {
        const Real bound = rule_.is_exact() ? 0 : expected_.bound[i];
        sums_[own].has_ordinary_term |= term != 0;
        return add_finite(own, grad, term, {term - bound, term + bound});
      }
      rule_.accept(grad, point, term_);
      Sum& sum = sums_[own];
      sum.add_non_finite(term_);
      if (!term_.intervals.empty()) add_finite(own, grad, term_.expected, span_of(term_));
      if (sum.may_leave_range && sum.has_ordinary_term) return;
      const bool is_ordinary = rule_.classify(grad, point, NAN) == Kind::value;
      sum.may_leave_range |= !is_ordinary;
      sum.has_ordinary_term |= is_ordinary && term != 0;
    });
  }

  void finish() override {
    if (long_sums_) long_sums_->finish(context.contract, context.call, output);
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      read_results(first, count);
      for (std::int64_t i = 0; i < count; ++i)
        books.moments().add(got[i], static_cast<double>(sums_[first + i].truth));
      for (std::int64_t i = 0; i < count;) {
        if (is_packed) {
          i = judge_block(i);
        } else {
          judge_element(i++);
        }
      }
    });
  }

 private:
  void add_finite(std::int64_t own, Real grad, Real term, Accepted::Interval span) {
    sums_[own].add_finite(term, span.low, span.high);
    if (!long_sums_) return;
    long_sums_->add(own, grad, term, std::fmax(span.high - term, term - span.low),
                    term_share_ * abs(term));
  }

  // A short sum is a formula like any other, and may round at each step. A longer one may be taken
  // one axis at a time, with each stage stored. The last rounding is counted apart. A selected
  // term has no bound of its own to cover its conversion to the working format.
  [[nodiscard]] Real narrow_roundings() const {
    const Format grad = value_format(context.call.inputs[0].value().dtype());
    const bool converts = rule_.is_exact() && grad.precision > stored_.precision;
    const std::int64_t stages =
        term_count_ <= kLongFormula ? term_count_ - 1 : broadcast_.repeated_axes();
    return static_cast<Real>(std::max<std::int64_t>(stages - 1, 0) + (converts ? 1 : 0));
  }

  // The least and the greatest sum of the terms that a kernel may have, before it rounds that sum.
  [[nodiscard]] Accepted::Interval span_of_terms(std::int64_t own) const {
    const Sum& sum = sums_[own];
    if (!long_sums_ || !std::isfinite(sum.truth)) return {sum.low, sum.high};
    const Real error = long_sums_->error_of_terms(own);
    return {std::max(sum.low, sum.truth - error), std::min(sum.high, sum.truth + error)};
  }

  [[nodiscard]] Real summation_error(std::int64_t own, Accepted::Interval span) const {
    const Sum& sum = sums_[own];
    Real additions = sum.is_exact_in(accumulator_) ? 0 : share_ * sum.magnitude;
    Real staged = sum.is_exact_in(stored_) ? 0 : sum.magnitude;
    if (long_sums_ && std::isfinite(sum.truth)) {
      // The statistics are those of the true terms, and a kernel's may differ from them.
      const Real width = span.high - span.low;
      additions = std::min(additions, long_sums_->error_of_additions(own) + share_ * width +
                                          pairwise_share_ * sum.magnitude);
      staged = std::min(staged, long_sums_->error_of_stage(own) + width);
    }
    return additions + stage_share_ * staged + flushed_;
  }

  // Any share of a tie changes the terms, so only the worst case holds.
  [[nodiscard]] Real rounding_of(std::int64_t i) const override {
    return (share_ + stage_share_) * sums_[chunk_start + i].magnitude + flushed_ +
           stored_.ulp(got[i]);
  }

  void accept(std::int64_t i, Accepted& accepted) const override {
    const Sum& sum = sums_[chunk_start + i];
    accepted.clear();
    accepted.expected = sum.truth;
    accepted.anything = sum.anything || (sum.has_excused_term && !std::isfinite(got[i]));
    const Accepted::Interval span = span_of_terms(chunk_start + i);
    const Real slack = summation_error(chunk_start + i, span);
    const bool is_exact = sum.magnitude == 0 || (slack == 0 && span.low == span.high &&
                                                 stored_.round(span.low) == span.low);
    const Real rounding =
        is_exact ? 0 : stored_ulps_ * stored_.ulp(std::max(-span.low, span.high) + slack);
    const Real low = span.low - slack - rounding;
    const Real high = span.high + slack + rounding;
    accepted.bound = std::max(high - sum.truth, sum.truth - low);
    if (sum.all_finite) accepted.intervals.push_back({low, high});

    // Partial sums overflow if those of one sign do: in the accumulator, or in a stage that is
    // stored.
    const bool is_staged = context.criteria.profile == Profile::standard && narrow_roundings() > 0;
    const Real limit = (is_staged ? stored_ : accumulator_).max_finite;
    const bool rises = sum.plus_infinity || stored_.round(high) > stored_.max_finite ||
                       (sum.magnitude + high) / 2 > limit;
    const bool falls = sum.minus_infinity || stored_.round(low) < -stored_.max_finite ||
                       (sum.magnitude - low) / 2 > limit;
    accepted.plus_infinity = rises && sum.none_forces_minus;
    accepted.minus_infinity = falls && sum.none_forces_plus;
    accepted.nan = sum.nan || (rises && falls);
    // Neither half the sum nor the loss of any one term would show.
    const Real hidden =
        context.checks_shares() ? std::min(accepted.bound, rounding_of(i)) : accepted.bound;
    accepted.is_vague = sum.all_finite && sum.largest_term > 0 &&
                        hidden >= std::max(abs(sum.truth) / 2, sum.largest_term);
  }

  [[nodiscard]] Kind classify(std::int64_t i) const override {
    const Sum& sum = sums_[chunk_start + i];
    if (!sum.all_finite || sum.nan) return Kind::special;
    // One term that leaves the range can make a sum infinite, but it takes all to make it zero.
    const Real limit = stored_.max_finite / 4;
    const bool is_extreme =
        std::isfinite(got[i])
            ? std::max(sum.largest_term, abs(sum.truth)) > limit ||
                  (sum.may_leave_range && !sum.has_ordinary_term && !std::isnormal(got[i]))
            : sum.magnitude > limit || sum.may_leave_range;
    return is_extreme ? Kind::range : Kind::value;
  }

  [[nodiscard]] NamedValues named_inputs(std::int64_t /*i*/) const override {
    return {{"terms", static_cast<double>(term_count_)}};
  }

  ElementRule rule_;
  Broadcast broadcast_;
  std::int64_t term_count_;
  std::vector<Sum> sums_;
  // Set under the standard profile, if there are enough terms, and they are summed in f32.
  std::optional<LongSums> long_sums_;
  // The most that a term's bound is of that term, where nothing cancels.
  Real term_share_;
  Format accumulator_ = arithmetic_format(rule_.working_format());
  // The format to which a sum is rounded, and the ULPs allowed for that.
  Format stored_{};
  Real stored_ulps_ = 0;
  // The worst errors, as shares of the terms' magnitudes: of the additions, of additions in pairs,
  // and of the stages that are stored.
  Real share_ = 0;
  Real pairwise_share_ = 0;
  Real stage_share_ = 0;
  Real flushed_ = 0;
  Accepted term_;
  Expectation expected_{};
};

}  // namespace

std::unique_ptr<OutputRule> rule_for_sums(const CallContext& context, std::size_t output) {
  return std::make_unique<SumOutput>(context, output);
}

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
