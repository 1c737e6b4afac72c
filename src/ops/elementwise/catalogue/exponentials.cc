// Exponentials, logarithms and powers.

#include "ops/elementwise/catalogue/definition.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION::catalogue {
namespace {

// factor * e^t, where t is a product that the textbook formula rounds.
ReferenceValue times_exp(Real factor, Real t) { return magnified(factor * bounded_exp(t), t); }

// x^exponent. The exponent's parity is passed separately, since a large exponent may have lost its
// last bit to rounding.
ReferenceValue power(Real x, Real exponent, bool is_odd) {
  if (exponent == 0) return 1;
  const Real t = exponent * std::log(abs(x));
  const Real size = abs(t) < kExponentLimit ? std::pow(abs(x), exponent) : bounded_exp(t);
  const Real value = is_odd ? std::copysign(size, x) : size;
  // Libraries take roots by sqrt and rsqrt, which differ from pow at minus zero and infinity.
  const bool is_shortcut = abs(exponent) == 0.5 && std::signbit(x);
  return is_shortcut ? pole(value) : magnified(value, t);
}

bool is_whole(Real exponent) { return exponent == std::trunc(exponent); }
bool is_odd(Real exponent) { return abs(std::fmod(exponent, 2)) == 1; }

ReferenceValue pow_value(Real x, Real exponent) {
  if (x < 0 && std::isfinite(x) && !is_whole(exponent)) return undefined();
  return power(x, exponent, is_odd(exponent));
}

ReferenceValue pow_slope(Real x, Real exponent) {
  if (x < 0 && !is_whole(exponent)) return undefined();
  if (exponent == 0) return 0;
  return scaled(exponent, power(x, exponent - 1, is_whole(exponent) && !is_odd(exponent)));
}

ReferenceValue rpow_value(Real x, Real base) {
  return base == 1 ? 1 : times_exp(1, x * std::log(base));
}

// log(x / (1 - x)): the quotient's rounding is an absolute error of the result.
ReferenceValue logit(Real x) {
  const Real value = x < 0.25 ? std::log(x / (1 - x)) : std::log1p((2 * x - 1) / (1 - x));
  return cancelling(value, 1 + abs(value));
}

// As in PyTorch, a negative eps clamps nothing, and the lower limit wins if the limits cross.
// Rounding 1 - eps acts as an absolute error in eps, which the result magnifies 1 / eps times.
ReferenceValue logit_within(Real x, Real eps) {
  if (eps < 0) return x < 0 || x > 1 ? undefined() : logit(x);
  if (x < eps) return logit(eps);
  if (!(1 - x < eps)) return logit(x);
  ReferenceValue top = scaled(-1, logit(eps));
  top.textbook_terms += 0.25 / eps;
  return top;
}

// The upper kink, 1 - eps, may move by a ULP. As in logit_within, the slope near it magnifies that
// 1 / eps times.
ReferenceValue logit_within_slope(Real x, Real eps) {
  if (eps < 0 && (x < 0 || x > 1)) return undefined();
  // With an eps of 0 or 1, the chain rule meets zero times a pole.
  if (x < eps || 1 - x < eps) return eps == 0 || eps >= 1 ? singular(0) : straight(0);
  const Real slope = 1 / (abs(x) * (1 - x));
  return x > 1 - 2 * eps ? cancelling(slope, slope * (1 + 0.25 / eps)) : slope;
}

// logaddexp, in the base whose natural logarithm is `unit`.
ReferenceValue log_of_sum(Real a, Real b, Real unit) {
  if (std::isinf(a) && a == b) return a;
  const Real gap = abs(a - b) * unit;
  const Real rest = std::log1p(bounded_exp(-gap)) / unit;
  const Real larger = std::max(a, b);
  return from_terms(larger + rest, abs(larger) + rest * (1 + magnification(gap)));
}

// The textbook's slope is e^(a - y), from the rounded result y.
Two log_of_sum_slopes(Real a, Real b, Real unit) {
  if (std::isinf(a) && a == b) return {undefined(), undefined()};
  const Real gap = (a - b) * unit;
  const Real t = abs(gap) + abs(std::max(a, b) * unit) + 1;
  return {magnified(sigmoid(gap), t), magnified(sigmoid(-gap), t)};
}

Two xlogy_slopes(Real a, Real b) {
  if (a == 0 && b <= 0) return {undefined(0), undefined(a / b)};
  return b < 0 ? Two{undefined(), undefined()} : Two{std::log(b), a / b};
}

[[gnu::cold]] void add_powers(Contracts& list) {
  constexpr auto kExp = [](Real x) { return bounded_exp(x); };
  define(list, {.name = "exp",
                .summary = "e^x",
                .value = kExp,
                .slopes = kExp,
                .has_exponential_slope = true});
  define(list, {.name = "exp2",
                .summary = "2^x",
                .value = [](Real x) { return times_exp(1, x * ln2); },
                .slopes = [](Real x) { return times_exp(ln2, x * ln2); },
                .has_exponential_slope = true});
  define(list, {.name = "expm1",
                .summary = "e^x - 1",
                .value = [](Real x) { return x > kOneIsLostFrom ? bounded_exp(x) : std::expm1(x); },
                .slopes =
                    [](Real x) {
                      const Real e = bounded_exp(x);
                      return cancelling(e, 1 + abs(e - 1));
                    }});
  define(list, {.name = "pow",
                .summary = "x^exponent",
                .attributes = {{"exponent", 2.0, {"3", "2", "0.5", "-1.5", "2.3", "-2"}}},
                .value = [](Real x, Real exponent) { return pow_value(x, exponent); },
                .slopes = [](Real x, Real exponent) { return pow_slope(x, exponent); }});
  define(list,
         {.name = "rpow",
          .summary = "exponent^x",
          .attributes = {{"exponent", 2.0, {"1.5", "0.3", "10"}}},
          .broken_rule = [](const Attributes& values) -> Broken {
            if (number(values, "exponent") <= 0)
              return "the attribute 'exponent' is the base of the power, and must be positive";
            return std::nullopt;
          },
          .value = [](Real x, Real base) { return rpow_value(x, base); },
          .slopes = [](Real x, Real base) { return scaled(std::log(base), rpow_value(x, base)); }});
  define(list,
         {.name = "ldexp",
          .summary = "a * 2^b",
          .operands = a_and_b(),
          .value = [](Real a, Real b) { return times_exp(a, b * ln2); },
          .slopes = [](Real a,
                       Real b) { return Two{times_exp(1, b * ln2), times_exp(a * ln2, b * ln2)}; },
          .slope_budgets = {kShortFormula, kLongFormula}});
}

[[gnu::cold]] void add_logarithms(Contracts& list) {
  const auto add = [&](const char* name, const char* summary, Formula value, Formula slope,
                       Real start = 0) {
    define(list, {.name = name,
                  .summary = summary,
                  .value = value,
                  .slopes = slope,
                  .domain = {start, HUGE_VAL},
                  .usual = Interval{start + kPositiveInputs.low, kPositiveInputs.high}});
  };
  add(
      "log", "the natural logarithm of x", [](Real x) { return std::log(x); },
      [](Real x) { return 1 / x; });
  add(
      "log2", "the logarithm of x to base 2", [](Real x) { return std::log2(x); },
      [](Real x) { return 1 / (x * ln2); });
  add(
      "log10", "the logarithm of x to base 10", [](Real x) { return std::log10(x); },
      [](Real x) { return 1 / (x * ln10); });
  add(
      "log1p", "log(1 + x)", [](Real x) { return std::log1p(x); },
      [](Real x) { return 1 / (1 + x); }, -1);
  define(list, {.name = "logit",
                .summary = "log(x / (1 - x))",
                .value = [](Real x) { return logit(x); },
                .slopes = [](Real x) { return 1 / (abs(x) * (1 - x)); },
                .domain = {0, 1},
                .usual = Interval{0.125, 0.875},
                .landmarks = {0.5}});
  define(list, {.name = "logiteps",
                .summary = "logit of x held between eps and 1 - eps",
                .attributes = {{"eps", 0.0, {"0.125", "0.02"}}},
                .value = [](Real x, Real eps) { return logit_within(x, eps); },
                .slopes = [](Real x, Real eps) { return logit_within_slope(x, eps); },
                .kinks = [](Real /*x*/, Real eps) { return Two{eps, 1 - eps}; },
                .usual = Interval{-0.125, 1.125},
                .landmarks = {0.5}});
}

[[gnu::cold]] void add_binary_logarithms(Contracts& list) {
  // A slope has up to six roundings: the result, a difference, two base changes, e^t and a product.
  define(list, {.name = "logaddexp",
                .summary = "log(e^a + e^b)",
                .operands = a_and_b(),
                .value = [](Real a, Real b) { return log_of_sum(a, b, 1); },
                .slopes = [](Real a, Real b) { return log_of_sum_slopes(a, b, 1); },
                .slope_budgets = {kLongFormula}});
  define(list, {.name = "logaddexp2",
                .summary = "log2(2^a + 2^b)",
                .operands = a_and_b(),
                .value = [](Real a, Real b) { return log_of_sum(a, b, ln2); },
                .slopes = [](Real a, Real b) { return log_of_sum_slopes(a, b, ln2); },
                .slope_budgets = {kLongFormula}});
  define(list,
         {.name = "xlogy",
          .summary = "a * log(b), or zero where a is zero",
          .operands = a_and_b(),
          .value = [](Real a, Real b) { return a == 0 && !std::isnan(b) ? 0 : a * std::log(b); },
          .slopes = [](Real a, Real b) { return xlogy_slopes(a, b); },
          .usual = kPositiveInputs});
}

}  // namespace

void add_exponentials(Contracts& list) {
  add_powers(list);
  add_logarithms(list);
  add_binary_logarithms(list);
}

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION::catalogue
