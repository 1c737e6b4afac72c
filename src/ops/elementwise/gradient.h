#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "ops/operator.h"

/// Elementwise gradients: each output is the incoming gradient times a slope.
namespace opsweep::elementwise {

inline constexpr std::size_t kMaxOperands = 3;

/// One element's operands after the gradient, and the attributes, in the order of the signature.
/// A named choice is given as its index.
struct Point {
  std::array<double, kMaxOperands> operands{};
  std::array<double, 2> attributes{};
};

/// A derivative, and the sizes against which its rounding errors are measured.
struct Slope {
  double value = 0;
  /// Standard profile: the sum of the absolute terms of the textbook formula.
  double textbook_terms = 0;
  /// Strict profile: the same sum for the formula that cancels least.
  double stable_terms = 0;
  bool at_pole = false;
};

using Slopes = std::array<Slope, kMaxOperands>;

struct Kink {
  double at;
  double left_slope;
  double right_slope;
};

/// The budget of an output that only selects or copies the gradient.
inline constexpr int kExact = 0;
/// The budgets of formulas that round up to four and up to eight times: see "The standard profile"
/// in docs/judging.md.
inline constexpr int kShortFormula = 4;
inline constexpr int kLongFormula = 8;

struct GradientContract {
  Signature signature;
  /// In float64. A slope that is not zero stays so, however small: Inf times it must be Inf.
  void (*slopes)(const Point&, Slopes&) = nullptr;
  /// For each output, the ULPs that the standard profile allows in a 16-bit type.
  std::vector<int> budgets;
  /// Where the slope jumps as the first operand varies.
  std::vector<Kink> (*kinks)(const Point&) = nullptr;
  /// The slopes of a piecewise operator's straight branches. A NaN operand may take any of them.
  std::vector<double> straight_slopes;
  /// Set if the standard profile excuses elements whose forward result overflows.
  double (*forward)(const Point&) = nullptr;
  /// Attribute values for the default sweep; the first of each is not the default.
  Axes swept_attributes;
};

std::unique_ptr<const Operator> make_operator(GradientContract contract);

/// A point with the call's attributes and scalar operands filled in.
Point make_point(const Signature& signature, const Attributes& attributes);

std::vector<DefaultSuite> default_sweep(const GradientContract& contract);
Comparison compare(const GradientContract& contract, const Call& call, const Criteria& criteria);

void add_unary_gradients(OperatorList& list);
void add_ternary_gradients(OperatorList& list);

}  // namespace opsweep::elementwise
