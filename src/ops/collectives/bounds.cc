#include "ops/collectives/bounds.h"

#include <algorithm>

#include "judge/summation.h"

namespace opsweep::collectives {
namespace {

// Bounds the total error of `roundings` roundings, each of at most `share` ULPs, of partial sums
// whose exact magnitudes are at most `reach`. Earlier errors can enlarge the partial sums, and so
// their ULP. Returns infinity if that growth does not settle.
double drift(const FloatFormat& format, double reach, double roundings, double share) {
  constexpr int kMostDoublings = 4;
  if (roundings < 1) return 0;
  double each = share * format.ulp(reach);
  for (int turn = 0; turn < kMostDoublings; ++turn) {
    const double next = share * format.ulp(reach + (roundings - 1) * each);
    if (next <= each) return roundings * each;
    each = next;
  }
  return HUGE_VAL;
}

}  // namespace

void Terms::add(double term) {
  if (std::isnan(term)) {
    has_nan = true;
    return;
  }
  least = std::min(least, term);
  greatest = std::max(greatest, term);
  if (term == 0 || std::isinf(term)) return;
  // Knuth's two-sum.
  const double total = sum + term;
  const double taken = total - sum;
  lost += (sum - (total - taken)) + (term - taken);
  sum = total;
  positive += std::max(term, 0.0);
  negative += std::max(-term, 0.0);
  quantum = std::min(quantum, lowest_bit(term));
  ++nonzero;
}

double Terms::result(Reduction reduction) const {
  if (has_nan) return NAN;
  if (reduction != Reduction::sum) return reduction == Reduction::min ? least : greatest;
  if (is_finite()) return sum;
  return (greatest == HUGE_VAL ? greatest : 0) + (least == -HUGE_VAL ? least : 0);
}

Allowance::Ruling Allowance::rule_on(double got) const {
  if (std::isfinite(got) && std::isfinite(value)) {
    const double error = std::abs(got - value - lost);
    if (error <= bound) return {.is_skipped = is_blunt, .ratio = error == 0 ? 0 : error / bound};
  } else if (got == value || (std::isnan(got) && std::isnan(value))) {
    return {};
  }
  const bool is_excused = std::isnan(got) ? may_be_nan
                                          : (got == HUGE_VAL && may_rise_to_infinity) ||
                                                (got == -HUGE_VAL && may_fall_to_infinity) ||
                                                (excused_from <= got && got <= excused_to);
  if (is_excused) return {.is_skipped = true};
  if (!std::isfinite(value)) return {.fault = Kind::special, .ratio = HUGE_VAL};
  if (std::isnan(got)) return {.fault = Kind::value, .ratio = HUGE_VAL};
  if (std::isinf(got)) return {.fault = Kind::range, .ratio = HUGE_VAL};
  return {.fault = Kind::value, .ratio = std::abs(got - value - lost) / bound};
}

Bounds::Bounds(const Collective& collective, DType dtype, const Criteria& criteria)
    : reduction_(collective.reduction.value_or(Reduction::max)),
      format_(float_format(dtype)),
      accumulator_(float_format(element_bits(dtype) < 32 ? DType::f32 : DType::f64)),
      is_strict_(criteria.profile == Profile::strict),
      // Packing a block float always flushes subnormals.
      flushes_(is_block_float(dtype) || criteria.flushes(real_type(dtype))),
      // Each addition repacks the block, and regrouping the blocks may repack each term too.
      block_roundings_(static_cast<double>(
          collective.group_size() * (collective.regroups_blocks() ? 2 : 1) - 1)) {}

// An upper bound on the magnitude of every partial result, in any order.
double Bounds::reach(const Terms& terms) const {
  return reduction_ == Reduction::sum ? std::max(terms.positive, terms.negative)
                                      : std::max(-terms.least, terms.greatest);
}

double Bounds::accumulation_error(const Terms& terms) const {
  return drift(accumulator_, reach(terms), terms.nonzero - 1, 0.5);
}

double Bounds::sum_bound(const Terms& terms) const {
  // The sum is exact in any order if the type can hold every multiple of the quantum up to `reach`.
  if (reach(terms) < terms.quantum * 2 / format_.epsilon()) return 0;
  const double any_order = drift(format_, reach(terms), terms.nonzero - 1, 0.5);
  if (!is_strict_) return any_order;
  const double wide = accumulation_error(terms);
  return std::min(any_order, wide + format_.ulp(std::abs(terms.sum) + wide) / 2);
}

Allowance Bounds::allow(const Terms& terms) const {
  return finish(terms, reduction_ == Reduction::sum ? sum_bound(terms) : 0);
}

Allowance Bounds::finish(const Terms& terms, double bound) const {
  // Flushing matters only if some term has a bit below the smallest normal. Otherwise no term or
  // partial result is subnormal.
  if (flushes_ && terms.quantum < format_.min_normal) {
    bound += (reduction_ == Reduction::sum ? 2 * terms.nonzero : 1) * format_.min_normal;
  }
  Allowance allowance{.value = terms.result(reduction_), .bound = bound};
  if (reduction_ != Reduction::sum) {
    allowance.is_blunt = bound > 0 && bound >= std::abs(allowance.value);
    // MPI does not specify min and max with a NaN, and `a < b ? b : a` may drop every term before
    // one. So any value in the terms' range is excused.
    if (terms.has_nan && !is_strict_) {
      allowance.excused_from = terms.least - bound;
      allowance.excused_to = terms.greatest + bound;
    }
    return allowance;
  }
  allowance.lost = terms.lost;
  allowance.is_blunt = bound > 0 && bound * terms.nonzero >= terms.positive + terms.negative;
  const double limit = (is_strict_ ? accumulator_ : format_).max_finite;
  const bool rises = terms.positive + bound > limit;
  const bool falls = terms.negative + bound > limit;
  allowance.may_be_nan =
      (rises || terms.greatest == HUGE_VAL) && (falls || terms.least == -HUGE_VAL);
  if (!terms.is_finite()) return allowance;
  allowance.may_rise_to_infinity = rises || terms.sum + bound > format_.max_finite;
  allowance.may_fall_to_infinity = falls || terms.sum - bound < -format_.max_finite;
  // The reference itself has overflowed.
  if (!std::isfinite(terms.sum)) {
    allowance.excused_from = -HUGE_VAL;
    allowance.excused_to = HUGE_VAL;
  }
  return allowance;
}

// The bound for packing exact results, or f32 sums, once. `top` bounds the block's magnitudes.
double Bounds::strict_block_bound(const Terms& terms, double top) const {
  const double step = format_.ulp(top);
  const double magnitude = std::abs(terms.result(reduction_));
  if (reduction_ != Reduction::sum) return std::fmod(magnitude, step) == 0 ? 0 : step / 2;
  // The packer drops the bits that it shifts out, and clamps what would round up to the next
  // exponent.
  const double wide = accumulation_error(terms) + accumulator_.ulp(top);
  const bool may_clamp = magnitude + wide > step * (2 / format_.epsilon() - 1);
  return wide + (may_clamp ? step : step / 2);
}

void Bounds::allow_block(std::span<const Terms> around, std::size_t lead,
                         std::span<Allowance> block) const {
  double largest = 0;
  double quantum = HUGE_VAL;
  for (const Terms& terms : around) {
    largest = std::max(largest, terms.is_finite() ? reach(terms) : HUGE_VAL);
    quantum = std::min(quantum, terms.quantum);
  }
  const bool sums = reduction_ == Reduction::sum;
  const double step = format_.ulp(largest);
  const double any_order = sums ? drift(format_, largest, block_roundings_, 1) : step;
  const std::span<const Terms> own = around.subspan(lead, block.size());
  double top = 0;
  for (const Terms& terms : own) {
    top =
        std::max(top, std::abs(terms.result(reduction_)) + (sums ? accumulation_error(terms) : 0));
  }
  // An infinity or a NaN sets the block's shared exponent, which destroys the block's other values.
  const bool is_swamped = largest + (sums && quantum < step ? any_order : 0) > format_.max_finite;
  for (std::size_t i = 0; i < block.size(); ++i) {
    const bool is_exact = (sums ? quantum : own[i].quantum) >= step;
    double bound = is_exact ? 0 : any_order;
    if (is_strict_ && !is_swamped) bound = std::min(bound, strict_block_bound(own[i], top));
    Allowance& allowance = block[i];
    allowance = finish(own[i], bound);
    if (!is_swamped) continue;
    allowance.is_blunt = true;
    if (std::isfinite(allowance.value) || allowance.excused_from <= allowance.excused_to) {
      allowance.excused_from = -HUGE_VAL;
      allowance.excused_to = HUGE_VAL;
      allowance.may_be_nan |= sums;
    }
  }
}

}  // namespace opsweep::collectives
