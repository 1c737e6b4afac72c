#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "ops/elementwise/formula.h"
#include "ops/operator.h"

/// Elementwise operators. Each output of a gradient is `grad` times a factor, its slope. A forward
/// operator is judged in the same way, with its value as the factor and 1 for `grad`.
namespace opsweep::elementwise::inline OPSWEEP_PRECISION {

/// The budget of an output that only selects or copies.
inline constexpr int kExact = 0;
/// The budgets of formulas that round up to four and up to eight times: see "The standard profile"
/// in docs/reference/judging.md.
inline constexpr int kShortFormula = 4;
inline constexpr int kLongFormula = 8;

struct Interval {
  Real low = -HUGE_VAL;
  Real high = HUGE_VAL;

  [[nodiscard]] bool has_an_end() const { return std::isfinite(low) || std::isfinite(high); }
  /// False for NaN.
  [[nodiscard]] bool excludes(Real x) const { return x < low || x > high; }
};

/// The truth outside the domain.
inline constexpr ReferenceValue kNoValue{NAN, 0, 0, ReferenceValue::Form::undefined};

struct Contract {
  Signature signature;
  /// Returns the rule that the attributes break, or nothing.
  std::optional<std::string> (*broken_rule)(const Attributes&) = nullptr;
  /// The attributes that may be infinite, besides scalars that stand for operands.
  std::vector<std::string> unbounded;
  /// A factor that is not zero stays so, however small, and one that is finite stays
  /// so, however large: products with a zero or infinite `grad` depend on that.
  Formula factors;
  /// The forward value, for a gradient too.
  Formula function;
  /// For each output, the ULPs that the standard profile allows in a 16-bit type.
  std::vector<int> budgets;
  /// The values of the first operand at which a branch changes.
  Formula kinks;
  /// Of the first operand.
  Interval domain;
  /// Whether the standard profile accepts anything outside the domain, and not only NaN.
  bool excuses_domain = false;
  /// Other values of the first operand for `input=special` to aim at.
  std::vector<Real> landmarks;
  /// Whether the standard profile excuses elements at which `function` overflows.
  bool excuses_overflow = false;
  /// Whether the two outputs must add up to `grad`, however a tie divides it.
  bool shares_gradient = false;
  /// Set for a function that nobody composes of 16-bit steps, so that its terms are those of f32.
  bool has_f32_terms = false;
  /// Set for a gradient whose slope is an exponential times a constant near 1. No step of it
  /// underflows, or overflows, before the slope itself does.
  bool has_exponential_slope = false;
  /// Set if every result has a factor that a kernel may compute once, and round. It is given NaN
  /// for an operand that varies.
  Formula constant_factor;
  /// Attribute values for the default sweep; the first of each is not the default.
  Axes swept_attributes;

  [[nodiscard]] bool is_gradient() const { return signature.inputs[0].role == Role::gradient; }
  /// If so, each input but a gradient may have any shape, and together they broadcast.
  [[nodiscard]] bool broadcasts() const { return operand_count() > 1; }
  /// The input that is the first number of a Point.
  [[nodiscard]] std::size_t first_operand() const { return is_gradient() ? 1 : 0; }
  [[nodiscard]] std::size_t operand_count() const {
    return signature.inputs.size() - first_operand();
  }

  void evaluate(const Point& point, ReferenceValues& truths) const {
    if (domain.excludes(point[0])) {
      truths.fill(kNoValue);
    } else {
      factors(point, truths);
    }
  }

  /// Calls `visit` with each kink that is finite.
  template <class Visit>
  void for_each_kink(const Point& point, const Visit& visit) const {
    if (kinks.size() == 0) return;
    ReferenceValues places;
    kinks(point, places);
    for (std::size_t i = 0; i < kinks.size(); ++i) {
      if (std::isfinite(places[i].value)) visit(places[i].value);
    }
  }

  /// Whether the first operand is infinite, and so is a kink.
  [[nodiscard]] bool ties_at_infinity(const Point& point) const {
    if (kinks.size() == 0 || !std::isinf(point[0])) return false;
    ReferenceValues places;
    kinks(point, places);
    return std::ranges::count(places, point[0], &ReferenceValue::value) > 0;
  }

  /// A point with the attributes and scalar operands filled in, and NaN for the other operands.
  /// A scalar operand is rounded to the widest dtype, as the tensor that it stands for would be.
  [[nodiscard]] Point constants(const Attributes& attributes) const;
  /// The same, with the values of the optional operands that the call leaves out.
  [[nodiscard]] Point constants(const Call& call) const;
  /// The places in a Point of the call's tensors.
  [[nodiscard]] std::vector<std::size_t> tensor_operands(const Call& call) const;
};

using Contracts = std::vector<Contract>;

/// Of every function of real numbers, and of its gradient.
Contracts real_contracts();

void expect(const Contract& contract, const Call& call, Judge& judge);
/// The true values of one output, as f64.
Tensor reference_of(const Contract& contract, const Call& call, std::size_t output);

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
