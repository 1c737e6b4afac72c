#include "ops/elementwise/element_rule.h"

#include <algorithm>
#include <cmath>

namespace opsweep::elementwise {
namespace {

using std::abs;

// Transcendental functions are good to a few ULPs in f32, and to far less than one in 16 bits.
constexpr int kSinglePrecisionFactor = 4;
// A stable formula rounds about four times in f32.
constexpr int kStrictTermUlps = 4;
// A bf16 ULP and the packing's rounding are half a bfp8 step each. Stopping just short of the ULP
// keeps their sum, discarded bits included, below a whole step.
constexpr double kStrictPackedUlps = 1 - 0x1p-14;

FloatFormat value_format(DType dtype) {
  return float_format(is_block_float(dtype) ? DType::bf16 : dtype);
}

FloatFormat coarser(const FloatFormat& a, const FloatFormat& b) {
  return {std::min(a.precision, b.precision), std::max(a.min_normal, b.min_normal),
          std::min(a.max_finite, b.max_finite)};
}

template <class Predicate>
bool any_input(double grad, const Point& point, const Predicate& holds) {
  return holds(grad) || std::ranges::any_of(point.operands, holds);
}

}  // namespace

FloatFormat coarsest_format(const Operands& tensors) {
  FloatFormat format = float_format(DType::f32);
  for (const auto& tensor : tensors) {
    if (tensor && is_floating(tensor->dtype())) {
      format = coarser(format, value_format(tensor->dtype()));
    }
  }
  return format;
}

double Tolerance::at(double truth, double terms) const {
  return std::max(result_ulps * result_format.ulp(truth),
                  term_ulps * term_format.ulp(std::max(abs(truth), terms)));
}

bool Accepted::contains(double got, double slack) const {
  if (anything) return true;
  if (std::isnan(got)) return nan;
  if (std::isinf(got)) return got > 0 ? plus_infinity : minus_infinity;
  return std::ranges::any_of(intervals, [&](Interval span) {
    return span.low - slack <= got && got <= span.high + slack;
  });
}

double Accepted::reach() const {
  double largest = 0;
  for (const auto [low, high] : intervals) largest = std::max({largest, abs(low), abs(high)});
  return largest;
}

ElementRule::ElementRule(const GradientContract& contract, const Call& call, std::size_t output,
                         const Criteria& criteria)
    : contract_(contract),
      output_(output),
      profile_(criteria.profile),
      exact_(contract.budgets[output] == kExact) {
  const auto is_flushed = [&](DType dtype) {
    return std::ranges::count(criteria.flushed, dtype) > 0;
  };
  const DType dtype = call.outputs[output].value().dtype();
  packed_ = is_block_float(dtype);
  flushes_output_ = packed_ || is_flushed(dtype);
  // A selected value goes into a block as it is.
  stored_ = exact_ && packed_ ? float_format(DType::f32) : value_format(dtype);
  working_ = profile_ == Profile::strict ? stored_ : coarser(stored_, coarsest_format(call.inputs));

  if (exact_) {
    tolerance_ = {packed_ ? 0 : 0.5, stored_, 0, stored_};
  } else if (profile_ == Profile::strict) {
    tolerance_ = {packed_ ? kStrictPackedUlps : 1, stored_, kStrictTermUlps,
                  float_format(DType::f32)};
  } else {
    const int factor = working_.precision > 16 ? kSinglePrecisionFactor : 1;
    tolerance_ = {0, stored_, static_cast<double>(factor * contract.budgets[output]), working_};
  }

  if (contract.kinks != nullptr) {
    kinks_ = contract.kinks(make_point(contract.signature, call.attributes));
  }
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const std::optional<Tensor>& input = call.inputs[i];
    if (!input || !is_floating(input->dtype())) continue;
    min_normal_[i] = float_format(input->dtype()).min_normal;
    flushes_[i] = is_flushed(input->dtype());
  }
}

Slope ElementRule::slope_at(const Point& point) const {
  Slopes slopes;
  contract_.slopes(point, slopes);
  return slopes[output_];
}

bool ElementRule::is_subnormal(std::size_t input, double value) const {
  return value != 0 && abs(value) < min_normal_[input];
}

void ElementRule::add_interval(double low, double high, Accepted& accepted) const {
  accepted.intervals.push_back({low, high});
  if (flushes_output_ && low < stored_.min_normal && high > -stored_.min_normal) {
    accepted.intervals.push_back({0, 0});
  }
  if (exact_) return;
  accepted.plus_infinity |= working_.round(high) > working_.max_finite;
  accepted.minus_infinity |= working_.round(low) < -working_.max_finite;
}

void ElementRule::add_product(double grad, double slope, double terms, Accepted& accepted) const {
  if (slope == 0 && !std::isfinite(grad)) {
    // A zero slope blocks any gradient. Multiplying gives NaN, which a strict selection may not.
    add_interval(0, 0, accepted);
    accepted.nan |= !exact_ || profile_ == Profile::standard;
    return;
  }
  const double truth = exact_ ? stored_.round(grad * slope) : grad * slope;
  if (std::isnan(truth)) {
    accepted.nan = true;
  } else if (std::isinf(truth)) {
    (truth > 0 ? accepted.plus_infinity : accepted.minus_infinity) = true;
  } else {
    const double bound = exact_ ? 0 : tolerance_.at(truth, abs(grad) * terms);
    add_interval(truth - bound, truth + bound, accepted);
  }
}

void ElementRule::add_answers(double grad, const Point& point, Accepted& accepted) const {
  const Slope slope = slope_at(point);
  add_product(grad, slope.value, terms_of(slope, profile_), accepted);
  if (std::isnan(point.operands[0]) && !contract_.straight_slopes.empty()) {
    accepted.nan = true;
    for (const double branch : contract_.straight_slopes) {
      add_product(grad, branch, abs(branch), accepted);
    }
  }
  if (profile_ == Profile::standard) add_allowances(grad, point, slope, accepted);
}

void ElementRule::add_allowances(double grad, const Point& point, const Slope& slope,
                                 Accepted& accepted) const {
  for (const auto [at, left, right] : kinks_) {
    if (!(abs(point.operands[0] - at) <= working_.ulp(at))) continue;
    const double terms = std::max(abs(left), abs(right));
    add_product(grad, left, terms, accepted);
    add_product(grad, right, terms, accepted);
    if (std::isfinite(grad)) {
      add_interval(std::min(grad * left, grad * right), std::max(grad * left, grad * right),
                   accepted);
    }
  }
  if (exact_) return;

  accepted.nan |= any_input(grad, point, [](double v) { return std::isinf(v); });
  if (slope.at_pole) accepted.nan = accepted.plus_infinity = accepted.minus_infinity = true;
  const double truth = grad * slope.value;
  if (!std::isfinite(truth)) return;
  if (truth != 0 && std::min(abs(truth), abs(slope.value)) < working_.min_normal) {
    const double lost = working_.min_normal * std::max(1.0, abs(grad));
    add_interval(truth - lost, truth + lost, accepted);
  }
  if (abs(slope.value) + tolerance_.at(slope.value, 0) > working_.max_finite) {
    add_product(grad, std::copysign(HUGE_VAL, slope.value), 0, accepted);
  }
}

// A flushing unit zeroes what it computes with but not what it only moves, so any subset counts.
void ElementRule::add_flushed_answers(double grad, const Point& point, Accepted& accepted) const {
  unsigned flushable = 0;
  for (std::size_t i = 0; i < flushes_.size(); ++i) {
    if (flushes_[i] && is_subnormal(i, i == 0 ? grad : point.operands[i - 1])) flushable |= 1U << i;
  }
  for (unsigned subset = flushable; subset != 0; subset = (subset - 1) & flushable) {
    Point zeroed = point;
    for (std::size_t k = 0; k < kMaxOperands; ++k) {
      if ((subset & 2U << k) != 0) zeroed.operands[k] *= 0;
    }
    add_answers((subset & 1U) != 0 ? grad * 0 : grad, zeroed, accepted);
  }
}

bool ElementRule::is_excused(double grad, const Point& point) const {
  if (profile_ == Profile::strict || exact_ || contract_.signature.inputs.size() <= 2) return false;
  for (std::size_t i = 0; i < min_normal_.size(); ++i) {
    if (is_subnormal(i, i == 0 ? grad : point.operands[i - 1])) return true;
  }
  if (contract_.forward == nullptr) return false;
  const double forward = contract_.forward(point);
  return std::isfinite(forward) && abs(forward) > working_.max_finite;
}

void ElementRule::accept(double grad, const Point& point, Accepted& accepted) const {
  const Slope slope = slope_at(point);
  accepted.intervals.clear();
  accepted.nan = accepted.plus_infinity = accepted.minus_infinity = false;
  accepted.expected = slope.value == 0 ? 0 : grad * slope.value;
  const double terms = std::isfinite(grad) ? abs(grad) * terms_of(slope, profile_) : 0;
  accepted.bound = exact_ && stored_.round(accepted.expected) == accepted.expected
                       ? 0
                       : tolerance_.at(accepted.expected, terms);
  accepted.anything = is_excused(grad, point);
  add_answers(grad, point, accepted);
  add_flushed_answers(grad, point, accepted);
}

bool ElementRule::agree(double a, double b, double grad, const Accepted& accepted) const {
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  if (!std::isfinite(a) || !std::isfinite(b)) return false;
  const double rounding = std::fmax(accepted.bound, tolerance_.at(std::max(abs(a), abs(b)), 0));
  return abs(a - b) <= 2 * rounding + working_.min_normal * std::max(1.0, abs(grad));
}

Kind ElementRule::classify(double grad, const Point& point, double got) const {
  const Slope slope = slope_at(point);
  const auto at_kink = [&](const Kink& kink) { return point.operands[0] == kink.at; };
  if (slope.at_pole || std::ranges::any_of(kinks_, at_kink) ||
      any_input(grad, point, [](double v) { return !std::isfinite(v); })) {
    return Kind::special;
  }
  // What formulas form on the way: cubes of products and quotients of the inputs, exponentials of
  // an operand, the slope and the result.
  double spread = 1;
  for (const double v : {grad, point.operands[0], point.operands[1], point.operands[2]}) {
    if (v != 0) spread *= std::max(abs(v), 1 / abs(v));
  }
  const double truth = grad * slope.value;
  const auto near_the_ends = [&](double v) {
    return v != 0 && (abs(v) < 4 * working_.min_normal || abs(v) > working_.max_finite / 4);
  };
  const bool saturated = got == 0 || !std::isfinite(got);
  const bool exposed =
      saturated ? spread * spread * spread * working_.min_normal > 1 ||
                      (!exact_ && std::exp(-abs(point.operands[0])) < working_.min_normal)
                : spread * spread * working_.min_normal > 1 && !exact_;
  return exposed || near_the_ends(truth) || near_the_ends(slope.value) ? Kind::range : Kind::value;
}

}  // namespace opsweep::elementwise
