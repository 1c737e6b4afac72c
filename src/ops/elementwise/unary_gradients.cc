// Contracts of the gradients of unary functions: dx = grad * slope(x).

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/elementwise/gradient.h"

namespace opsweep::elementwise {
namespace {

using std::abs;

// Beyond e^-500 and e^500, a product with any f32 gradient and attribute is outside f32 anyway.
// Stopping there keeps a slope finite and not zero; only an infinite argument reaches the limit.
double bounded_exp(double x) { return std::exp(std::isinf(x) ? x : std::clamp(x, -500.0, 500.0)); }

Slope straight(double slope) { return {slope, abs(slope), abs(slope)}; }

// factor * e^t. Libraries often take it from the forward result, as factor * (expm1(t) + 1).
// Two roundings in t move a growing e^t by t * epsilon, which four ULPs of t / 2 more terms cover.
// Those terms stop at 16, or the bound would pass the result itself in bf16 and admit zero.
Slope exponential(double factor, double t) {
  const double e = bounded_exp(t);
  const double magnified = std::clamp(t / 2, 0.0, 16.0) * e;
  return {factor * e, abs(factor) * (1 + abs(e - 1) + magnified), abs(factor) * e};
}

Slope elu(double x, const Point& point) {
  return x > 0 ? straight(1) : exponential(point.attributes[0], x);
}

Slope celu(double x, const Point& point) {
  return x > 0 ? straight(1) : exponential(1, x / point.attributes[0]);
}

Slope flat(double /*x*/, const Point& /*point*/) { return straight(0); }

Slope hardtanh(double x, const Point& point) {
  return straight(point.attributes[0] < x && x < point.attributes[1] ? 1 : 0);
}

Slope hardswish(double x, const Point& /*point*/) {
  if (x <= -3) return straight(0);
  if (x >= 3) return straight(1);
  return {x / 3 + 0.5, abs(x) / 3 + 0.5, abs(x) / 3 + 0.5};
}

Slope asinh(double x, const Point& /*point*/) { return straight(1 / std::hypot(x, 1.0)); }

// s = sigmoid(u), and its derivative s * (1 - s) without the cancellation.
std::pair<double, double> sigmoid_and_derivative(double u) {
  const double e = bounded_exp(-abs(u));
  return {(u < 0 ? e : 1) / (1 + e), e / ((1 + e) * (1 + e))};
}

// The gated functions x * gate(x) tend to slopes 0 and 1. Past this |x| the tails are far below
// anything that f32 holds, so the tail at this point stands for all of them.
constexpr double kGateLimit = 500;

Slope silu(double x, const Point& /*point*/) {
  if (std::isinf(x)) return straight(x > 0 ? 1 : 0);
  x = std::clamp(x, -kGateLimit, kGateLimit);
  const auto [s, ds] = sigmoid_and_derivative(x);
  // The textbook's s + x * s * (1 - s) has no rounding error left in 1 - s once s is 1.
  return {s + x * ds, s + (x < 20 ? abs(x) * s * (1 + s) : 0), s + abs(x) * ds};
}

Slope exact_gelu(double x) {
  x = std::clamp(x, -30.0, 30.0);  // e^-450
  const double cdf = std::erfc(-x / std::numbers::sqrt2) / 2;
  const double pdf = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return {cdf + x * pdf, 0.5 + abs(cdf - 0.5) + abs(x) * pdf, cdf + abs(x) * pdf};
}

// x/2 * (1 + tanh(u)), which is x * sigmoid(2u).
Slope tanh_gelu(double x) {
  constexpr double kCubic = 0.044715;
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  x = std::clamp(x, -kGateLimit, kGateLimit);
  const double du = kScale * (1 + 3 * kCubic * x * x);
  const auto [s, ds] = sigmoid_and_derivative(2 * kScale * (x + kCubic * x * x * x));
  const double t = 2 * s - 1;
  const double textbook = (1 + abs(t) + (abs(x) < 6 ? abs(x) * du * (1 + t * t) : 0)) / 2;
  return {s + 2 * x * du * ds, textbook, s + 2 * abs(x) * du * ds};
}

Slope gelu(double x, const Point& point) {
  if (std::isinf(x)) return straight(x > 0 ? 1 : 0);
  return point.attributes[0] == 0 ? exact_gelu(x) : tanh_gelu(x);
}

template <Slope (*kSlope)(double, const Point&)>
GradientContract unary(const char* name, const char* summary, int budget) {
  return {.signature = {.name = name,
                        .summary = summary,
                        .inputs = {{"grad", Role::gradient}, {"x"}},
                        .outputs = {{"dx", 1}}},
          .slopes = [](const Point& at, Slopes& out) { out[0] = kSlope(at.operands[0], at); },
          .budgets = {budget}};
}

GradientContract elu_contract() {
  auto op = unary<elu>("elu_bw", "grad where x > 0, else grad * alpha * exp(x)", kShortFormula);
  op.signature.attributes = {{"alpha", 1.0}};
  op.kinks = [](const Point& at) { return std::vector<Kink>{{0, at.attributes[0], 1}}; };
  op.straight_slopes = {1};
  op.swept_attributes = {{"alpha", {"1.5", "0.3", "1", "-2.25"}}};
  return op;
}

GradientContract celu_contract() {
  auto op = unary<celu>("celu_bw", "grad where x > 0, else grad * exp(x / alpha)", kShortFormula);
  op.signature.attributes = {{"alpha", 1.0}};
  op.signature.broken_rule = [](const Attributes& values) -> std::optional<std::string> {
    if (number(values, "alpha") == 0) return "alpha must not be zero";
    return std::nullopt;
  };
  op.kinks = [](const Point&) { return std::vector<Kink>{{0, 1, 1}}; };
  op.straight_slopes = {1};
  op.swept_attributes = {{"alpha", {"1.5", "0.3", "1", "3.75"}}};
  return op;
}

GradientContract step_contract(const char* name) {
  auto op = unary<flat>(name, "zero, whatever grad and x are", kExact);
  op.straight_slopes = {0};
  return op;
}

GradientContract hardtanh_contract() {
  auto op = unary<hardtanh>("hardtanh_bw", "grad where min_val < x < max_val, else zero", kExact);
  op.signature.attributes = {{"min_val", -1.0}, {"max_val", 1.0}};
  op.signature.broken_rule = [](const Attributes& values) -> std::optional<std::string> {
    const double low = number(values, "min_val");
    const double high = number(values, "max_val");
    if (low > high) return fmt::format("min_val {} is above max_val {}", low, high);
    return std::nullopt;
  };
  op.kinks = [](const Point& at) {
    return std::vector<Kink>{{at.attributes[0], 0, 1}, {at.attributes[1], 1, 0}};
  };
  op.straight_slopes = {0, 1};
  op.swept_attributes = {{"min_val", {"-0.75", "-1"}}, {"max_val", {"2.5", "1"}}};
  return op;
}

GradientContract hardswish_contract() {
  auto op = unary<hardswish>("hardswish_bw",
                             "grad * (x / 3 + 1/2) where -3 < x < 3; zero below "
                             "and grad above",
                             kShortFormula);
  op.kinks = [](const Point&) { return std::vector<Kink>{{-3, 0, -0.5}, {3, 1.5, 1}}; };
  op.straight_slopes = {0, 1};
  return op;
}

GradientContract gelu_contract() {
  auto op =
      unary<gelu>("gelu_bw", "gradient of x * cdf(x), exact or in its tanh form", kShortFormula);
  op.signature.attributes = {{"approximate", "none", {"none", "tanh"}}};
  op.swept_attributes = {{"approximate", {"tanh", "none"}}};
  return op;
}

}  // namespace

void add_unary_gradients(OperatorList& list) {
  for (const GradientContract& contract : {
           elu_contract(),
           celu_contract(),
           step_contract("floor_bw"),
           step_contract("round_bw"),
           hardtanh_contract(),
           hardswish_contract(),
           gelu_contract(),
           unary<silu>("silu_bw", "gradient of x * sigmoid(x)", kShortFormula),
           unary<asinh>("asinh_bw", "grad / sqrt(x^2 + 1)", kShortFormula),
       }) {
    list.push_back(make_operator(contract));
  }
}

}  // namespace opsweep::elementwise
