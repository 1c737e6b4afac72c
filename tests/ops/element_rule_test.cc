// Each bound, from both sides, on single elements.

#include "ops/probe.h"

namespace opsweep::test {
namespace {

using enum DType;

TEST(Bounds, InSixteenBitsAreFourUlpsAndOne) {
  for (const DType dtype : {bf16, f16}) {
    const double ulp = float_format(dtype).epsilon();
    const Probe probe{elu(), dtype, {1.5, 2}};
    for (const double side : {-ulp, ulp}) {
      EXPECT_EQ(probe(1.5 + side), "pass/pass");
      EXPECT_EQ(probe(1.5 + 2 * side), "pass/value");
      EXPECT_EQ(probe(1.5 + 4 * side), "pass/value");
      EXPECT_EQ(probe(1.5 + 5 * side), "value/value");
    }
  }
}

TEST(Bounds, InSinglePrecisionAreSixteenUlpsAndFour) {
  const Probe probe{elu(), f32, {1.5, 2}};
  EXPECT_EQ(probe(1.5 + 4 * 0x1p-23), "pass/pass");
  EXPECT_EQ(probe(1.5 + 5 * 0x1p-23), "pass/value");
  EXPECT_EQ(probe(1.5 - 16 * 0x1p-23), "pass/value");
  EXPECT_EQ(probe(1.5 - 17 * 0x1p-23), "value/value");
}

TEST(Bounds, OfTheFormulaThatRoundsSixTimesAreEightUlps) {
  const Probe dc{{"addcdiv_bw"}, bf16, {1, 0, -1.5, 1}, 2};
  EXPECT_EQ(dc(1.5 + 8 * 0x1p-7), "pass/value");
  EXPECT_EQ(dc(1.5 + 9 * 0x1p-7), "value/value");
}

TEST(Bounds, OfSelectionsAreZero) {
  EXPECT_EQ((Probe{{"hardtanh_bw"}, bf16, {1, 0.5}}(1)), "pass/pass");
  EXPECT_EQ((Probe{{"hardtanh_bw"}, bf16, {1, 0.5}}(1 - 0x1p-8)), "value/value");
  EXPECT_EQ((Probe{{"addcmul_bw"}, f32, {1, 1, 1, 1}}(1 + 0x1p-23)), "value/value");
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {1, 0.5}}(0x1p-149)), "value/value");
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {1, 0.5}}(-0.0)), "pass/pass");
}

TEST(Bounds, OfASelectionIntoANarrowerTypeNeedTiesToGoToEven) {
  Call call = make_call({"hardtanh_bw"}, {vector_of({1 + 0x1p-8F}), vector_of({0}, bf16)});
  call.outputs[0]->write(0, Floats{1});
  EXPECT_TRUE(passes(call));
  call.outputs[0]->write(0, Floats{1 + 0x1p-7F});
  EXPECT_EQ(verdict(judge(call, Profile::standard)), "value");
}

TEST(Bounds, FollowTheTextbooksTermsOnlyInTheStandardProfile) {
  const Probe saturated{elu(), f32, {1, -40}};
  EXPECT_EQ(saturated(std::exp(-40.0)), "pass/pass");
  EXPECT_EQ(saturated(0), "pass/value");
  EXPECT_EQ(saturated(1e-5), "value/value");
  const Probe cancelling{{"hardswish_bw"}, f32, {1, -1.5}};
  EXPECT_EQ(cancelling(4 * 0x1p-23), "pass/pass");
  EXPECT_EQ(cancelling(5 * 0x1p-23), "pass/value");
}

TEST(Bounds, OfAGrowingExponentialNeverReachZero) {
  const Probe probe{{"celu_bw", {{"alpha", -1.0}}}, bf16, {1, -80}};
  EXPECT_EQ(probe(std::exp(80.0)), "pass/pass");
  EXPECT_EQ(probe(std::exp(80.25)), "pass/value");
  EXPECT_EQ(probe(std::exp(78.0)), "value/value");
  EXPECT_EQ(probe(0), "value/value");
  EXPECT_EQ((Probe{probe.variant, bf16, {1, -3e38F}}(-kInf)), "range/range");
}

TEST(Bounds, OfCoshCoverARoundedExponentInSinglePrecisionOnly) {
  const float x = 33.2701492F;
  const Probe probe{{"cosh"}, f32, {x}};
  EXPECT_EQ(probe(std::exp(x - std::numbers::ln2_v<float>)), "pass/value");
  EXPECT_EQ(probe(std::cosh(x) * 1.0001), "value/value");
  EXPECT_EQ((Probe{{"cosh"}, bf16, {33}}(std::cosh(33) * 1.05)), "value/value");
}

TEST(Bounds, OfErfinvCoverTheRoundingOfTheSquare) {
  const Probe probe{{"erfinv"}, f32, {0.999852002F}};
  EXPECT_EQ(probe(2.68304903), "pass/pass");
  EXPECT_EQ(probe(2.68303585), "pass/value");
  EXPECT_EQ(probe(2.683), "value/value");
}

TEST(Bounds, OfPolygammaCoverAFactorialFromLgamma) {
  const Probe probe{{"digamma_bw"}, f32, {1, 1}};
  const double truth = std::numbers::pi * std::numbers::pi / 6;
  EXPECT_EQ(probe(truth * (1 + 2e-6)), "pass/value");
  EXPECT_EQ(probe(truth * (1 + 4e-6)), "value/value");
}

TEST(Bounds, OfTheSlopeOfI0CoverItsCancellation) {
  const Probe probe{{"i0_bw"}, f32, {1, 0x1p-27F}};
  EXPECT_EQ(probe(0x1p-28), "pass/pass");
  EXPECT_EQ(probe(0), "pass/value");
  EXPECT_EQ(probe(1e-5), "value/value");
}

TEST(Bias, IsNotSeenInMultiplyingByARoundedReciprocal) {
  Random random(1);
  const Floats a = uniform(4000, 1, 100, random);
  const Call call = make_call({"div", {{"b", 1.75}}}, {vector_of(a)});
  const auto verdict_for = [&](float reciprocal) {
    Floats y = a;
    for (float& value : y) value *= reciprocal;
    call.outputs[0]->write(0, y);
    return verdict(judge(call, Profile::standard));
  };
  EXPECT_EQ(verdict_for(1 / 1.75F), "pass");
  EXPECT_EQ(verdict_for(1 / 1.75F + 0x1p-22F), "bias");
}

TEST(Bounds, FollowTheCoarsestOperandOnlyInTheStandardProfile) {
  const Call call = make_call(elu(), {vector_of({1.5}, bf16), vector_of({2})});
  call.outputs[0]->write(0, Floats{1.51F});
  EXPECT_TRUE(passes(call, Profile::standard));
  EXPECT_EQ(verdict(judge(call, Profile::strict)), "value");
}

TEST(Kinds, BlameTheRangeWhereAnIntermediateCanLeaveIt) {
  EXPECT_EQ((Probe{{"asinh_bw"}, f16, {1, 256}}(0)), "range/range");
  EXPECT_EQ((Probe{{"gelu_bw", {{"approximate", "tanh"}}}, f16, {1, 147.875}}(kNan)),
            "range/range");
  EXPECT_EQ((Probe{{"silu_bw"}, f16, {1024, 64}}(kNan)), "range/range");
  EXPECT_EQ((Probe{{"silu_bw"}, f16, {1, 2}}(kNan)), "value/value");
}

}  // namespace
}  // namespace opsweep::test
