// Audits the float64 references. MPFR differentiates each forward function numerically, so the
// audit shares no derivative formula with them.

#include <functional>

#include "testing/big.h"
#include "testing/calls.h"

namespace opsweep::test {
namespace {

constexpr double kStep = 0x1p-240;

Big clamped(const Big& x, const Big& low, const Big& high) {
  return Big::of(mpfr_min, Big::of(mpfr_max, x, low), high);
}

// Past 10^6, far outside the range of f32, it goes on along its tangent to stay within MPFR's.
Big exponential(const Big& x) {
  const Big near = clamped(x, -1e6, 1e6);
  return Big::of(mpfr_exp, near) * (1 + (x - near));
}

Big gelu(const Big& x, bool uses_tanh) {
  if (uses_tanh) {
    const Big u =
        Big::of(mpfr_sqrt, 2 / Big::of(mpfr_const_pi)) * (x + Big(44715) / 1e6 * x * x * x);
    return x * (1 + Big::of(mpfr_tanh, clamped(u, -1e6, 1e6))) / 2;
  }
  return x * (1 + Big::of(mpfr_erf, x / Big::of(mpfr_sqrt, Big(2)))) / 2;
}

Big forward(const Call& call, const std::vector<Big>& v) {
  const std::string& op = call.signature->name;
  const auto attribute = [&](const char* name) { return Big(number(call.attributes, name)); };
  const Big& x = v[0];
  if (op == "elu_bw") return 0 < x ? x : attribute("alpha") * (exponential(x) - 1);
  if (op == "celu_bw") {
    return 0 < x ? x : attribute("alpha") * (exponential(x / attribute("alpha")) - 1);
  }
  if (op == "floor_bw") return Big::of(mpfr_rint_floor, x);
  if (op == "round_bw") return Big::of(mpfr_rint_roundeven, x);
  if (op == "hardtanh_bw") return clamped(x, attribute("min_val"), attribute("max_val"));
  if (op == "hardswish_bw") return x * clamped(x + 3, 0, 6) / 6;
  if (op == "silu_bw") return x / (1 + exponential(0 - x));
  if (op == "asinh_bw") return Big::of(mpfr_asinh, x);
  if (op == "gelu_bw") return gelu(x, call.attributes.at("approximate") == AttributeValue("tanh"));
  if (op == "addcmul_bw") return v[0] + attribute("value") * v[1] * v[2];
  if (op == "addcdiv_bw") return v[0] + attribute("value") * v[1] / v[2];
  if (op == "where_bw") return v[0].rounded() != 0 ? v[1] : v[2];
  if (op == "lerp_bw") return v[0] + (v.size() == 3 ? v[2] : attribute("weight")) * (v[1] - v[0]);
  ADD_FAILURE() << op << " needs a forward function here";
  return 0;
}

// Taken just to the left of the point, which stays clear of the steps of floor and round.
double slope(const Call& call, const Floats& point, std::size_t operand) {
  const auto at = [&](double steps) {
    std::vector<Big> moved;
    moved.reserve(point.size());
    for (std::size_t k = 0; k < point.size(); ++k) {
      moved.push_back(Big(point[k]) + (k == operand ? -steps * kStep : 0));
    }
    return forward(call, moved);
  };
  return ((at(1) - at(2)) / kStep).rounded();
}

void audit(const Variant& variant, const std::function<Floats()>& draw) {
  const Call call = generate_call(variant, [&](std::size_t input) {
    const Floats values = draw();
    return vector_of(input == 0 ? Floats(values.size(), 1) : values);
  });
  std::vector<Floats> points(call.inputs[0]->size());
  for (const std::optional<Tensor>& input : std::span(call.inputs).subspan(1)) {
    const Floats values = input ? input->values() : Floats{};
    for (std::size_t i = 0; i < values.size(); ++i) points[i].push_back(values[i]);
  }
  for (std::size_t k = 0; k < call.outputs.size(); ++k) {
    if (!call.outputs[k]) continue;
    const std::vector<double> reference = reference_of(call, k);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double truth = slope(call, points[i], call.signature->outputs[k].like - 1);
      // No f32 gradient brings a slope beyond these limits into the range of f32.
      const auto visible = [](double value) {
        return std::abs(value) < 0x1p-290 ? 0 : std::clamp(value, -0x1p290, 0x1p290);
      };
      // The strict bound is over 2^-22 of a slope. Exponents up to 300 magnify float64's 2^-53, and
      // so does cancellation near a root.
      ASSERT_NEAR(visible(reference[i]), visible(truth), 0x1p-40 * std::abs(visible(truth)))
          << variant.name() << ", output " << k << " at " << testing::PrintToString(points[i]);
    }
  }
}

Floats finite_draw(Random& random) {
  Floats values = random_bits(40, random);
  for (float& value : values) value = std::isfinite(value) ? value : 2;
  for (const double reach : {2.0, 20.0, 200.0}) {
    std::ranges::copy(uniform(20, -reach, reach, random), std::back_inserter(values));
  }
  for (const float extreme : {0x1p-149F, 0x1p-126F, 0x1.FFFFFEp127F, 499.0F, 501.0F}) {
    values.insert(values.end(), {extreme, -extreme});
  }
  std::ranges::shuffle(values, random);
  return values;
}

TEST(Reference, IsTheDerivativeOfTheForwardFunction) {
  Random random(1);
  for (const Variant& variant : variants()) audit(variant, [&] { return finite_draw(random); });
}

TEST(Reference, HoldsForExtremeAttributes) {
  Random random(2);
  for (const double value : {0x1p-126, -0x1p-126, 0x1.FFFFFEp127, -1e30}) {
    for (const Variant& variant :
         {Variant{"elu_bw", {{"alpha", value}}}, Variant{"addcmul_bw", {{"value", value}}},
          Variant{"addcdiv_bw", {{"value", value}}}, Variant{"lerp_bw", {{"weight", value}}}}) {
      audit(variant, [&] { return finite_draw(random); });
    }
    audit({"celu_bw", {{"alpha", value}}},
          [&] { return uniform(100, -std::min(400 * std::abs(value), 3e38), 0, random); });
  }
}

std::vector<double> at(const Variant& variant, const Floats& x, float grad = 1) {
  return reference_of(make_call(variant, {vector_of(Floats(x.size(), grad)), vector_of(x)}));
}

TEST(Reference, TakesPyTorchsValuesAtKinks) {
  using Doubles = std::vector<double>;
  EXPECT_EQ(at({"elu_bw", {{"alpha", 2.0}}}, {0, -0.0F}), (Doubles{2, 2}));
  EXPECT_EQ(at({"celu_bw", {{"alpha", 2.0}}}, {0}), Doubles{1});
  EXPECT_EQ(at({"hardtanh_bw"}, {-1, 1}), (Doubles{0, 0}));
  EXPECT_EQ(at({"hardswish_bw"}, {-3, 3}), (Doubles{0, 1}));
  EXPECT_EQ(at({"floor_bw"}, {1, kNan}, kNan), (Doubles{0, 0}));
}

TEST(Reference, TakesLimitsAtInfinity) {
  using Doubles = std::vector<double>;
  for (const Variant& variant :
       {Variant{"elu_bw"}, Variant{"celu_bw"}, Variant{"silu_bw"}, Variant{"hardswish_bw"},
        Variant{"gelu_bw"}, Variant{"gelu_bw", {{"approximate", "tanh"}}}}) {
    EXPECT_EQ(at(variant, {-kInf, kInf}), (Doubles{0, 1})) << variant.name();
  }
  EXPECT_EQ(at({"asinh_bw"}, {-kInf, kInf}), (Doubles{0, 0}));
  EXPECT_EQ(at({"celu_bw", {{"alpha", -1.0}}}, {-kInf}), Doubles{HUGE_VAL});
}

TEST(Reference, KeepsAnInfiniteGradientThroughTheSmallestSlopes) {
  EXPECT_EQ(at({"elu_bw"}, {-3e38F}, kInf)[0], HUGE_VAL);
  EXPECT_EQ(at({"silu_bw"}, {-3e38F}, kInf)[0], -HUGE_VAL);
  EXPECT_EQ(at({"gelu_bw"}, {-3e38F}, kInf)[0], -HUGE_VAL);
}

}  // namespace
}  // namespace opsweep::test
