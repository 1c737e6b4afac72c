// Each bound and allowance, from both sides, on single elements.

#include "testing/calls.h"

namespace opsweep::test {
namespace {

using enum DType;

// One element of one output. `(got)` gives its verdicts as "standard/strict".
struct Probe {
  Variant variant;
  DType dtype;
  Floats inputs;
  std::size_t output = 0;
  std::vector<DType> flushed;

  [[nodiscard]] Call call(double got) const {
    Call call =
        generate_call(variant, [&](std::size_t i) { return vector_of({inputs[i]}, dtype); });
    std::ranges::fill(call.outputs, std::nullopt);
    call.outputs[output] = vector_of({static_cast<float>(got)}, dtype);
    return call;
  }

  std::string operator()(double got) const {
    return verdict(judge(call(got), Profile::standard, flushed)) + "/" +
           verdict(judge(call(got), Profile::strict, flushed));
  }
};

Variant elu(double alpha = 1) { return {"elu_bw", {{"alpha", alpha}}}; }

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

TEST(Allowances, ForASubnormalOperandReachItsNeighbours) {
  const auto slope_at = [](double steps) { return 0x1p-12 / (steps * 0x1p-24 * std::log(2)); };
  const Probe probe{{"log2_bw"}, f16, {0x1p-12F, 28 * 0x1p-24F}};
  EXPECT_EQ(probe(slope_at(28)), "pass/pass");
  EXPECT_EQ(probe(slope_at(27.3)), "pass/range");
  EXPECT_EQ(probe(slope_at(26)), "range/range");
}

TEST(Allowances, WhereTwoKinksMeetReachTheSlopeThere) {
  const Probe probe{{"clamp_bw"}, f32, {1, 2, 2, 2}};
  EXPECT_EQ(probe(1), "pass/pass");
  EXPECT_EQ(probe(0.25), "pass/special");
  EXPECT_EQ(probe(1.25), "special/special");
  const Probe infinite{{"clamp_bw"}, f32, {1, kInf, 0, kInf}};
  EXPECT_EQ(infinite(0.5), "pass/special");
  EXPECT_EQ(infinite(2), "special/special");
}

TEST(Allowances, OfABackendThatFlushesCoverASmallFactorAfterTheFlush) {
  EXPECT_EQ((Probe{{"erf_bw"}, f32, {1, 9.35F}, 0, {f32}}(0)), "pass/range");
  EXPECT_EQ((Probe{{"erf_bw"}, f32, {1, 9.35F}}(0)), "range/range");
  EXPECT_EQ((Probe{{"erf_bw"}, f32, {1, 9.25F}, 0, {f32}}(0)), "value/value");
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

TEST(Allowances, AtAKinkSpanItsTwoSlopes) {
  const Probe kink{elu(2), bf16, {1, 0}};
  EXPECT_EQ(kink(2), "pass/pass");
  EXPECT_EQ(kink(1), "pass/special");
  EXPECT_EQ(kink(1.5), "pass/special");
  EXPECT_EQ(kink(0.5), "special/special");
  EXPECT_EQ((Probe{{"hardtanh_bw"}, bf16, {1, 1 + 0x1p-7F}}(1)), "pass/value");
  EXPECT_EQ((Probe{{"hardtanh_bw"}, bf16, {1, 1 + 0x1p-6F}}(1)), "value/value");
}

TEST(Allowances, ForUnderflowScaleWithTheGradient) {
  const Probe slope_underflows{{"asinh_bw"}, f16, {1024, 32768}};
  EXPECT_EQ(slope_underflows(0x1p-5), "pass/pass");
  EXPECT_EQ(slope_underflows(0), "pass/range");
  EXPECT_EQ(slope_underflows(0.125), "range/range");
  EXPECT_EQ((Probe{elu(), f32, {0x1p-130F, 1}}(0)), "pass/range");
}

TEST(Allowances, ForOverflowNeedTheResultOrTheSlopeToOverflow) {
  const Probe result_overflows{elu(4), f16, {32768, -0.125}};
  EXPECT_EQ(result_overflows(kInf), "pass/pass");
  EXPECT_EQ(result_overflows(-kInf), "range/range");
  EXPECT_EQ(result_overflows(65504), "range/range");
  const Probe slope_overflows{{"addcdiv_bw"}, f16, {0x1p-8F, 1, 1, 0x1p-9F}, 2};
  EXPECT_EQ(slope_overflows(-1024), "pass/pass");
  EXPECT_EQ(slope_overflows(-kInf), "pass/range");
  EXPECT_EQ(slope_overflows(kInf), "range/range");
  // 65475.2 is within an ULP of the largest f16, but nothing that near rounds to infinity.
  EXPECT_EQ((Probe{{"lerp_bw", {{"weight", 0.99956}}}, f16, {65504, 1, 1}, 1}(kInf)), "pass/range");
}

TEST(Allowances, AtAPoleAcceptAnythingThatIsNotFinite) {
  const Probe pole{{"addcdiv_bw"}, f32, {-1, 1, 1, 0}, 1};
  EXPECT_EQ(pole(-kInf), "pass/pass");
  EXPECT_EQ(pole(kInf), "pass/special");
  EXPECT_EQ(pole(kNan), "pass/special");
  EXPECT_EQ(pole(-3e38), "special/special");
}

TEST(Allowances, ForInfiniteInputsAddNanToTheLimit) {
  const Probe probe{{"silu_bw"}, f32, {2, kInf}};
  EXPECT_EQ(probe(2), "pass/pass");
  EXPECT_EQ(probe(kNan), "pass/special");
  EXPECT_EQ(probe(0), "special/special");
}

TEST(Allowances, ForNanInputsAreThePiecewiseOperatorsStraightSlopes) {
  const Probe piecewise{elu(), f32, {2, kNan}};
  EXPECT_EQ(piecewise(kNan), "pass/pass");
  EXPECT_EQ(piecewise(2), "pass/pass");
  EXPECT_EQ(piecewise(0), "special/special");
  EXPECT_EQ((Probe{{"silu_bw"}, f32, {2, kNan}}(2)), "special/special");
  EXPECT_EQ((Probe{elu(), f32, {kNan, 1}}(0)), "special/special");
}

TEST(Allowances, LetAZeroSlopeBlockAnyGradient) {
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {kInf, 1}}(0)), "pass/pass");
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {kInf, 1}}(kNan)), "pass/special");
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {kInf, 1}}(kInf)), "special/special");
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {1, 1}}(kNan)), "value/value");
  EXPECT_EQ((Probe{{"hardswish_bw"}, f32, {kInf, -4}}(kNan)), "pass/pass");
}

TEST(Allowances, ForFlushingNeedADeclarationOfThatType) {
  Probe input{elu(2), bf16, {1, 0x1p-128F}};
  Probe output{{"hardtanh_bw"}, bf16, {0x1p-128F, 0}};
  input.flushed = output.flushed = {f32};
  EXPECT_EQ(input(2), "range/range");
  EXPECT_EQ(output(0), "range/range");
  input.flushed = output.flushed = {bf16};
  EXPECT_EQ(input(2), "pass/pass");
  EXPECT_EQ(input(1), "pass/pass");
  EXPECT_EQ(output(0), "pass/pass");
  output.inputs[0] = 0x1p-126F;
  EXPECT_EQ(output(0), "range/range");
}

TEST(Skipped, AreSubnormalOperandsAndOverflowingForwardResults) {
  for (const Probe& probe : {Probe{{"addcmul_bw"}, f16, {1, 1, 1, 0x1p-20F}, 1},
                             Probe{{"addcdiv_bw"}, f16, {1, 1, 60000, 0.5}, 1}}) {
    EXPECT_EQ(judge(probe.call(7), Profile::standard).skipped, 1);
    EXPECT_EQ(probe(7), "pass/range");
  }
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
