#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "ops/elementwise/contract.h"

/// The elementwise functions, each defined once for its operator and that of its gradient.
/// docs/internals/adding-an-operator.md explains a definition.
namespace opsweep::elementwise::inline OPSWEEP_PRECISION::catalogue {

/// An attribute. One that is named after an operand lets a scalar stand for that tensor.
struct Parameter {
  const char* name;
  std::optional<AttributeValue> default_value;
  /// For the default sweep. Most suites use the first alone, which is therefore not the default.
  std::vector<const char*> swept;
  std::vector<const char*> choices;
  bool is_integer = false;
  const char* alias = "";
};

struct Argument {
  const char* name;
  Role role = Role::value;
  /// Set if it may be left out: the value that then stands for it.
  std::optional<double> if_absent;
};

using Broken = std::optional<std::string>;

struct Definition {
  const char* name;
  const char* summary;
  std::vector<Argument> operands{{"x"}};
  std::vector<Parameter> attributes;
  Broken (*broken_rule)(const Attributes&) = nullptr;
  /// The attributes that may be infinite: limits, and values that are selected.
  std::vector<const char*> unbounded;
  Formula value;
  /// One for each operand that has a gradient: the first ones that are not a condition.
  Formula slopes;
  Formula kinks;
  int value_budget = kShortFormula;
  /// The last one holds for the remaining slopes.
  std::vector<int> slope_budgets{kShortFormula};
  Interval domain;
  /// Where ordinary inputs lie, if normal ones would often miss the domain.
  std::optional<Interval> usual;
  std::vector<Real> landmarks;
  /// Whether the standard profile excuses the gradient where the value overflows.
  bool excuses_overflow = false;
  /// Whether it excuses the value outside the domain, as it does every gradient.
  bool excuses_domain = false;
  /// As in a Contract.
  bool shares_gradient = false;
  bool has_f32_terms = false;
  bool has_exponential_slope = false;
  Formula constant_factor;
};

/// Adds NAME and NAME_bw.
void define(Contracts& list, const Definition& function);

// Each runs once, so it is compiled for size.
[[gnu::cold]] void add_activations(Contracts& list);
[[gnu::cold]] void add_arithmetic(Contracts& list);
[[gnu::cold]] void add_exponentials(Contracts& list);
[[gnu::cold]] void add_piecewise(Contracts& list);
[[gnu::cold]] void add_special(Contracts& list);
[[gnu::cold]] void add_trigonometric(Contracts& list);

using std::abs;
inline constexpr Real pi = std::numbers::pi_v<Real>;
inline constexpr Real ln2 = std::numbers::ln2_v<Real>;
inline constexpr Real ln10 = std::numbers::ln10_v<Real>;
inline constexpr Real sqrt2 = std::numbers::sqrt2_v<Real>;
inline constexpr Real inv_sqrtpi = std::numbers::inv_sqrtpi_v<Real>;
using Two = std::array<ReferenceValue, 2>;
using Three = std::array<ReferenceValue, 3>;

inline std::vector<Argument> a_and_b() { return {{"a"}, {"b"}}; }
inline Parameter scalar_b() { return {"b", std::nullopt, {"tensor", "0.3", "-1.75"}}; }

inline constexpr Interval kNotNegative{0, HUGE_VAL};
inline constexpr Interval kPositiveInputs{0.5, 8};
inline constexpr auto kFlat = [] { return 0.0; };
inline constexpr auto kAtZero = kFlat;

inline ReferenceValue with_form(ReferenceValue truth, ReferenceValue::Form form) {
  truth.form = form;
  return truth;
}
inline ReferenceValue straight(Real slope) {
  return with_form(slope, ReferenceValue::Form::straight);
}
inline ReferenceValue exactly(Real value) {
  return std::isfinite(value) ? with_form(value, ReferenceValue::Form::exact) : value;
}
inline ReferenceValue pole(Real value) { return with_form(value, ReferenceValue::Form::pole); }
inline ReferenceValue singular(Real value) {
  return with_form(value, ReferenceValue::Form::singular);
}
inline ReferenceValue undefined(Real value = NAN) {
  return with_form(value, ReferenceValue::Form::undefined);
}

/// For a value whose textbook formula has these terms, and whose stable one does not cancel.
inline ReferenceValue cancelling(Real value, Real terms) { return {value, terms, abs(value)}; }

/// For a value that every formula computes from terms of this size.
inline ReferenceValue from_terms(Real value, Real terms) { return {value, terms, terms}; }

inline ReferenceValue scaled(Real factor, const ReferenceValue& truth) {
  return {factor * truth.value, abs(factor) * truth.textbook_terms,
          abs(factor) * truth.stable_terms, truth.form};
}

/// Beyond e^-500 and e^500, a product with any two f32 values is outside f32 anyway, and f64 has
/// eight times the exponents. Stopping there keeps a factor finite and not zero.
inline constexpr Real kExponentLimit = for_f32_or_f64(500, 4000);
/// From here on, e^t - 1 is e^t to the last bit.
inline constexpr Real kOneIsLostFrom = for_f32_or_f64(40, 48);
inline Real bounded_exp(Real t) {
  return std::exp(std::isinf(t) ? t : std::clamp(t, -kExponentLimit, kExponentLimit));
}

/// The extra terms, as a share of a value that goes as e^t, that cover two roundings in t. Those
/// move it by t * epsilon, which is four ULPs of t / 2. The share stops at 24, or the bound would
/// pass the value itself in bf16, and admit zero. Past the exponents of f32 it grows again, at half
/// the rate, which the 16 ULPs of f64 make up for.
inline Real magnification(Real t) {
  return std::min(abs(t) / 2, std::clamp<Real>(abs(t) / 4, 24, for_f32_or_f64(24, 400)));
}

/// For a value that goes as e^t, where the textbook formula rounds t.
inline ReferenceValue magnified(Real value, Real t) {
  return cancelling(value, abs(value) * (1 + magnification(t)));
}

inline Real sigmoid(Real t) {
  const Real e = bounded_exp(-abs(t));
  return (t < 0 ? e : 1) / (1 + e);
}

/// s * (1 - s) for s = sigmoid(t), without the cancellation.
inline Real sigmoid_slope(Real t) {
  const Real e = bounded_exp(-abs(t));
  return e / ((1 + e) * (1 + e));
}

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION::catalogue
