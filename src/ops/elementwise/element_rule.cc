#include "ops/elementwise/element_rule.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensor/exact_values.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION {
namespace {

using std::abs;

// Transcendental functions are good to a few ULPs in f32 and f64, and to far less than one in 16
// bits.
constexpr int kSinglePrecisionFactor = 4;
// A stable formula rounds about four times in f32, or for f64 in that.
constexpr int kStrictTermUlps = 4;
// An intermediate that is flushed to zero may then be multiplied by a small constant, as e^-x^2 is
// in the slope of erf.
constexpr int kFactorAfterFlush = 4;

Format coarser(const Format& a, const Format& b) {
  return FloatFormat{std::min(a.precision, b.precision), std::max(a.min_normal, b.min_normal),
                     std::min(a.max_finite, b.max_finite)};
}

// A point just to one side of a kink. The offset is far below a stored ULP, and far above the
// reference's rounding error in the kink's position.
constexpr auto kLeastOffset = static_cast<Real>(kJudgesF64 ? 0x1p-1200L : 0x1p-200L);
Real beside(Real kink, Real side) {
  return kink + side * std::max(abs(kink) * for_f32_or_f64(0x1p-45, 0x1p-59), kLeastOffset);
}

bool is_not_finite(Real value) { return !std::isfinite(value); }

}  // namespace

Format value_format(DType dtype) {
  return float_format(is_block_float(dtype) ? DType::bf16 : dtype);
}

Format coarsest_format(const Operands& tensors) {
  Format format = float_format(kWidest);
  for (const auto& tensor : tensors) {
    if (tensor && is_floating(tensor->dtype())) {
      format = coarser(format, value_format(tensor->dtype()));
    }
  }
  return format;
}

Format arithmetic_format(const Format& format) {
  const Format f32 = float_format(DType::f32);
  return format.precision > f32.precision ? format : f32;
}

Real Tolerance::at(Real truth, Real terms) const {
  return std::max(result_ulps * result_format.ulp(truth),
                  term_ulps * term_format.ulp(std::max(abs(truth), terms)));
}

void Accepted::clear() {
  intervals.clear();
  nan = plus_infinity = minus_infinity = anything = is_vague = false;
}

bool Accepted::contains(Real got, Real slack) const {
  if (anything) return true;
  if (std::isnan(got)) return nan;
  if (std::isinf(got)) return got > 0 ? plus_infinity : minus_infinity;
  return std::ranges::any_of(intervals, [&](Interval span) {
    return span.low - slack <= got && got <= span.high + slack;
  });
}

Real Accepted::reach() const {
  Real largest = 0;
  for (const auto [low, high] : intervals) largest = std::max({largest, abs(low), abs(high)});
  return largest;
}

ElementRule::ElementRule(const Contract& contract, const Call& call, std::size_t output,
                         const Criteria& criteria, Use use)
    : contract_(contract),
      output_(output),
      profile_(criteria.profile),
      is_standard_(profile_ == Profile::standard),
      is_gradient_(contract.is_gradient()),
      exact_(contract.budgets[output] == kExact),
      tensor_operands_(contract.tensor_operands(call)) {
  const DType own = call.outputs[output].value().dtype();
  const DType dtype = use == Use::stored || own == DType::f64 ? own : DType::f32;
  const bool packed = is_block_float(dtype);
  flushes_output_ = packed || criteria.flushes(dtype);
  // A selected value is packed into a block float directly, without rounding to bf16 first.
  stored_ = value_format(exact_ && packed ? DType::f32 : dtype);
  working_ = !is_standard_ ? stored_
                           : coarser(use == Use::stored ? stored_ : value_format(own),
                                     coarsest_format(call.inputs));
  arithmetic_ = arithmetic_format(working_);

  const DType lead = call.inputs[contract.signature.lead()].value().dtype();
  is_widened_ = element_bits(own) >= 32 && element_bits(lead) < element_bits(own);
  underflow_ = working_.min_normal * (criteria.flushes(own) ? kFactorAfterFlush : 1);

  const auto budget_in = [&](const Format& format) -> Real {
    return (format.precision > 16 ? kSinglePrecisionFactor : 1) * contract.budgets[output];
  };
  if (exact_) {
    tolerance_ = {packed ? 0 : 0.5, stored_, 0, stored_};
  } else if (!is_standard_) {
    tolerance_ = {packed ? kStrictPackedUlps : 1, stored_, kStrictTermUlps, arithmetic_};
  } else if (contract.has_f32_terms) {
    tolerance_ = {budget_in(working_), working_, budget_in(arithmetic_), arithmetic_};
  } else {
    tolerance_ = {0, stored_, budget_in(working_), working_};
  }

  add_other_constants(call);
  has_infinite_scalar_ = std::ranges::any_of(call.signature->inputs, [&](const Input& input) {
    return std::isinf(number_or(call.attributes, input.name, 0));
  });
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const std::optional<Tensor>& input = call.inputs[i];
    if (!input || !is_floating(input->dtype())) continue;
    const std::size_t slot = i + 1 - contract.first_operand();
    min_normal_[slot] = float_format(input->dtype()).min_normal;
    flushes_[slot] = criteria.flushes(input->dtype());
  }
}

void ElementRule::add_other_constants(const Call& call) {
  const Point usual = contract_.constants(call);
  Point typed = usual;
  for (std::size_t k = 0; k < contract_.operand_count(); ++k) {
    const std::string& name = call.signature->inputs[contract_.first_operand() + k].name;
    if (call.attributes.contains(name)) typed[k] = number(call.attributes, name);
  }
  const auto add = [&](const Point& point) {
    const auto is_same = [&](const Point& other) { return bits_of(point) == bits_of(other); };
    if (!is_same(usual) && std::ranges::none_of(other_constants_, is_same)) {
      other_constants_.push_back(point);
    }
  };
  const auto rounded_to = [&](const Format& format) {
    Point point = typed;
    for (Real& value : point) {
      if (abs(value) >= format.min_normal && abs(value) <= format.max_finite) {
        value = format.round(value);
      }
    }
    return point;
  };
  add(typed);
  add(rounded_to(arithmetic_));
  if (!is_standard_) return;
  add(rounded_to(working_));
  if (contract_.constant_factor.size() == 0) return;

  // A tensor of one element is as good as a scalar.
  for (const std::size_t k : tensor_operands_) {
    const Tensor& tensor = call.inputs[contract_.first_operand() + k].value();
    if (tensor.size() != 1) continue;
    Stored only = 0;
    read_values(tensor, 0, std::span(&only, 1));
    typed[k] = only;
  }
  const auto factor_at = [&](const Point& point) {
    ReferenceValues factor;
    contract_.constant_factor(point, factor);
    return factor[0].value;
  };
  for (const Format& format : {arithmetic_, working_}) {
    const Real scaling = format.round(factor_at(rounded_to(format))) / factor_at(typed);
    if (std::isnormal(scaling)) scalings_.push_back(scaling);
  }
}

// Special functions in f32 are exempt: their approximations are off by a few ULPs in one direction
// over wide ranges. So are f32 results of narrow inputs, whose steps are exact but for a rounded
// constant such as 1/6, which errs the same way in every element.
bool ElementRule::forbids_bias() const {
  return !exact_ && !is_widened_ &&
         !(is_standard_ && contract_.has_f32_terms && working_.precision > 16);
}

ReferenceValue ElementRule::truth_at(const Point& point) const {
  ReferenceValues truths;
  contract_.evaluate(point, truths);
  return truths[output_];
}

template <class Predicate>
bool ElementRule::any_operand(const Point& point, const Predicate& is_met) const {
  return std::ranges::any_of(tensor_operands_, [&](std::size_t k) { return is_met(point[k]); });
}

// Whether the working format represents `value` exactly.
bool ElementRule::holds(Real value) const {
  return std::isnan(value) || working_.round(value) == value;
}

bool ElementRule::is_exact_at(const ReferenceValue& truth) const {
  return truth.form == ReferenceValue::Form::exact && holds(truth.value);
}

// Whether the sign of an infinite result is determined. It is not if the pole comes from a
// difference, since 1 - x and x - 1 are both +0. Nor is it for an operand of -0, whose sign a
// formula may drop. A pole at a nonzero end of the domain has only one side, and so one sign.
bool ElementRule::has_sure_sign(const Point& point, const ReferenceValue& truth) const {
  if (std::isnan(truth.value) || truth.form == ReferenceValue::Form::pole) return false;
  const bool is_at_end = point[0] == contract_.domain.low || point[0] == contract_.domain.high;
  return truth.form == ReferenceValue::Form::singular || (is_at_end && std::isnormal(point[0])) ||
         (any_operand(point, [](Real v) { return v == 0; }) &&
          !any_operand(point, [](Real v) { return v == 0 && std::signbit(v); }));
}

// Whether a textbook formula may meet 0 / 0 or Inf * 0 here.
bool ElementRule::is_pole(const Point& point, const ReferenceValue& truth) const {
  if (truth.form == ReferenceValue::Form::singular || truth.form == ReferenceValue::Form::pole)
    return true;
  if (!is_gradient_ || std::isfinite(truth.value)) return false;
  return !any_operand(point, is_not_finite) ||
         (std::isinf(truth.value) && any_operand(point, [](Real v) { return v == 0; }));
}

bool ElementRule::is_subnormal(std::size_t slot, Real value) const {
  return value != 0 && abs(value) < min_normal_[slot];
}

void ElementRule::add_interval(Real low, Real high, Accepted& accepted) const {
  accepted.intervals.push_back({low, high});
  if (flushes_output_ && low < stored_.min_normal && high > -stored_.min_normal) {
    accepted.intervals.push_back({0, 0});
  }
  if (exact_) return;
  accepted.plus_infinity |= working_.round(high) > working_.max_finite;
  accepted.minus_infinity |= working_.round(low) < -working_.max_finite;
}

void ElementRule::add_product(Real grad, Real factor, Real terms, Accepted& accepted) const {
  if (factor == 0 && !std::isfinite(grad)) {
    // A zero slope gives zero for any grad. Multiplying gives NaN instead, which is accepted too,
    // unless the operator is a selection and so has no multiply.
    add_interval(0, 0, accepted);
    accepted.nan |= !exact_;
    return;
  }
  const Real truth = exact_ ? stored_.round(grad * factor) : grad * factor;
  if (std::isnan(truth)) {
    accepted.nan = true;
  } else if (std::isinf(truth)) {
    (truth > 0 ? accepted.plus_infinity : accepted.minus_infinity) = true;
    // Where terms cancel to within their error, a slope may come out with either sign, or as zero.
    if (terms > 2 * abs(factor) && abs(factor) <= tolerance_.at(factor, terms)) {
      accepted.nan = accepted.plus_infinity = accepted.minus_infinity = true;
    }
  } else {
    const Real bound = exact_ ? 0 : tolerance_.at(truth, abs(grad) * terms);
    add_interval(truth - bound, truth + bound, accepted);
  }
}

void ElementRule::add_answers(Real grad, const Point& point, const ReferenceValue& truth,
                              Accepted& accepted) const {
  if (is_exact_at(truth)) {
    add_interval(truth.value, truth.value, accepted);
  } else {
    add_product(grad, truth.value, terms_of(truth, profile_), accepted);
  }
  if (is_gradient_ && (contract_.operand_count() == 1 || contract_.kinks.size() > 0) &&
      any_operand(point, [](Real v) { return std::isnan(v); })) {
    accepted.nan = true;
    add_straight_branches(grad, point, accepted);
  }
  if (is_standard_) add_allowances(grad, point, truth, accepted);
}

// For a NaN operand. Comparisons with NaN may pick any branch, so each constant branch's slope is
// accepted. The branches are found by evaluating at zero, and at and beside each kink.
void ElementRule::add_straight_branches(Real grad, Point point, Accepted& accepted) const {
  for (const std::size_t k : tensor_operands_) point[k] = std::isnan(point[k]) ? 0 : point[k];
  const auto add_branch = [&](Real place) {
    Point there = point;
    there[0] = place;
    const ReferenceValue branch = truth_at(there);
    if (exact_ || branch.form == ReferenceValue::Form::straight) {
      add_product(grad, branch.value, abs(branch.value), accepted);
    }
  };
  add_branch(point[0]);
  // Every comparison may fail, so that nothing is selected.
  if (exact_ && contract_.kinks.size() > 0) add_product(grad, 0, 0, accepted);
  // If a kernel negates them, as in !(x < min) && !(x > max), they all succeed instead.
  if (exact_ && contract_.kinks.size() > 0 && may_select(point)) add_product(grad, 1, 0, accepted);
  contract_.for_each_kink(point, [&](Real kink) {
    for (const Real side : {-1, 0, 1}) add_branch(beside(kink, side));
  });
}

// Whether this output gets `grad` for some order of several operands.
bool ElementRule::may_select(Point point) const {
  const std::span operands = std::span(point).first(contract_.operand_count());
  if (operands.size() == 1) return false;
  std::iota(operands.begin(), operands.end(), 1);
  while (truth_at(point).value != 1) {
    if (!std::ranges::next_permutation(operands).found) return false;
  }
  return true;
}

ElementRule::Side ElementRule::side_of(const Point& point, Real kink) const {
  const Real x = point[0];
  const bool is_in_arithmetic = contract_.has_f32_terms && !is_gradient_;
  if (abs(x - kink) > (is_in_arithmetic ? arithmetic_ : working_).ulp(kink)) return Side::own;
  if (!holds(x)) return Side::either;
  // With no arithmetic before the comparison, the only possible error is that the kink rounds to x.
  if (exact_ || kink == 0) return working_.round(kink) == x ? Side::tie : Side::own;
  const auto is_held = [&](Real value) { return holds(value); };
  return x == kink && std::ranges::all_of(point, is_held) ? Side::tie : Side::either;
}

// Whether the function jumps at the kink by more than rounding in the kernel's arithmetic. That is
// far more than its slope could add between the two sample points.
bool ElementRule::jumps_at(Point point, Real kink) const {
  if (contract_.function.size() == 0) return false;
  const auto value_on = [&](Real side) {
    point[0] = beside(kink, side);
    ReferenceValues values;
    contract_.function(point, values);
    return values[0].value;
  };
  const Real left = value_on(-1);
  const Real right = value_on(1);
  // In f64 the points are too few bits closer than a ULP. But only a slope adds more further out.
  if (kJudgesF64 && abs(value_on(-16) - value_on(16)) > 2 * abs(left - right)) return false;
  return abs(left - right) >
         arithmetic_.epsilon() / 2 *
             std::max({abs(left), abs(right), abs(kink), kLeastOffset * 0x1p40});
}

void ElementRule::add_kink(Real grad, Point point, Real kink, Accepted& accepted) const {
  const Side side = side_of(point, kink);
  if (side == Side::own) return;
  const bool jumps = jumps_at(point, kink);
  // If a forward function is continuous here, both sides give the same result.
  if (!is_gradient_ && !jumps) return;
  const Real own = truth_at(point).value;
  const auto truth_on = [&](Real direction) {
    point[0] = beside(kink, direction);
    return truth_at(point);
  };
  // Exactly at a jump, one side defines the function, so only its value or slope is right.
  if (jumps && side == Side::tie) {
    const ReferenceValue tied = truth_on(0);
    return add_product(grad, tied.value, tied.textbook_terms, accepted);
  }
  const ReferenceValue left = truth_on(-1);
  const ReferenceValue right = truth_on(1);
  const Real terms = std::max(left.textbook_terms, right.textbook_terms);
  add_product(grad, left.value, terms, accepted);
  add_product(grad, right.value, terms, accepted);
  if (jumps) return;
  // Where two kinks meet, the slope there may be that of neither side.
  const auto [low, high] = std::minmax(
      {grad * left.value, grad * right.value, grad * (std::isfinite(own) ? own : left.value)});
  if (std::isfinite(low + high)) add_interval(low, high, accepted);
  // At a kink, a kernel may multiply grad by a zero weight, which is NaN for an infinite grad.
  accepted.nan |= !std::isfinite(grad);
}

void ElementRule::add_allowances(Real grad, const Point& point, const ReferenceValue& truth,
                                 Accepted& accepted) const {
  if (truth.form != ReferenceValue::Form::exact) {
    contract_.for_each_kink(point, [&](Real kink) { add_kink(grad, point, kink, accepted); });
  }
  if (is_gradient_ && exact_ && contract_.ties_at_infinity(point)) {
    for (const Real slope : {0.0, 0.25, 0.5, 1.0}) add_product(grad, slope, 0, accepted);
    accepted.nan |= !std::isfinite(grad);
  }
  if (is_pole(point, truth)) {
    accepted.nan = true;
    if (!std::isfinite(truth.value) && !has_sure_sign(point, truth)) {
      accepted.plus_infinity = accepted.minus_infinity = true;
    }
  }
  if (exact_) return;
  if (!is_gradient_ && contract_.kinks.size() > 0) add_narrowed_answers(point, accepted);

  const auto is_infinite = [](Real v) { return std::isinf(v); };
  accepted.nan |= is_gradient_ &&
                  (is_infinite(grad) || has_infinite_scalar_ || any_operand(point, is_infinite));
  const Real result = grad * truth.value;
  if (!std::isfinite(result)) return;
  const bool may_be_copied =
      !is_gradient_ && underflow_ > working_.min_normal && is_subnormal(1, point[0]);
  if ((result != 0 || may_be_copied) && std::min(abs(result), abs(truth.value)) < underflow_) {
    add_underflow(grad, point, truth, accepted);
  }
  if (abs(truth.value) + tolerance_.at(truth.value, 0) > working_.max_finite) {
    add_product(grad, std::copysign(HUGE_VAL, truth.value), 0, accepted);
  }
  if (is_gradient_ && is_subnormal(1, point[0])) add_neighbours(grad, point, result, accepted);
}

// Rounding an operand to the working format may move it across any number of jumps, so the answer
// for the rounded operands is accepted too.
void ElementRule::add_narrowed_answers(Point point, Accepted& accepted) const {
  if (!any_operand(point, [&](Real v) { return !holds(v); })) return;
  for (const std::size_t k : tensor_operands_) point[k] = working_.round(point[k]);
  if (!any_operand(point, is_not_finite)) add_answers(1, point, truth_at(point), accepted);
}

// An intermediate that underflows is either lost, or rounded up to at most twice its value. This
// allows for two such intermediates. Flush-to-zero hardware may also treat a subnormal as zero in a
// comparison, and then copy it unchanged.
//
// Rounding up adds at most half a subnormal ULP, which later factors magnify. For a function of x
// alone, those factors are a constant up to 256, such as the 180 of rad2deg, or up to 16 times a
// square in x.
void ElementRule::add_underflow(Real grad, const Point& point, const ReferenceValue& truth,
                                Accepted& accepted) const {
  const Real result = grad * truth.value;
  const Real scale = std::max<Real>(1, abs(grad));
  if (underflow_ > working_.min_normal) {
    return add_interval(result - underflow_ * scale, result + underflow_ * scale, accepted);
  }
  const auto error = [&](Real share) {
    return std::min(underflow_ * scale,
                    share * abs(grad) * truth.textbook_terms + tolerance_.at(0, 0) * scale);
  };
  Real loss = error(1);
  // The loss is limited only in f16, the one type whose subnormals no hardware flushes by default.
  // The exponential rounds once, and its constant factor once more.
  if (contract_.has_exponential_slope &&
      working_.min_normal > float_format(DType::f32).min_normal) {
    loss = std::min(loss, 2 * working_.ulp(0) * scale);
  }
  Real gain = error(3);
  if (contract_.operand_count() == 1 && contract_.signature.attributes.empty()) {
    const Real steps = 128 + 8 * std::pow(1 + abs(point[0]), 2);
    gain = std::min(gain, steps * working_.ulp(0) * scale);
  }
  add_interval(result - (result > 0 ? loss : gain), result + (result > 0 ? gain : loss), accepted);
}

// A multiple of a subnormal operand is rounded to the same coarse spacing, as if the operand had
// moved by a ULP. So results up to those of its two neighbours are accepted.
void ElementRule::add_neighbours(Real grad, Point point, Real result, Accepted& accepted) const {
  const Real operand = point[0];
  for (const Real side : {-1, 1}) {
    point[0] = operand + side * working_.ulp(operand);
    if (point[0] * operand <= 0) continue;
    const Real moved = grad * truth_at(point).value;
    if (!std::isfinite(moved)) continue;
    const Real bound = tolerance_.at(moved, 0);
    add_interval(std::min(result, moved - bound), std::max(result, moved + bound), accepted);
  }
}

// Flush-to-zero hardware zeroes the subnormals that it computes with, but not those that it only
// copies. So the answer is accepted with any subset of them zeroed.
void ElementRule::add_flushed_answers(Real grad, const Point& point, Accepted& accepted) const {
  unsigned flushable = 0;
  for (std::size_t i = 0; i < flushes_.size(); ++i) {
    if (flushes_[i] && is_subnormal(i, i == 0 ? grad : point[i - 1])) flushable |= 1U << i;
  }
  for (unsigned subset = flushable; subset != 0; subset = (subset - 1) & flushable) {
    Point zeroed = point;
    for (std::size_t k = 0; k < kMaxOperands; ++k) {
      if ((subset & 2U << k) != 0) zeroed[k] *= 0;
    }
    const ReferenceValue truth = truth_at(zeroed);
    accepted.anything |= truth.form == ReferenceValue::Form::undefined && excuses_domain();
    add_answers((subset & 1U) != 0 ? grad * 0 : grad, zeroed, truth, accepted);
    const bool may_copy = !is_gradient_ && (exact_ || is_standard_) && contract_.kinks.size() > 0;
    if (!may_copy || truth.value != 0) continue;
    // A piecewise function compares them as zeros, and may then copy any of them unchanged.
    for (std::size_t k = 0; k < kMaxOperands; ++k) {
      if ((subset & 2U << k) != 0) add_interval(point[k], point[k], accepted);
    }
  }
}

bool ElementRule::is_excused(Real grad, const Point& point, const ReferenceValue& truth) const {
  if (truth.form == ReferenceValue::Form::undefined && excuses_domain()) return true;
  if (!is_standard_ || exact_ || contract_.operand_count() == 1) return false;
  for (std::size_t i = 0; i < min_normal_.size(); ++i) {
    if (is_subnormal(i, i == 0 ? grad : point[i - 1])) return true;
  }
  if (!contract_.excuses_overflow) return false;
  ReferenceValues forward;
  contract_.function(point, forward);
  return std::isfinite(forward[0].value) && abs(forward[0].value) > working_.max_finite;
}

bool ElementRule::has_no_allowance(Real grad, const Point& point, Real factor) const {
  // Within these limits nothing underflows or overflows, not even a product of three inputs.
  const auto is_extreme = [&](Real v) {
    const Real cube = abs(v * v * v);
    return v != 0 && !(cube > working_.min_normal && cube < working_.max_finite / 2);
  };
  return other_constants_.empty() && !is_extreme(grad) && !is_extreme(factor) &&
         !any_operand(point, is_extreme);
}

void ElementRule::accept(Real grad, const Point& point, Accepted& accepted) const {
  const ReferenceValue truth = truth_at(point);
  accepted.clear();
  accepted.expected = truth.value == 0 ? 0 : grad * truth.value;
  const Real terms = std::isfinite(grad) ? abs(grad) * terms_of(truth, profile_) : 0;
  accepted.bound =
      is_exact_at(truth) || (exact_ && stored_.round(accepted.expected) == accepted.expected)
          ? 0
          : tolerance_.at(accepted.expected, terms);
  accepted.anything = is_excused(grad, point, truth);
  add_answers(grad, point, truth, accepted);
  add_flushed_answers(grad, point, accepted);
  for (Point other : other_constants_) {
    for (const std::size_t k : tensor_operands_) other[k] = point[k];
    add_answers(grad, other, truth_at(other), accepted);
    add_flushed_answers(grad, other, accepted);
  }
}

Real ElementRule::nearest_truth(Real grad, const Point& point, Real usual, Real got) const {
  Real nearest = usual;
  const auto consider = [&](Real truth) {
    if (abs(got - truth) < abs(got - nearest)) nearest = truth;
  };
  for (Point other : other_constants_) {
    for (const std::size_t k : tensor_operands_) other[k] = point[k];
    consider(grad * truth_at(other).value);
  }
  for (const Real scaling : scalings_) consider(usual * scaling);
  return nearest;
}

bool ElementRule::agree(Real a, Real b, Real grad, const Accepted& accepted) const {
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  if (!std::isfinite(a) || !std::isfinite(b)) return false;
  const Real rounding = std::fmax(accepted.bound, tolerance_.at(std::max(abs(a), abs(b)), 0));
  return abs(a - b) <= 2 * rounding + working_.min_normal * std::max<Real>(1, abs(grad));
}

Kind ElementRule::classify(Real grad, const Point& point, Real got) const {
  const ReferenceValue truth = truth_at(point);
  bool is_special = truth.form > ReferenceValue::Form::exact || has_infinite_scalar_ ||
                    !std::isfinite(grad * truth.value) || any_operand(point, is_not_finite);
  contract_.for_each_kink(point, [&](Real kink) { is_special |= point[0] == kink; });
  if (is_special) return Kind::special;
  // The failure is `range` if a likely intermediate would leave the working range: a product or
  // quotient of the inputs up to its cube, an exponential of an operand, the factor or the result.
  const auto spread_of = [](Real v) { return v == 0 ? 1 : std::max(abs(v), 1 / abs(v)); };
  Real spread = spread_of(grad);
  for (const std::size_t k : tensor_operands_) spread *= spread_of(point[k]);
  const auto leaves_range = [&](Real v) { return std::exp(-abs(v)) < working_.min_normal; };
  const auto near_the_ends = [&](Real v) {
    return v != 0 && (abs(v) < 4 * working_.min_normal || abs(v) > working_.max_finite / 4);
  };
  const bool saturated = got == 0 || !std::isfinite(got);
  const bool exposed = saturated ? spread * spread * spread * working_.min_normal > 1 ||
                                       (!exact_ && any_operand(point, leaves_range))
                                 : spread * spread * working_.min_normal > 1 && !exact_;
  return exposed || near_the_ends(grad * truth.value) || near_the_ends(truth.value) ? Kind::range
                                                                                    : Kind::value;
}

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
