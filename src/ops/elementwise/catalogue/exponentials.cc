// Exponentials, logarithms and powers.

#include "ops/elementwise/catalogue/definition.h"

namespace opsweep::elementwise::catalogue {
namespace {

// factor * e^t, where t is a product that the textbook formula rounds.
ReferenceValue times_exp(double factor, double t) { return magnified(factor * bounded_exp(t), t); }

// x^exponent. The exponent's parity is passed separately, since a large exponent may have lost its
// last bit to rounding.
ReferenceValue power(double x, double exponent, bool is_odd) {
  if (exponent == 0) return 1;
  const double t = exponent * std::log(abs(x));
  const double size = abs(t) < kExponentLimit ? std::pow(abs(x), exponent) : bounded_exp(t);
  const double value = is_odd ? std::copysign(size, x) : size;
  // Libraries take roots by sqrt and rsqrt, which differ from pow at minus zero and infinity.
  const bool is_shortcut = abs(exponent) == 0.5 && std::signbit(x);
  return is_shortcut ? pole(value) : magnified(value, t);
}

bool is_whole(double exponent) { return exponent == std::trunc(exponent); }
bool is_odd(double exponent) { return abs(std::fmod(exponent, 2)) == 1; }

ReferenceValue pow_value(double x, double exponent) {
  if (x < 0 && std::isfinite(x) && !is_whole(exponent)) return undefined();
  return power(x, exponent, is_odd(exponent));
}

ReferenceValue pow_slope(double x, double exponent) {
  if (x < 0 && !is_whole(exponent)) return undefined();
  if (exponent == 0) return 0;
  return scaled(exponent, power(x, exponent - 1, is_whole(exponent) && !is_odd(exponent)));
}

ReferenceValue rpow_value(double x, double base) {
  return base == 1 ? 1 : times_exp(1, x * std::log(base));
}

// log(x / (1 - x)): the quotient's rounding is an absolute error of the result.
ReferenceValue logit(double x) {
  const double value = x < 0.25 ? std::log(x / (1 - x)) : std::log1p((2 * x - 1) / (1 - x));
  return cancelling(value, 1 + abs(value));
}

// As in PyTorch, a negative eps clamps nothing, and the lower limit wins if the limits cross.
// Rounding 1 - eps acts as an absolute error in eps, which the result magnifies 1 / eps times.
ReferenceValue logit_within(double x, double eps) {
  if (eps < 0) return x < 0 || x > 1 ? undefined() : logit(x);
  if (x < eps) return logit(eps);
  if (!(1 - x < eps)) return logit(x);
  ReferenceValue top = scaled(-1, logit(eps));
  top.textbook_terms += 0.25 / eps;
  return top;
}

// The upper kink, 1 - eps, may move by a ULP. As in logit_within, the slope near it magnifies that
// 1 / eps times.
ReferenceValue logit_within_slope(double x, double eps) {
  if (eps < 0 && (x < 0 || x > 1)) return undefined();
  // With an eps of 0 or 1, the chain rule meets zero times a pole.
  if (x < eps || 1 - x < eps) return eps == 0 || eps >= 1 ? singular(0) : straight(0);
  const double slope = 1 / (abs(x) * (1 - x));
  return x > 1 - 2 * eps ? cancelling(slope, slope * (1 + 0.25 / eps)) : slope;
}

// logaddexp, in the base whose natural logarithm is `unit`.
ReferenceValue log_of_sum(double a, double b, double unit) {
  if (std::isinf(a) && a == b) return a;
  const double gap = abs(a - b) * unit;
  const double rest = std::log1p(bounded_exp(-gap)) / unit;
  const double larger = std::max(a, b);
  return from_terms(larger + rest, abs(larger) + rest * (1 + magnification(gap)));
}

// The textbook's slope is e^(a - y), from the rounded result y.
Two log_of_sum_slopes(double a, double b, double unit) {
  if (std::isinf(a) && a == b) return {undefined(), undefined()};
  const double gap = (a - b) * unit;
  const double t = abs(gap) + abs(std::max(a, b) * unit) + 1;
  return {magnified(sigmoid(gap), t), magnified(sigmoid(-gap), t)};
}

Two xlogy_slopes(double a, double b) {
  if (a == 0 && b <= 0) return {undefined(0), undefined(a / b)};
  return b < 0 ? Two{undefined(), undefined()} : Two{std::log(b), a / b};
}

[[gnu::cold]] void add_powers(OperatorList& list) {
  constexpr auto kExp = [](double x) { return bounded_exp(x); };
  define(list, {.name = "exp",
                .summary = "e^x",
                .value = kExp,
                .slopes = kExp,
                .has_exponential_slope = true});
  define(list, {.name = "exp2",
                .summary = "2^x",
                .value = [](double x) { return times_exp(1, x * ln2); },
                .slopes = [](double x) { return times_exp(ln2, x * ln2); },
                .has_exponential_slope = true});
  define(list, {.name = "expm1",
                .summary = "e^x - 1",
                .value = [](double x) { return x > 40 ? bounded_exp(x) : std::expm1(x); },
                .slopes =
                    [](double x) {
                      const double e = bounded_exp(x);
                      return cancelling(e, 1 + abs(e - 1));
                    }});
  define(list, {.name = "pow",
                .summary = "x^exponent",
                .attributes = {{"exponent", 2.0, {"3", "2", "0.5", "-1.5", "2.3", "-2"}}},
                .value = [](double x, double exponent) { return pow_value(x, exponent); },
                .slopes = [](double x, double exponent) { return pow_slope(x, exponent); }});
  define(list, {.name = "rpow",
                .summary = "exponent^x",
                .attributes = {{"exponent", 2.0, {"1.5", "0.3", "10"}}},
                .broken_rule = [](const Attributes& values) -> Broken {
                  if (number(values, "exponent") <= 0)
                    return "exponent, the base, must be positive";
                  return std::nullopt;
                },
                .value = [](double x, double base) { return rpow_value(x, base); },
                .slopes = [](double x,
                             double base) { return scaled(std::log(base), rpow_value(x, base)); }});
  define(list, {.name = "ldexp",
                .summary = "a * 2^b",
                .operands = a_and_b(),
                .value = [](double a, double b) { return times_exp(a, b * ln2); },
                .slopes =
                    [](double a, double b) {
                      return Two{times_exp(1, b * ln2), times_exp(a * ln2, b * ln2)};
                    },
                .slope_budgets = {kShortFormula, kLongFormula}});
}

[[gnu::cold]] void add_logarithms(OperatorList& list) {
  const auto add = [&](const char* name, const char* summary, Formula value, Formula slope,
                       double start = 0) {
    define(list, {.name = name,
                  .summary = summary,
                  .value = value,
                  .slopes = slope,
                  .domain = {start, HUGE_VAL},
                  .usual = Interval{start + kPositiveInputs.low, kPositiveInputs.high}});
  };
  add(
      "log", "the natural logarithm of x", [](double x) { return std::log(x); },
      [](double x) { return 1 / x; });
  add(
      "log2", "the logarithm of x to base 2", [](double x) { return std::log2(x); },
      [](double x) { return 1 / (x * ln2); });
  add(
      "log10", "the logarithm of x to base 10", [](double x) { return std::log10(x); },
      [](double x) { return 1 / (x * std::numbers::ln10); });
  add(
      "log1p", "log(1 + x)", [](double x) { return std::log1p(x); },
      [](double x) { return 1 / (1 + x); }, -1);
  define(list, {.name = "logit",
                .summary = "log(x / (1 - x))",
                .value = [](double x) { return logit(x); },
                .slopes = [](double x) { return 1 / (abs(x) * (1 - x)); },
                .domain = {0, 1},
                .usual = Interval{0.125, 0.875},
                .landmarks = {0.5}});
  define(list, {.name = "logiteps",
                .summary = "logit of x held between eps and 1 - eps",
                .attributes = {{"eps", 0.0, {"0.125", "0.02"}}},
                .value = [](double x, double eps) { return logit_within(x, eps); },
                .slopes = [](double x, double eps) { return logit_within_slope(x, eps); },
                .kinks = [](double /*x*/, double eps) { return Two{eps, 1 - eps}; },
                .usual = Interval{-0.125, 1.125},
                .landmarks = {0.5}});
}

[[gnu::cold]] void add_binary_logarithms(OperatorList& list) {
  // A slope has up to six roundings: the result, a difference, two base changes, e^t and a product.
  define(list, {.name = "logaddexp",
                .summary = "log(e^a + e^b)",
                .operands = a_and_b(),
                .value = [](double a, double b) { return log_of_sum(a, b, 1); },
                .slopes = [](double a, double b) { return log_of_sum_slopes(a, b, 1); },
                .slope_budgets = {kLongFormula}});
  define(list, {.name = "logaddexp2",
                .summary = "log2(2^a + 2^b)",
                .operands = a_and_b(),
                .value = [](double a, double b) { return log_of_sum(a, b, ln2); },
                .slopes = [](double a, double b) { return log_of_sum_slopes(a, b, ln2); },
                .slope_budgets = {kLongFormula}});
  define(list, {.name = "xlogy",
                .summary = "a * log(b), or zero where a is zero",
                .operands = a_and_b(),
                .value = [](double a,
                            double b) { return a == 0 && !std::isnan(b) ? 0 : a * std::log(b); },
                .slopes = [](double a, double b) { return xlogy_slopes(a, b); },
                .usual = kPositiveInputs});
}

}  // namespace

void add_exponentials(OperatorList& list) {
  add_powers(list);
  add_logarithms(list);
  add_binary_logarithms(list);
}

}  // namespace opsweep::elementwise::catalogue
