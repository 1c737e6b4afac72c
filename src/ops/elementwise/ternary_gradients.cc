// Contracts of the gradients of functions of three operands. float64 holds every product and
// quotient of these f32 values, so the formulas need no care for range.

#include <cmath>

#include "ops/elementwise/gradient.h"

namespace opsweep::elementwise {
namespace {

using std::abs;

Slope product(double slope, bool at_pole = false) {
  return {slope, abs(slope), abs(slope), at_pole};
}

Slope difference(double a, double b) { return {a - b, abs(a) + abs(b), abs(a) + abs(b)}; }

GradientContract scaled_sum(std::string name, std::string summary) {
  return {.signature = {.name = std::move(name),
                        .summary = std::move(summary),
                        .inputs = {{"grad", Role::gradient}, {"a"}, {"b"}, {"c"}},
                        .outputs = {{"da", 1}, {"db", 2}, {"dc", 3}},
                        .attributes = {{"value", 1.0}}},
          .budgets = {kExact, kShortFormula, kShortFormula},
          .swept_attributes = {{"value", {"1.5", "-0.3", "1"}}}};
}

GradientContract addcmul_contract() {
  auto op = scaled_sum("addcmul_bw", "gradients of a + value * b * c");
  op.slopes = [](const Point& at, Slopes& out) {
    const auto [a, b, c] = at.operands;
    out = {product(1), product(at.attributes[0] * c), product(at.attributes[0] * b)};
  };
  return op;
}

GradientContract addcdiv_contract() {
  auto op = scaled_sum("addcdiv_bw", "gradients of a + value * b / c");
  // dc rounds six times: value, its product with grad, c * c, the reciprocal, and two products.
  op.budgets[2] = kLongFormula;
  op.slopes = [](const Point& at, Slopes& out) {
    const auto [a, b, c] = at.operands;
    const double value = at.attributes[0];
    out = {product(1), product(value / c, c == 0), product(-value * b / (c * c), c == 0)};
  };
  op.forward = [](const Point& at) { return at.operands[1] / at.operands[2]; };
  return op;
}

GradientContract where_contract() {
  return {
      .signature = {.name = "where_bw",
                    .summary = "grad to a where cond holds, and to b elsewhere",
                    .inputs = {{"grad", Role::gradient}, {"cond", Role::condition}, {"a"}, {"b"}},
                    .outputs = {{"da", 2}, {"db", 3}}},
      .slopes =
          [](const Point& at, Slopes& out) {
            const bool holds = at.operands[0] != 0;
            out = {product(holds ? 1 : 0), product(holds ? 0 : 1)};
          },
      .budgets = {kExact, kExact}};
}

GradientContract lerp_contract() {
  return {.signature =
              {.name = "lerp_bw",
               .summary = "gradients of a + weight * (b - a); weight may be a scalar",
               .inputs = {{"grad", Role::gradient}, {"a"}, {"b"}, {"weight", Role::value, true}},
               .outputs = {{"da", 1}, {"db", 2}, {"dweight", 3}},
               .attributes = {{"weight"}}},
          .slopes =
              [](const Point& at, Slopes& out) {
                const auto [a, b, weight] = at.operands;
                out = {difference(1, weight), product(weight), difference(b, a)};
              },
          .budgets = {kShortFormula, kShortFormula, kShortFormula},
          .swept_attributes = {{"weight", {"tensor", "0.3", "-1.75"}}}};
}

}  // namespace

void add_ternary_gradients(OperatorList& list) {
  for (const auto& op :
       {addcmul_contract(), addcdiv_contract(), where_contract(), lerp_contract()}) {
    list.push_back(make_operator(op));
  }
}

}  // namespace opsweep::elementwise
