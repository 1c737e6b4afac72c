// Error, gamma and Bessel functions.

#include <fmt/format.h>

#include "ops/elementwise/catalogue/definition.h"
#include "ops/elementwise/catalogue/special_functions.h"

namespace opsweep::elementwise::catalogue {
namespace {

constexpr double kErfSlopeAtZero = 2 * std::numbers::inv_sqrtpi;

ReferenceValue erf_slope(double x) {
  return magnified(kErfSlopeAtZero * bounded_exp(-x * x), x * x);
}

// Libraries start from log(1 - x^2) in f32. Rounding that square is as if x had moved by this much.
// It is zero for a 16-bit x.
double shift_by_square(double x) {
  return x == 0 ? 0 : abs(static_cast<float>(x * x) - x * x) / (2 * abs(x));
}

// The 16 ULPs that f32 is allowed are at least this share of a term.
constexpr double kShareOfTerm = 0x1p-20;

ReferenceValue erfinv(double x) {
  const double y = inverse_erf(x);
  if (std::isinf(y)) return y;
  const double slope = std::exp(y * y) / kErfSlopeAtZero;
  return cancelling(y, abs(y) + slope * shift_by_square(x) / kShareOfTerm);
}

// The exponent squares a rounded result, which makes twice the error of two roundings.
ReferenceValue erfinv_slope(double x) {
  const double y = inverse_erf(x);
  ReferenceValue slope = magnified(std::exp(y * y) / kErfSlopeAtZero, 2 * y * y);
  const double curvature = 2 * abs(y) * slope.value * slope.value;
  if (!std::isinf(y)) slope.textbook_terms += curvature * shift_by_square(x) / kShareOfTerm;
  return slope;
}

// Differentiating e^|x| times the scaled function gives (i1 - i0) + i0.
ReferenceValue i0_slope(double x) {
  const double slope = bessel_i(1, x);
  return cancelling(slope, abs(slope) + bessel_i(0, x));
}

// A sum over x, x - 1/2 and so on, as libraries compose it in the tensor's type. Each argument and
// each partial sum is rounded, and `steepness` says how far the former moves its term.
template <class Term, class Steepness>
ReferenceValue half_step_sum(double x, double p, double start, const Term& term,
                             const Steepness& steepness) {
  if (x < (p - 1) / 2) return undefined();
  ReferenceValue sum = start;
  for (int j = 0; j < p; ++j) {
    const double argument = x - j / 2.0;
    const ReferenceValue each = term(argument);
    if (each.form != ReferenceValue::Form::ordinary) sum.form = each.form;
    sum.value += each.value;
    sum.stable_terms += each.stable_terms;
    sum.textbook_terms += each.textbook_terms + steepness(argument);
  }
  return sum;
}

// x * digamma(x) is below 1 + x * log(1 + x), and x * trigamma(x) below 1 + 1 / x.
ReferenceValue multigammaln(double x, double p) {
  return half_step_sum(x, p, p * (p - 1) / 4 * std::log(pi), log_gamma,
                       [](double at) { return (1 + at * std::log1p(at)) / 8; });
}

ReferenceValue multigammaln_slope(double x, double p) {
  return half_step_sum(
      x, p, 0, [](double at) { return polygamma(0, at); },
      [](double at) { return (1 + 1 / at) / 8; });
}

Broken outside(const Attributes& values, const char* name, double low, double high) {
  const double value = number(values, name);
  if (low <= value && value <= high) return std::nullopt;
  return fmt::format("{} must be from {} to {}", name, low, high);
}

[[gnu::cold]] void add_gammas(OperatorList& list) {
  const auto add = [&](Definition function) {
    function.usual = kPositiveInputs;
    function.landmarks = {2, -2, -0.5, -7.5, -30};
    function.has_f32_terms = true;
    define(list, function);
  };
  add({.name = "lgamma",
       .summary = "log |gamma(x)|",
       .value = [](double x) { return log_gamma(x); },
       .slopes = [](double x) { return polygamma(0, x); }});
  add({.name = "digamma",
       .summary = "the derivative of lgamma(x)",
       .value = [](double x) { return polygamma(0, x); },
       .slopes = [](double x) { return polygamma(1, x); }});
  add({.name = "polygamma",
       .summary = "the n-th derivative of digamma(x)",
       .attributes = {{.name = "n", .default_value = 1.0, .swept = {"2", "9"}, .is_integer = true}},
       .broken_rule = [](const Attributes& values) { return outside(values, "n", 0, 10); },
       .value = [](double x, double n) { return polygamma(static_cast<int>(n), x); },
       .slopes = [](double x, double n) { return polygamma(static_cast<int>(n) + 1, x); }});
  // PyTorch leaves its value outside the domain undefined.
  define(
      list,
      {.name = "multigammaln",
       .summary = "the logarithm of the gamma function in p dimensions",
       .attributes = {{.name = "p", .default_value = 4.0, .swept = {"3", "4"}, .is_integer = true}},
       .broken_rule = [](const Attributes& values) { return outside(values, "p", 1, 8); },
       .value = [](double x, double p) { return multigammaln(x, p); },
       .slopes = [](double x, double p) { return multigammaln_slope(x, p); },
       .value_budget = kLongFormula,
       .slope_budgets = {kLongFormula},
       .usual = Interval{4, 16},
       .landmarks = {1.5},
       .excuses_domain = true});
}

}  // namespace

void add_special(OperatorList& list) {
  define(list, {.name = "erf",
                .summary = "the error function of x",
                .value = [](double x) { return std::erf(x); },
                .slopes = [](double x) { return erf_slope(x); },
                .has_exponential_slope = true});
  // Its tail is e^(-x^2) times a slowly changing factor.
  define(list, {.name = "erfc",
                .summary = "1 - erf(x)",
                .value = [](double x) { return magnified(std::erfc(x), x > 0 ? x * x : 0); },
                .slopes = [](double x) { return scaled(-1, erf_slope(x)); },
                .has_exponential_slope = true});
  define(list, {.name = "erfinv",
                .summary = "the inverse of erf",
                .value = [](double x) { return erfinv(x); },
                .slopes = [](double x) { return erfinv_slope(x); },
                .domain = {-1, 1},
                .usual = Interval{-0.875, 0.875}});
  define(list, {.name = "i0",
                .summary = "the modified Bessel function of order zero",
                .value = [](double x) { return bessel_i(0, x); },
                .slopes = [](double x) { return i0_slope(x); }});
  add_gammas(list);
}

}  // namespace opsweep::elementwise::catalogue
