// Each allowance, with a sound kernel that needs it and a wrong one next to it.

#include "ops/probe.h"

namespace opsweep::test {
namespace {

using enum DType;

double in_bf16(double value) { return float_format(bf16).round(value); }
double in_f16(double value) { return float_format(f16).round(value); }

Variant divided(const char* mode) { return {"div", {{"rounding_mode", mode}}}; }

TEST(WholeQuotients, AreExactOnAStep) {
  for (const DType dtype : kPlainTypes) {
    for (const char* mode : {"floor", "trunc"}) {
      for (const float sign : {1.0F, -1.0F}) {
        const Probe div{divided(mode), dtype, {6 * sign, 3}};
        const Probe rdiv{{"rdiv", {{"scalar", 6.0}, {"rounding_mode", mode}}}, dtype, {3 * sign}};
        for (const Probe& probe : {div, rdiv}) {
          EXPECT_EQ(probe(2 * sign), "pass/pass");
          for (const double other : {1.0, 3.0, 2 + 2 * float_format(dtype).epsilon()}) {
            EXPECT_EQ(probe(other * sign), "special/special") << probe.variant.name();
          }
        }
      }
    }
  }
}

TEST(WholeQuotients, MayNotComeFromARoundedOne) {
  for (const char* mode : {"floor", "trunc"}) {
    for (const auto& [dtype, a] : {std::pair(bf16, 560.0F), {f16, 4004}, {f32, 33554432}}) {
      const Probe probe{divided(mode), dtype, {a, 3}};
      EXPECT_EQ(probe(std::floor(a / 3.0)), "pass/pass");
      EXPECT_EQ(probe(std::floor(float_format(dtype).round(a / 3.0))),
                dtype == f16 ? "range/range" : "value/value")
          << a;
    }
  }
}

TEST(WholeQuotients, ThatTheTypeCannotHoldAreRounded) {
  const Probe probe{divided("floor"), bf16, {1000, 3}};
  EXPECT_EQ(probe(332), "pass/pass");
  EXPECT_EQ(probe(334), "pass/pass");
  EXPECT_EQ(probe(344), "value/value");
}

TEST(Remainders, AreExactOnAStepAndForWholeNumbers) {
  for (const char* op : {"fmod", "remainder"}) {
    for (const DType dtype : kPlainTypes) {
      for (const Floats& inputs : {Floats{6, 3}, Floats{0.75, 0.25}, Floats{600, 3}}) {
        const Probe probe{{op}, dtype, inputs};
        EXPECT_EQ(probe(0), "pass/pass");
        EXPECT_EQ(probe(inputs[1]), "special/special");
        EXPECT_EQ(probe(0x1p-22), "special/special");
      }
      EXPECT_EQ((Probe{{op}, dtype, {20, 3}}(2)), "pass/pass");
      EXPECT_EQ((Probe{{op}, dtype, {20, 3}}(1.984375)), "value/value");
    }
  }
}

TEST(Remainders, MayComeFromTheTextbookInF32WhileItKeepsSomeDigits) {
  const auto textbook = [](float a, float b) {
    const volatile float multiple = b * std::trunc(a / b);
    return a - multiple;
  };
  EXPECT_EQ((Probe{{"fmod"}, f32, {1000, 0.3F}}(textbook(1000, 0.3F))), "pass/value");
  EXPECT_EQ((Probe{{"fmod"}, f32, {1000, 0.3F}}(0.11)), "value/value");
  // The quotient rounds up to 10.
  EXPECT_EQ((Probe{{"fmod"}, f32, {1, 0.1F}}(textbook(1, 0.1F))), "pass/value");
  EXPECT_EQ((Probe{{"fmod"}, f32, {1, 0.1F}}(0.05)), "value/value");
  EXPECT_EQ((Probe{{"fmod"}, f32, {1e9, 0.3F}}(textbook(1e9, 0.3F))), "range/range");
  const Probe narrow{{"fmod"}, bf16, {100, 0.75}};
  EXPECT_EQ(narrow(0.25), "pass/pass");
  EXPECT_EQ(narrow(100 - in_bf16(0.75 * 133)), "range/range");
}

TEST(Steps, HaveOneValueAndOneSlope) {
  const Attributes limit{{"threshold", 1.0}, {"value", 5.0}};
  for (const DType dtype : kPlainTypes) {
    const auto above = static_cast<float>(1 + float_format(dtype).epsilon());
    EXPECT_EQ((Probe{{"threshold", limit}, dtype, {1}}(5)), "pass/pass");
    EXPECT_EQ((Probe{{"threshold", limit}, dtype, {1}}(1)), "special/special");
    EXPECT_EQ((Probe{{"threshold", limit}, dtype, {above}}(5)), "value/value");
    EXPECT_EQ((Probe{{"threshold_bw", limit}, dtype, {2, 1}}(2)), "special/special");
    EXPECT_EQ((Probe{{"hardshrink"}, dtype, {-0.5}}(-0.5)), "special/special");
    EXPECT_EQ((Probe{{"hardshrink_bw"}, dtype, {2, 0.5}}(1)), "special/special");
    EXPECT_EQ((Probe{{"softplus", {{"threshold", 1.0}}}, dtype, {1}}(1)), "special/special");
    EXPECT_EQ((Probe{{"remainder_bw"}, dtype, {1, 6, 3}, 1}(-2)), "pass/pass");
    EXPECT_EQ((Probe{{"remainder_bw"}, dtype, {1, 6, 3}, 1}(-1)), "special/special");
  }
}

TEST(Allowances, ForARoundedStepReachTheValueThatItRoundsTo) {
  const Variant threshold{"threshold", {{"threshold", 0.3}, {"value", 5.0}}};
  const auto rounded = static_cast<float>(in_bf16(0.3));
  EXPECT_EQ((Probe{threshold, bf16, {rounded}}(rounded)), "pass/pass");
  EXPECT_EQ((Probe{threshold, bf16, {rounded}}(5)), "pass/value");
  const float below = rounded - 0x1p-9F;
  EXPECT_EQ((Probe{threshold, bf16, {below}}(below)), "value/value");
}

TEST(Allowances, NearAComputedKinkReachItsOtherSide) {
  // relu6(x + 3) / 6, whose sum rounds up to 6.
  const float x = 3 - 0x1p-6F;
  ASSERT_EQ(in_bf16(x + 3), 6);
  EXPECT_EQ((Probe{{"hardsigmoid_bw"}, bf16, {1, x}}(0)), "pass/value");
  EXPECT_EQ((Probe{{"hardsigmoid_bw"}, bf16, {1, x - 0x1p-6F}}(0)), "value/value");
  // Beside a step there is nothing between the sides.
  const Probe step{{"fmod_bw"}, bf16, {1, 9 - 0x1p-4F, 3}, 1};
  EXPECT_EQ(step(-3), "pass/value");
  EXPECT_EQ(step(-2.5), "value/value");
}

TEST(Allowances, ForAWiderOperandReachTheAnswerForItNarrowed) {
  const Call call = make_call(divided("floor"), {vector_of({3}, bf16), vector_of({1.001F})});
  for (const auto& [got, expected] :
       {std::pair(2.0F, "pass/pass"), {3, "pass/value"}, {1, "value/value"}}) {
    call.outputs[0]->write(0, Floats{got});
    EXPECT_EQ(verdicts(call), expected);
  }
}

TEST(Allowances, ForARoundedAttributeReachTheAnswerForIt) {
  const Variant fill{"fill", {{"value", 0.3}}};
  Call call = make_call(fill, {vector_of({1}, bf16)});
  for (const auto& [got, expected] :
       {std::pair(0.3, "pass/pass"), {in_bf16(0.3), "pass/value"}, {0.3001, "value/value"}}) {
    call.outputs[0] = vector_of({static_cast<float>(got)});
    EXPECT_EQ(verdicts(call), expected);
  }
  // In float64, 1 / 0.1 is 10. The f32 nearest to 0.1 is above it.
  const Probe scalar{{"div", {{"b", 0.1}, {"rounding_mode", "floor"}}}, f32, {1}};
  EXPECT_EQ(scalar(9), "pass/pass");
  EXPECT_EQ(scalar(10), "pass/pass");
  EXPECT_EQ(scalar(11), "value/value");
}

TEST(Allowances, ForUnderflowStayNearTheResult) {
  const Probe probe{{"sigmoid"}, f16, {-12}};
  EXPECT_EQ(probe(1 / (1 + in_f16(std::exp(12.0)))), "pass/range");
  EXPECT_EQ(probe(5e-5), "range/range");
  EXPECT_EQ(probe(-6e-6), "range/range");
}

// Every input is 1, and a has `count` elements.
std::string verdicts_at_tie(const char* op, DType dtype, std::size_t count, float da,
                            const Floats& db) {
  const Tensor ones = vector_of(Floats(count, 1), dtype);
  Call call = make_call({op}, {ones, ones, vector_of(Floats(db.size(), 1), dtype)});
  call.outputs = {vector_of(Floats(count, da), dtype), vector_of(db, dtype)};
  const Comparison standard = judge(call, Profile::standard);
  return standard.skipped > 0 ? "skipped" : verdicts(call);
}

TEST(Ties, ShareTheWholeGradientAndNoMore) {
  for (const char* op : {"max_bw", "min_bw"}) {
    for (const DType dtype : kPlainTypes) {
      EXPECT_EQ(verdicts_at_tie(op, dtype, 1, 0.5, {0.5}), "pass/pass");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 1, 1, {0}), "pass/special");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 1, 1, {1}), "special/special");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 1, 0, {0}), "special/special");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 2, 0.5, {1, 0}), "special/special");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 100, 0.5, {50}), "pass/pass");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 100, 0, {100}), "pass/value");
      EXPECT_EQ(verdicts_at_tie(op, dtype, 100, 1, {100}), "special/value");
    }
  }
}

TEST(Ties, ShareTheGradientWhenBothOperandsAreBroadcast) {
  const auto ones = [](const Shape& shape, float value = 1) {
    return tensor_of(Floats(element_count(shape), value), {shape, f32});
  };
  Call call = make_call({"max_bw"}, {ones({2, 3}), ones({2, 1}), ones({3})});
  call.outputs = {ones({2, 1}, 3), ones({3}, 0)};
  EXPECT_TRUE(passes(call, Profile::standard));
  call.outputs[1] = ones({3}, 2);
  EXPECT_EQ(verdict(judge(call, Profile::standard)), "special");
}

TEST(Selections, BlockAGradientThatIsNotFinite) {
  for (const float grad : {kInf, -kInf, kNan}) {
    for (const Probe& probe :
         {Probe{{"where_bw"}, f32, {grad, 0, 1, 2}}, Probe{{"where_bw"}, bf16, {grad, 1, 1, 2}, 1},
          Probe{{"relu_bw"}, f32, {grad, -1}}, Probe{{"max_bw"}, f32, {grad, 1, 2}},
          Probe{{"clamp_bw"}, f16, {grad, 3, 1, 2}}, Probe{{"floor_bw"}, f32, {grad, 1}}}) {
      EXPECT_EQ(probe(0), "pass/pass") << probe.variant.op;
      EXPECT_EQ(probe(grad * 0), "special/special") << probe.variant.op;
    }
  }
  // grad * sign(x), at the kink.
  EXPECT_EQ((Probe{{"abs_bw"}, f32, {kInf, 0}}(kInf * 0)), "pass/special");
  EXPECT_EQ((Probe{{"abs_bw"}, f32, {kInf, 0}}(1)), "special/special");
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
  EXPECT_EQ((Probe{{"leaky_relu"}, f32, {-0x1p-127F}, 0, {f32}}(-0x1p-127)), "pass/range");
  EXPECT_EQ((Probe{{"leaky_relu"}, f32, {-0x1p-127F}}(-0x1p-127)), "range/range");
}

TEST(Allowances, AtAKinkSpanItsTwoSlopes) {
  const Probe kink{elu(2), bf16, {1, 0}};
  EXPECT_EQ(kink(2), "pass/pass");
  EXPECT_EQ(kink(1), "pass/special");
  EXPECT_EQ(kink(1.5), "pass/special");
  EXPECT_EQ(kink(0.5), "special/special");
  EXPECT_EQ((Probe{{"hardtanh_bw"}, bf16, {1, 1 + 0x1p-7F}}(1)), "value/value");
  EXPECT_EQ((Probe{{"hardtanh_bw"}, bf16, {1, 1}}(1)), "pass/special");
}

TEST(Allowances, ForUnderflowScaleWithTheGradient) {
  const Probe slope_underflows{{"asinh_bw"}, f16, {1024, 32768}};
  EXPECT_EQ(slope_underflows(0x1p-5), "pass/pass");
  EXPECT_EQ(slope_underflows(0), "pass/range");
  EXPECT_EQ(slope_underflows(0.125), "range/range");
  EXPECT_EQ((Probe{elu(), f32, {0x1p-130F, 1}}(0)), "pass/range");
}

TEST(Allowances, ForUnderflowDoNotLoseAnExponentialSlopeInF16) {
  const Probe probe{{"exp_bw"}, f16, {8192, -15}};
  EXPECT_EQ(probe(in_f16(8192 * in_f16(std::exp(-15.0)))), "pass/range");
  EXPECT_EQ(probe(0), "range/range");
  EXPECT_EQ((Probe{{"erf_bw"}, f16, {8192, 3.25}}(0)), "range/range");
  EXPECT_EQ((Probe{{"exp_bw"}, f32, {8192, -88}}(0)), "pass/range");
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

TEST(Allowances, AtAPoleAcceptNanAndASignThatTheFormulaDecides) {
  const Probe pole{{"addcdiv_bw"}, f32, {-1, 1, 1, 0}, 1};
  EXPECT_EQ(pole(-kInf), "pass/pass");
  EXPECT_EQ(pole(kNan), "pass/special");
  EXPECT_EQ(pole(kInf), "special/special");
  EXPECT_EQ(pole(-3e38), "special/special");
  // At the end of the domain a pole has one side, though -1 / (x^2 - 1) divides by +0 there.
  EXPECT_EQ((Probe{{"atanh_bw"}, f32, {1, 1}}(-kInf)), "special/special");
  EXPECT_EQ((Probe{{"logit_bw"}, f32, {1, 1}}(-kInf)), "special/special");
  EXPECT_EQ((Probe{{"logit_bw"}, f32, {1, 1}}(kInf)), "pass/pass");
  EXPECT_EQ((Probe{{"log_bw"}, f32, {1, -0.0F}}(-kInf)).substr(0, 4), "pass");
  EXPECT_EQ((Probe{{"digamma"}, f32, {0}}(kInf)), "pass/special");
  EXPECT_EQ((Probe{{"lgamma"}, f32, {0}}(-kInf)), "special/special");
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

TEST(Allowances, ForANanLetASelectionPassGradWhateverItsLimits) {
  // !(x < min) && !(x > max) holds for each of these.
  for (const Floats& inputs : {Floats{2, 1, 0.7F, kNan}, {2, kNan, 3, -3}, {2, kNan, kInf, 1}}) {
    const Probe probe{{"clamp_bw"}, f32, inputs};
    EXPECT_EQ(probe(2), "pass/pass");
    EXPECT_EQ(probe(0), "pass/pass");
    EXPECT_EQ(probe(-2), "special/special");
  }
  EXPECT_EQ((Probe{{"clamp_bw"}, f32, {2, 0, 3, -3}}(2)), "value/value");
  EXPECT_EQ((Probe{{"floor_bw"}, f32, {2, kNan}}(2)), "special/special");
}

TEST(Allowances, LetAProductWithAZeroSlopeBeNan) {
  const Probe probe{{"hardswish_bw"}, f32, {kInf, -4}};
  EXPECT_EQ(probe(0), "pass/pass");
  EXPECT_EQ(probe(kInf * 0), "pass/pass");
  EXPECT_EQ(probe(kInf), "special/special");
  EXPECT_EQ((Probe{{"hardswish_bw"}, f32, {1, -4}}(kNan)), "value/value");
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

TEST(Allowances, ForFlushingLetASelectionCopyASubnormalThatComparesAsZero) {
  constexpr float kTiny = 0x1p-130F;
  Probe probe{{"max"}, bf16, {0, -kTiny}};
  EXPECT_NE(probe(-kTiny), "pass/pass");
  probe.flushed = {bf16};
  EXPECT_EQ(probe(-kTiny), "pass/pass");
  EXPECT_EQ(probe(-2 * kTiny).find("pass"), std::string::npos);
  probe.inputs[0] = 0x1p-126F;
  EXPECT_EQ(probe(-kTiny).find("pass"), std::string::npos);
}

TEST(Skipped, ElementsOfOneOutputKeepTheCaseFromPassing) {
  const auto reason_for = [](const Floats& c) {
    const Tensor ones = vector_of({1, 1}, f16);
    const Call call = make_call({"addcmul_bw"}, {ones, ones, ones, vector_of(c, f16)});
    with_rounded_results(call).outputs[1]->write(0, Floats{7});
    if (c[0] == c[1]) call.outputs[1]->write(1, Floats{7});
    return judge(call, Profile::standard).reason;
  };
  EXPECT_EQ(reason_for({0x1p-20F, 1}), "");
  EXPECT_TRUE(reason_for({0x1p-20F, 0x1p-20F}).ends_with("for any element of db"));
}

TEST(Skipped, AreSubnormalOperandsAndOverflowingForwardResults) {
  for (const Probe& probe : {Probe{{"addcmul_bw"}, f16, {1, 1, 1, 0x1p-20F}, 1},
                             Probe{{"addcdiv_bw"}, f16, {1, 1, 60000, 0.5}, 1}}) {
    EXPECT_EQ(judge(probe.call(7), Profile::standard).skipped, 1);
    EXPECT_EQ(probe(7), "pass/range");
  }
}

}  // namespace
}  // namespace opsweep::test
