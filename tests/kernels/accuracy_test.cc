// The native kernels under the strict judge.

#include "opsweep/error.h"
#include "testing/calls.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using enum DType;

// Of an operator with one tensor operand, with `grad` if it takes one.
Call unary_call(const Variant& variant, const Tensor& grad, const Tensor& x) {
  return with_native_results(generate_call(
      variant, [&](std::size_t input) { return input == 0 && variant.is_gradient() ? grad : x; }));
}

bool is_unary(const Variant& variant) { return variant.operand_count() == 1; }

double native(const Variant& variant, DType dtype, const Floats& inputs, std::size_t output = 0) {
  const Call call = with_native_results(
      generate_call(variant, [&](std::size_t i) { return vector_of({inputs[i]}, dtype); }));
  return call.outputs[output]->values()[0];
}

ON_EVERY_INSTRUCTION_SET(Accuracy);

TEST_P(Accuracy, HoldsForEverySixteenBitInput) {
  Random random(1);
  for (const DType dtype : {bf16, f16}) {
    const Tensor x = all_patterns(dtype);
    const Tensor grad = vector_of(uniform(65536, -4096, 4096, random), dtype);
    for (const Variant& variant : variants()) {
      if (!is_unary(variant)) continue;
      EXPECT_TRUE(passes(unary_call(variant, grad, x)))
          << variant.name() << " " << to_string(dtype);
    }
  }
}

TEST_P(Accuracy, HoldsForRandomBits) {
  Random random(2);
  for (const Variant& variant : variants()) {
    for (const DType dtype : kKernelTypes) {
      const Geometry geometry({32, 67}, dtype, simplest_placement(dtype));
      const Call call = generate_call(variant, [&](std::size_t) {
        Tensor tensor(geometry);
        for (std::byte& byte : tensor.buffer(0)) byte = static_cast<std::byte>(random());
        return tensor;
      });
      EXPECT_TRUE(passes(with_native_results(call))) << variant.name() << " " << to_string(dtype);
    }
  }
}

TEST_P(Accuracy, HoldsForDenseSinglePrecisionInputs) {
  Random random(3);
  for (const Variant& variant : variants()) {
    for (const double reach : {1.0, 12.0, 200.0}) {
      const Call call = generate_call(variant, [&](std::size_t input) {
        // Gradients of every size bring the far tails of the slopes back into range.
        return vector_of(input == 0 && variant.is_gradient() && reach > 100
                             ? random_bits(4099, random)
                             : uniform(4099, -reach, reach, random));
      });
      EXPECT_TRUE(passes(with_native_results(call))) << variant.name();
    }
  }
}

TEST_P(Accuracy, HoldsForEveryCombinationOfSpecialValues) {
  for (const Variant& variant : variants()) {
    for (const DType dtype : kPlainTypes) {
      Floats values = special_values(dtype);
      if (variant.operand_count() > 2) {
        std::erase_if(values,
                      [](float v) { return v < -1 ? v > -kInf : v > 0.5 && v < 99 && v != 1; });
      }
      const Call call = with_native_results(crossed_call(variant, values, dtype));
      for (const Profile profile : kProfiles) {
        EXPECT_TRUE(passes(call, profile)) << variant.name() << " " << to_string(dtype);
      }
    }
  }
}

bool breaks_a_rule(const Variant& variant) {
  const Call call = generate_call(variant, [](std::size_t) { return vector_of({1}); });
  try {
    std::ignore = find_operator(variant.op).check_call(call.inputs, call.outputs, call.attributes);
    return false;
  } catch (const InvalidError& error) {
    // Each value below is in the range of f32, so only the operator's own rule may refuse it.
    EXPECT_EQ(std::string_view(error.what()).find("f32"), std::string_view::npos) << error.what();
    return true;
  }
}

TEST_P(Accuracy, HoldsForExtremeAttributes) {
  Random random(4);
  for (const Variant& usual : variants()) {
    const std::vector<Attribute>& attributes = usual.signature().attributes;
    for (const double value : {0.0, 0x1p-126, -0x1.3p-126, 1e-30, -1e-7, 1 - 1e-12, 1e9, -1e30,
                               0x1.FFFFFEp127, -0x1.FFFFFEp127}) {
      if (attributes.empty()) break;
      const Attribute& attribute = attributes[random() % attributes.size()];
      if (!attribute.choices.empty() || attribute.is_integer()) continue;
      Variant variant = usual;
      variant.attributes[attribute.name] = value;
      if (breaks_a_rule(variant)) continue;
      // A third of the operands are of the attribute's size, which makes them subnormal at times.
      const double reach = std::min(200 * std::abs(value), 3e38);
      const Floats specials = special_values(f32);
      const Call call = generate_call(variant, [&](std::size_t input) {
        Floats values = random_bits(900, random);
        if (input > 0 || !variant.is_gradient()) {
          std::ranges::copy(uniform(300, -reach, reach / 4, random), values.begin());
        }
        for (int i = 600; i < 900; ++i) values[i] = specials[random() % specials.size()];
        return vector_of(values);
      });
      EXPECT_TRUE(passes(with_native_results(call))) << variant.name();
    }
  }
}

TEST_P(Accuracy, HoldsAroundKinksAndRoots) {
  Floats x;
  for (const float centre : {-7.0F, -3.0F, -2.4570247F, -1.5F, -1.2784646F, -1.0F, -0.7524614F,
                             -0.7517915F, -0.504083F, -0.3F, 0.0F, 0.5F, 0.9966256F, 1.0F,
                             1.4616321F, 1.5707964F, 2.0F, 2.3F, 3.0F, 8.0F, 0x1p20F,
                             // The f32 value that is nearest to a multiple of pi / 2.
                             0x1.F37C8Ap95F}) {
    float value = centre;
    for (int i = 0; i < 16; ++i) value = std::nextafter(value, -kInf);
    for (int i = 0; i < 33; ++i, value = std::nextafter(value, kInf)) x.push_back(value);
  }
  for (const Variant& variant : variants()) {
    if (!is_unary(variant)) continue;
    for (const float grad : {1.0F, -3e38F, kInf}) {
      EXPECT_TRUE(passes(unary_call(variant, vector_of(Floats(x.size(), grad)), vector_of(x))))
          << variant.name();
    }
  }
}

TEST_P(Accuracy, HoldsWhereOtherLibrariesFail) {
  EXPECT_EQ(native({"asinh_bw"}, f16, {1, 256}), 0.00390625);
  EXPECT_EQ(native({"gelu_bw", {{"approximate", "tanh"}}}, f16, {1, 147.875}), 1);
  EXPECT_EQ(native({"silu_bw"}, f16, {1024, 64}), 1024);
  EXPECT_EQ(native({"elu_bw", {{"alpha", 2.0}}}, bf16, {1, 0}), 2);
  EXPECT_EQ(native({"addcdiv_bw"}, f32, {-1, 0, 1, 0}, 1), -HUGE_VAL);
  EXPECT_EQ(native({"addcdiv_bw"}, f32, {-1, 0, 1, 0}, 2), HUGE_VAL);
  EXPECT_EQ(native({"rsqrt_bw"}, f32, {1, 0}), -HUGE_VAL);
  EXPECT_NEAR(native({"sigmoid_bw"}, bf16, {1, 6.25}), 0.001923, 0.000004);
  const Call reciprocals =
      with_native_results(make_call({"reciprocal"}, {vector_of({1, 2, 4, 8}, bfp8)}));
  EXPECT_EQ(reciprocals.outputs[0]->values(), (Floats{1, 0.5, 0.25, 0.125}));
  const Call roots = with_native_results(make_call({"rsqrt"}, {vector_of({1, 4, 16, 64}, bfp8)}));
  EXPECT_EQ(roots.outputs[0]->values(), (Floats{1, 0.5, 0.25, 0.125}));
  const Call nans = with_native_results(
      make_call({"elu_bw"}, {vector_of(Floats(67, 1)), vector_of(Floats(67, kNan))}));
  for (const float value : nans.outputs[0]->values()) EXPECT_TRUE(std::isnan(value));
}

}  // namespace
}  // namespace opsweep::test
