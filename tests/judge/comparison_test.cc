// Verdicts on whole tensors.

#include <gmock/gmock.h>

#include <functional>

#include "ops/elementwise/bias.h"
#include "testing/calls.h"
#include "testing/dirty_environment.h"
#include "testing/errors.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using enum DType;
using testing::HasSubstr;

Call right_call(const Variant& variant, DType dtype, double reach = 4,
                const Shape& shape = {90, 101}) {
  Random random(1);
  return with_rounded_results(generate_call(variant, [&](std::size_t) {
    return tensor_of(uniform(element_count(shape), -reach, reach, random),
                     {shape, dtype, simplest_placement(dtype)});
  }));
}

void replace_results(const Call& call, const std::function<double(double)>& from_truth) {
  Floats values;
  for (const double truth : reference_of(call))
    values.push_back(static_cast<float>(from_truth(truth)));
  call.outputs[0]->write(0, values);
}

TEST(RoundedResults, PassBothProfiles) {
  Random random(2);
  for (const Variant& variant : variants()) {
    for (const DType dtype : kKernelTypes) {
      const Floats specials = special_values(dtype);
      const Call wild = with_rounded_results(generate_call(variant, [&](std::size_t) {
        Floats values = random_bits(4000, random);
        for (int i = 0; i < 2000; ++i) values[i] = specials[random() % specials.size()];
        return vector_of(values, dtype);
      }));
      for (const Call& call : {right_call(variant, dtype), right_call(variant, dtype, 100), wild}) {
        for (const Profile profile : kProfiles) {
          EXPECT_TRUE(passes(call, profile)) << variant.name() << " " << to_string(dtype);
        }
      }
    }
  }
}

ON_EVERY_INSTRUCTION_SET(WrongResults);

TEST_P(WrongResults, AreFoundAloneWhereverTheyLie) {
  const Call call = right_call({"silu_bw"}, bf16);
  const Floats right = call.outputs[0]->values();
  for (const std::int64_t position : {0, 7, 1009, 1010, 9088, 9089}) {
    call.outputs[0]->write(0, right);
    call.outputs[0]->write(position, Floats{right[position] + 1});
    for (const Profile profile : kProfiles) {
      const Comparison found = judge(call, profile);
      EXPECT_EQ(verdict(found), "value");
      EXPECT_EQ(found.elements, 9090);
      ASSERT_EQ(found.wrong, 1);
      EXPECT_EQ(found.worst.front().index, (Shape{position / 101, position % 101}));
      EXPECT_GT(found.pcc.value_or(0), 0.999);
    }
  }
}

TEST(WrongOutputs, AreNamedWithTheirInputs) {
  const Call call = with_rounded_results(generate_call(
      {"addcmul_bw"}, [](std::size_t i) { return vector_of({1, static_cast<float>(i + 1)}); }));
  call.outputs[2]->write(1, Floats{-3});
  EXPECT_EQ(judge(call, Profile::strict).reason,
            "1 of 6 elements are wrong: dc[1] is -3, expected 3 within 9.54e-07, for grad=1 a=2 "
            "b=3 c=4");
}

TEST(WrongOutputs, AreListedByKindAndThenBySize) {
  const Call call =
      make_call({"elu_bw"}, {vector_of(Floats(7, 1)), vector_of({kInf, 1, 1, 1, 1, 1, 1})});
  call.outputs[0]->write(0, Floats{9, 2, 4, 3, 1, 1 + 0x1p-23F});
  const Comparison found = judge(call, Profile::strict);
  EXPECT_EQ(verdict(found), "unwritten");
  EXPECT_THAT(found.reason, HasSubstr("5 of 7 elements are wrong: dx[6] was not written"));
  Shape order;
  for (const Element& element : found.worst) order.push_back(element.index[0]);
  EXPECT_EQ(order, (Shape{6, 2, 3, 1, 0}));
}

TEST(Unwritten, OutputsFailInEveryType) {
  for (const DType dtype : kKernelTypes) {
    const Tensor x = vector_of(counting(40), dtype);
    EXPECT_EQ(verdicts(make_call({"floor_bw"}, {x, x})), "unwritten/unwritten");
  }
}

TEST(Unwritten, ElementsThatHappenToBeRightEarnNothing) {
  const Tensor nans = vector_of(Floats(40, kNan));
  EXPECT_EQ(judge(make_call({"silu_bw"}, {nans, nans}), Profile::strict).skipped, 40);
  // The true result is within its bound of the poison, without being equal to it.
  const Tensor poison = filled({{40}, f32}, poison_byte(f32, Poison::finite));
  Call call = make_call({"elu_bw"}, {poison, vector_of(Floats(40, -1e-7F))});
  call.outputs[0] = poison;
  EXPECT_EQ(find_operator("elu_bw").compare(call, {.poison = Poison::finite}).skipped, 40);
}

TEST(Position, FailsEqualInputsWithTwoRightAnswers) {
  const Call call = make_call({"elu_bw"}, {vector_of(Floats(67, 1)), vector_of(Floats(67, kNan))});
  Floats results(67, 1);
  call.outputs[0]->write(0, results);
  EXPECT_EQ(verdicts(call), "pass/pass");
  std::fill_n(results.begin(), 64, kNan);
  call.outputs[0]->write(0, results);
  EXPECT_EQ(verdicts(call), "position/position");
  EXPECT_THAT(judge(call, Profile::strict).reason, HasSubstr("dx[0] = nan but dx[64] = 1"));
}

TEST(Position, ToleratesRoundingButNotTheOtherSideOfAKink) {
  const Call call = make_call({"elu_bw", {{"alpha", 2.0}}}, {vector_of({1, 1}), vector_of({0, 0})});
  call.outputs[0]->write(0, Floats{2, 2 + 0x1p-22F});
  EXPECT_EQ(verdicts(call), "pass/pass");
  call.outputs[0]->write(0, Floats{2, 1});
  EXPECT_EQ(verdicts(call), "position/special");
}

TEST(Bias, IsFoundDespiteEarlyDissentWithinOnePercent) {
  for (const auto& [dissent, leans] : {std::pair(9, true), std::pair(11, false)}) {
    elementwise::BiasVote vote;
    for (int i = 0; i < 1000; ++i) vote.add(i + 1, 1, i < dissent ? 1.75 : 0.25, 1);
    EXPECT_EQ(vote.leaning().has_value(), leans) << dissent;
  }
}

TEST(Bias, FailsEachDirectedRounding) {
  using Rounding = double (*)(double);
  const std::vector<std::pair<std::string, Rounding>> roundings{
      {"toward zero", [](double v) { return std::trunc(v); }},
      {"away from zero", [](double v) { return v < 0 ? std::floor(v) : std::ceil(v); }},
      {"downward", [](double v) { return std::floor(v); }},
      {"upward", [](double v) { return std::ceil(v); }}};
  for (const DType dtype : kPlainTypes) {
    const Call call = right_call({"elu_bw", {{"alpha", 1.5}}}, dtype);
    for (const auto& rounding : roundings) {
      replace_results(call, [&](double truth) {
        const double ulp = float_format(dtype).ulp(truth);
        return rounding.second(truth / ulp) * ulp;
      });
      EXPECT_EQ(verdicts(call), "bias/bias") << to_string(dtype);
      EXPECT_THAT(judge(call, Profile::strict).reason, HasSubstr(rounding.first));
    }
  }
}

TEST(Bias, FailsAScaleErrorThatTheStandardBoundAllows) {
  const Call call = right_call({"elu_bw"}, bf16);
  replace_results(call, [](double truth) { return truth * 1.01; });
  EXPECT_EQ(verdicts(call), "bias/value");
}

TEST(Bias, SparesOneRoundedConstant) {
  Random random(3);
  const Call call =
      make_call({"elu_bw", {{"alpha", 0.3}}},
                {vector_of(Floats(4000, 1.5)), vector_of(uniform(4000, -1e-9, 0, random))});
  call.outputs[0]->write(0, Floats(4000, 1.5F * 0.3F));
  EXPECT_EQ(verdicts(call), "pass/pass");
}

TEST(Pcc, IsReportedAndDecidesNothing) {
  const Call call = right_call({"elu_bw"}, f32);
  replace_results(call, [](double truth) { return 2 * truth; });
  EXPECT_EQ(verdicts(call), "value/value");
  EXPECT_NEAR(judge(call, Profile::strict).pcc.value_or(0), 1, 1e-9);
  replace_results(call, [](double truth) { return -truth; });
  EXPECT_NEAR(judge(call, Profile::strict).pcc.value_or(0), -1, 1e-9);
  EXPECT_EQ(judge(right_call({"floor_bw"}, f32), Profile::strict).pcc, std::nullopt);
}

TEST(DirtyEnvironment, ChangesNoVerdict) {
  for (const DType dtype : {f32, bf16}) {
    const Call right = with_rounded_results(crossed_call({"elu_bw"}, special_values(dtype), dtype));
    const Call flushed =
        make_call({"elu_bw"}, {vector_of({0x1p-128F}, dtype), vector_of({1}, dtype)});
    flushed.outputs[0]->write(0, Floats{0});
    const std::vector<double> reference = reference_of(flushed);
    std::vector<double> dirty_reference;
    {
      const DirtyFloatEnvironment dirty;
      EXPECT_EQ(verdicts(right), "pass/pass");
      EXPECT_EQ(verdicts(flushed), "pass/range");
      dirty_reference = reference_of(flushed);
      EXPECT_TRUE(flushes_subnormals());
    }
    EXPECT_EQ(dirty_reference, reference);
  }
}

TEST(TabulatedSlopes, EqualThoseOfTheSameValuesInSinglePrecision) {
  for (const DType dtype : {bf16, f16}) {
    const Tensor grad = vector_of(Floats(65536, 1));
    const Tensor x = all_patterns(dtype);
    const std::vector<double> tabulated = reference_of(make_call({"silu_bw"}, {grad, x}));
    const std::vector<double> direct = reference_of(make_call({"silu_bw"}, {grad, x.to(f32)}));
    for (std::size_t i = 0; i < direct.size(); ++i) {
      ASSERT_THAT(tabulated[i], testing::NanSensitiveDoubleNear(direct[i], 0));
    }
  }
}

TEST(Kinds, AreReadBackFromTheirNames) {
  for (int number = 0; number <= static_cast<int>(Kind::bias); ++number) {
    EXPECT_EQ(parse_kind(to_string(static_cast<Kind>(number))), static_cast<Kind>(number));
  }
  EXPECT_EQ(to_string(Kind::input_changed), "input-changed");
  EXPECT_ERROR(Error, parse_profile("strickt"), "did you mean 'strict'?");
}

}  // namespace
}  // namespace opsweep::test
