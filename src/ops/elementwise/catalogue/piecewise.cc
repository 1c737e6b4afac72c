// Functions that round, select, or join straight pieces. At a kink, a slope is PyTorch's.

#include <fmt/format.h>

#include "ops/elementwise/catalogue/definition.h"

namespace opsweep::elementwise::catalogue {
namespace {

double one_if(bool holds) { return holds ? 1 : 0; }
double sign(double x) { return one_if(x > 0) - one_if(x < 0); }

double clamped(double x, double low, double high) {
  return std::isnan(low) || std::isnan(high) ? NAN : std::min(std::max(x, low), high);
}

// The operand that is taken gets the gradient. A tie shares it, and a NaN gives it to both.
Two shares(double winner, double loser) {
  if (winner == loser) return {0.5, 0.5};
  return {one_if(!(winner < loser)), one_if(!(winner > loser))};
}

Broken falling_limits(const Attributes& values) {
  const double low = number(values, "min_val");
  const double high = number(values, "max_val");
  if (low > high) return fmt::format("min_val {} is above max_val {}", low, high);
  return std::nullopt;
}

Broken negative_lambd(const Attributes& values) {
  if (number(values, "lambd") < 0) return "lambd must not be negative";
  return std::nullopt;
}

[[gnu::cold]] void define_exact(OperatorList& list, Definition function) {
  function.value_budget = kExact;
  function.slope_budgets = {kExact};
  define(list, function);
}

[[gnu::cold]] void add_steps(OperatorList& list) {
  const auto add = [&](const char* name, const char* summary, Formula value,
                       Formula slope = kFlat) {
    // Ties, the last fractions of f32, and the limits of integer types.
    define_exact(list, {.name = name,
                        .summary = summary,
                        .value = value,
                        .slopes = slope,
                        .landmarks = {0.5, -0.5, 1.5, -2.5, 3, -3, 0x1p22 + 0.5, 0x1p23, -0x1p23,
                                      0x1p24, 0x1p31, -0x1p31}});
  };
  add("floor", "x rounded down", [](double x) { return std::floor(x); });
  add("ceil", "x rounded up", [](double x) { return std::ceil(x); });
  add("trunc", "x rounded toward zero", [](double x) { return std::trunc(x); });
  add("round", "x rounded to the nearest integer, ties to even",
      [](double x) { return std::nearbyint(x); });
  add("frac", "x - trunc(x)", [](double x) { return x - std::trunc(x); }, [] { return 1.0; });
  define_exact(list, {.name = "sign",
                      .summary = "1 where x > 0, -1 where x < 0, else zero",
                      .value = [](double x) { return std::isnan(x) ? singular(0) : sign(x); },
                      .slopes = kFlat});
  define_exact(list, {.name = "fill",
                      .summary = "value, whatever x is",
                      .attributes = {{"value", 1.0, {"-0.3", "2.5"}}},
                      .unbounded = {"value"},
                      .value = [](double /*x*/, double value) { return value; },
                      .slopes = kFlat});
  define_exact(
      list,
      {.name = "fill_zero", .summary = "zero, whatever x is", .value = kFlat, .slopes = kFlat});
}

[[gnu::cold]] void add_selections(OperatorList& list) {
  define_exact(list, {.name = "abs",
                      .summary = "|x|",
                      .value = [](double x) { return abs(x); },
                      .slopes = [](double x) { return sign(x); },
                      .kinks = kAtZero});
  define_exact(list, {.name = "relu",
                      .summary = "max(x, 0)",
                      .value = [](double x) { return x < 0 ? 0 : x; },
                      .slopes = [](double x) { return one_if(!(x <= 0)); },
                      .kinks = kAtZero});
  define_exact(list, {.name = "relu6",
                      .summary = "x held between 0 and 6",
                      .value = [](double x) { return clamped(x, 0, 6); },
                      .slopes = [](double x) { return one_if(0 < x && x < 6); },
                      .kinks = [] { return Two{0, 6}; }});
  constexpr auto kClamped = [](double x, double low, double high) { return clamped(x, low, high); };
  constexpr auto kAtLimits = [](double /*x*/, double low, double high) { return Two{low, high}; };
  define_exact(
      list,
      {.name = "hardtanh",
       .summary = "x held between min_val and max_val",
       .attributes = {{"min_val", -1.0, {"-0.75", "-1"}}, {"max_val", 1.0, {"2.5", "1"}}},
       .broken_rule = falling_limits,
       .unbounded = {"min_val", "max_val"},
       .value = kClamped,
       .slopes = [](double x, double low, double high) { return one_if(low < x && x < high); },
       .kinks = kAtLimits});
  for (const char* name : {"clamp", "clip"}) {
    define_exact(
        list,
        {.name = name,
         .summary = "min(max(x, min), max); a limit is a scalar, a tensor or absent",
         .operands = {{"x"}, {"min", Role::value, -HUGE_VAL}, {"max", Role::value, HUGE_VAL}},
         .attributes = {{"min", std::nullopt, {"tensor", "-0.75", "none"}},
                        {"max", std::nullopt, {"tensor", "2.3", "none"}}},
         .value = kClamped,
         .slopes = [](double x, double low, double high) { return one_if(low <= x && x <= high); },
         .kinks = kAtLimits});
  }
  define_exact(
      list, {.name = "threshold",
             .summary = "x where x > threshold, else value",
             .attributes = {{"threshold", 0.0, {"0.3", "-1.5"}}, {"value", 0.0, {"-2.3", "0"}}},
             .unbounded = {"threshold", "value"},
             .value = [](double x, double limit, double value) { return x <= limit ? value : x; },
             .slopes = [](double x, double limit) { return one_if(!(x <= limit)); },
             .kinks = [](double /*x*/, double limit) { return limit; }});
}

[[gnu::cold]] void add_choices(OperatorList& list) {
  constexpr auto kAtTie = [](double /*a*/, double b) { return b; };
  define_exact(list, {.name = "max",
                      .summary = "the larger of a and b",
                      .operands = a_and_b(),
                      .value = [](double a, double b) { return clamped(a, b, HUGE_VAL); },
                      .slopes = [](double a, double b) { return shares(a, b); },
                      .kinks = kAtTie,
                      .shares_gradient = true});
  define_exact(list, {.name = "min",
                      .summary = "the smaller of a and b",
                      .operands = a_and_b(),
                      .value = [](double a, double b) { return clamped(a, -HUGE_VAL, b); },
                      .slopes = [](double a, double b) { return shares(-a, -b); },
                      .kinks = kAtTie,
                      .shares_gradient = true});
  define_exact(list,
               {.name = "where",
                .summary = "a where cond holds, else b",
                .operands = {{"cond", Role::condition}, {"a"}, {"b"}},
                .value = [](double cond, double a, double b) { return cond != 0 ? a : b; },
                .slopes = [](double cond) { return Two{one_if(cond != 0), one_if(cond == 0)}; }});
  define_exact(list, {.name = "assign",
                      .summary = "a, in place of the optional b",
                      .operands = {{"a"}, {"b", Role::value, 0}},
                      .attributes = {{"b", std::nullopt, {"tensor", "none"}}},
                      .value = [](double a) { return a; },
                      .slopes = [] { return Two{1, 0}; }});
}

[[gnu::cold]] void add_shrinkers(OperatorList& list) {
  Definition shrink{.name = "hardshrink",
                    .summary = "x where |x| > lambd, else zero",
                    .attributes = {{"lambd", 0.5, {"1.3", "0.5"}}},
                    .unbounded = {"lambd"},
                    .value = [](double x, double lambd) { return abs(x) <= lambd ? 0 : x; },
                    .slopes = [](double x, double lambd) { return one_if(!(abs(x) <= lambd)); },
                    .kinks = [](double /*x*/, double lambd) { return Two{-lambd, lambd}; },
                    .slope_budgets = {kExact}};
  define_exact(list, shrink);
  shrink.name = "softshrink";
  shrink.broken_rule = negative_lambd;
  shrink.summary = "x moved toward zero by lambd, and no further";
  shrink.value = [](double x, double lambd) -> ReferenceValue {
    return abs(x) <= lambd ? 0 : cancelling(x - std::copysign(lambd, x), abs(x) + lambd);
  };
  define(list, shrink);
}

}  // namespace

void add_piecewise(OperatorList& list) {
  add_steps(list);
  add_selections(list);
  add_choices(list);
  add_shrinkers(list);
}

}  // namespace opsweep::elementwise::catalogue
