// Each part of the rule, with a right result that it lets pass and a wrong one that it fails.

#include <gmock/gmock.h>

#include "graph/traced.h"
#include "opsweep/kernels.h"

namespace opsweep::graph::test {
namespace {

using opsweep::test::kInf;
using opsweep::test::kNan;

const Criteria kStrict{Profile::strict};

float in_bf16(double value) { return static_cast<float>(float_format(DType::bf16).round(value)); }

Floats softmax_in_steps(const Tensor& x, float (*store)(double)) {
  Floats y = x.values();
  for (auto row = y.begin(); row != y.end(); row += x.shape().back()) {
    const std::span values(row, x.shape().back());
    const float largest = std::ranges::max(values);
    float sum = 0;
    for (float& value : values) sum += value = store(std::exp(store(value - largest)));
    for (float& value : values) value /= store(sum);
  }
  return y;
}

// `add` takes the sum so far and the two factors.
Floats products(const Traced& traced, const std::function<float(float, float, float)>& add) {
  const Floats a = traced.inputs[0]->values();
  const Floats b = traced.inputs[1]->values();
  const std::int64_t terms = traced.inputs[1]->shape()[0];
  const std::int64_t width = traced.shape()[1];
  Floats sums(element_count(traced.shape()));
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    for (std::int64_t k = 0; k < terms; ++k)
      sums[i] = add(sums[i], a[i / width * terms + k], b[k * width + i % width]);
  }
  return sums;
}

TEST(GraphRule, SixteenBitStepsPassStandardAndFailStrict) {
  const Tensor x = normal({40, 100}, 1, DType::bf16);
  const Traced traced({x}, softmax_of);
  const Floats stepwise = softmax_in_steps(x, in_bf16);
  EXPECT_EQ(status(traced.judge(stepwise)), "pass");
  EXPECT_EQ(traced.judge(stepwise).passes_strict, false);
  EXPECT_EQ(status(traced.judge(stepwise, kStrict)), "value");
  const Floats fused = softmax_in_steps(x, [](double value) { return static_cast<float>(value); });
  EXPECT_EQ(status(traced.judge(fused, kStrict)), "pass");
  EXPECT_EQ(traced.judge(fused).passes_strict, true);
}

TEST(GraphRule, TheResolutionIsTheScaleErrorThatFails) {
  for (const std::int64_t rows : {30, 3000}) {
    const Traced traced({normal({rows, 200}, 2)}, softmax_of);
    const double resolution = traced.judge(traced.rounded()).resolution.value();
    EXPECT_LT(resolution, 1e-4);
    EXPECT_TRUE(traced.judge(traced.rounded(1 + 1.5 * resolution)).kind) << rows;
    EXPECT_EQ(status(traced.judge(traced.rounded(1 + resolution / 3))), "pass") << rows;
  }
}

TEST(GraphRule, ErrorsWithinEachBoundFailTogether) {
  const Traced traced({normal({200, 100}, 3, DType::bf16)}, softmax_of);
  const Comparison scaled = traced.judge(traced.rounded(1.005));
  EXPECT_EQ(status(scaled), "bias");
  EXPECT_EQ(scaled.wrong, 0);
  Floats noisy = traced.rounded();
  for (std::size_t i = 0; i < noisy.size(); ++i) noisy[i] *= i % 2 == 0 ? 1.02F : 0.98F;
  EXPECT_THAT(traced.judge(noisy).reason, testing::HasSubstr("the RMS error"));
}

TEST(GraphRule, AFailureSaysWhereTheWrongElementsLie) {
  const Traced traced({normal({300, 1000}, 13)}, softmax_of);
  Floats result = traced.rounded();
  for (const int position : {64'995, 70'999, 95'990}) result[position] = 0;
  EXPECT_THAT(traced.judge(result).reason, testing::EndsWith("lie within y[64:96,990:1000]"));
}

TEST(GraphRule, AVerdictDoesNotDependOnTheThreads) {
  const Traced traced({normal({300, 2000}, 4, DType::bf16)}, softmax_of);
  const Floats result = traced.rounded(1.03);
  const int threads = thread_count();
  set_thread_count(1);
  const Comparison alone = traced.judge(result);
  set_thread_count(3);
  const Comparison shared = traced.judge(result);
  set_thread_count(threads);
  EXPECT_GT(alone.wrong, 0);
  EXPECT_EQ(shared.reason, alone.reason);
  EXPECT_EQ(shared.resolution, alone.resolution);
}

TEST(GraphRule, ASequentialSumPassesAndALostTermFails) {
  for (const float mean : {0.0F, 3.0F}) {
    const Traced traced(
        {normal({8, 4096}, 5, DType::f32, mean), normal({4096, 8}, 6, DType::f32, mean)},
        matmul_of);
    EXPECT_EQ(
        status(traced.judge(products(traced, [](float s, float a, float b) { return s + a * b; }))),
        "pass");
    int term = 0;
    const Floats short_by_4 = products(
        traced, [&](float s, float a, float b) { return ++term % 1024 == 0 ? s : s + a * b; });
    EXPECT_TRUE(traced.judge(short_by_4).kind);
  }
}

TEST(GraphRule, ArithmeticIsAllowedOnlyWhereItIsDeclared) {
  const auto cut = [](float x) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0xFFFFE000);
  };
  for (const float mean : {0.0F, 3.0F}) {
    const Traced traced(
        {normal({32, 256}, 7, DType::f32, mean), normal({256, 32}, 8, DType::f32, mean)},
        matmul_of);
    const Floats tf32 =
        products(traced, [&](float s, float a, float b) { return s + cut(a) * cut(b); });
    EXPECT_THAT(traced.judge(tf32).reason, testing::HasSubstr("right if products are TF32"));
    EXPECT_EQ(status(traced.judge(tf32, {.arithmetic = {Arithmetic::tf32}})), "pass");
    EXPECT_TRUE(traced.judge(tf32, {.arithmetic = {Arithmetic::tf32_convolution}}).kind);
    EXPECT_TRUE(traced.judge(traced.rounded(1.005), {.arithmetic = {Arithmetic::tf32}}).kind);
    EXPECT_THAT(traced.judge(traced.rounded(1.005)).reason,
                testing::Not(testing::HasSubstr("right if")));
  }
}

TEST(GraphRule, ATruthOfZeroIsJudgedByWhatCancelled) {
  const Traced traced({normal({20, 50}, 9)}, [](Builder& b, const Inputs& in) {
    const NodeId centred =
        b.apply("subtract", {in[0], b.reduce("mean", in[0], {1}, DType::f32)}, DType::f32);
    return b.reduce("sum", centred, {1}, DType::f32);
  });
  Floats noise(20, 4e-7);
  for (std::size_t i = 0; i < noise.size(); i += 2) noise[i] *= -1;
  EXPECT_EQ(status(traced.judge(noise)), "pass");
  EXPECT_EQ(status(traced.judge(Floats(20, 1e-3))), "value");
}

TEST(GraphRule, ACaseThatRoundingCouldExplainIsInconclusive) {
  const Traced traced({normal({20, 50}, 10, DType::bf16, 1000)}, [](Builder& b, const Inputs& in) {
    const NodeId scaled = b.apply("multiply", {in[0], b.constant(3, DType::bf16)}, DType::bf16);
    return b.apply("sin", {scaled}, DType::bf16);
  });
  EXPECT_EQ(status(traced.judge(traced.rounded())), "inconclusive");
  EXPECT_EQ(status(traced.judge(traced.rounded(), kStrict)), "pass");
}

TEST(GraphRule, ValuesThatUnderflowBesideLargeOnesLeaveACaseConclusive) {
  Floats values = normal({37, 1003}, 12).values();
  for (std::size_t i = 1002; i < values.size(); i += 1003) values[i] = 20;
  const Traced traced({tensor_with({37, 1003}, values, DType::f16)}, softmax_of);
  EXPECT_EQ(status(traced.judge(traced.rounded())), "pass");
}

TEST(GraphRule, NonFiniteValuesMustBeThoseOfTheReference) {
  const Traced traced({tensor_with({3, 2}, {1, -kInf, kNan, 0, 2, 2})}, softmax_of);
  EXPECT_EQ(status(traced.judge(Floats{1, 0, kNan, kNan, 0.5, 0.5})), "pass");
  EXPECT_EQ(status(traced.judge(Floats{1, 0, 0, 1, 0.5, 0.5})), "special");
  EXPECT_EQ(status(traced.judge(Floats{kNan, kNan, kNan, kNan, 0.5, 0.5})), "value");
}

TEST(GraphRule, AMaskedInfinityMayOrMayNotSpread) {
  const Traced traced(
      {tensor_with({3, 2}, {1, 0, 1, 1, 2, 1}), tensor_with({2, 2}, {3, 4, kInf, 5})}, matmul_of);
  EXPECT_EQ(status(traced.judge(Floats{3, 4, kInf, 9, kInf, 13})), "pass");
  EXPECT_EQ(status(traced.judge(Floats{kNan, 4, kInf, 9, kInf, 13})), "pass");
  EXPECT_EQ(status(traced.judge(Floats{3, 4, 3, 9, kInf, 13})), "special");
}

TEST(GraphRule, AnIndexIsRightIfItPicksACandidate) {
  const Traced traced(
      {tensor_with({2, 4}, {5, 1, 5, 2, 0, 7, 3, 6})},
      [](Builder& b, const Inputs& in) { return b.argsort(in[0], 1, 2, true, "sorted"); });
  const auto status_of = [&](const std::vector<std::int64_t>& picks) {
    return status(traced.judge(indices_with({2, 2}, picks)));
  };
  EXPECT_EQ(status_of({0, 2, 1, 3}), "pass");
  EXPECT_EQ(status_of({2, 0, 1, 3}), "pass");
  EXPECT_EQ(status_of({2, 2, 1, 3}), "value");
  EXPECT_EQ(status_of({0, 2, 3, 1}), "value");
  EXPECT_EQ(status_of({0, 2, 1, 9}), "value");
}

TEST(GraphRule, ADivisionByAConstantMayUseItsRoundedReciprocal) {
  const Traced traced({normal({200, 100}, 11, DType::f16)}, [](Builder& b, const Inputs& in) {
    return b.apply("divide", {in[0], b.constant(9, DType::f16)}, DType::f16);
  });
  const Floats by_reciprocal = traced.rounded(9 * float_format(DType::f16).round(1.0 / 9));
  EXPECT_EQ(status(traced.judge(by_reciprocal)), "pass");
  EXPECT_TRUE(traced.judge(by_reciprocal, kStrict).kind);
  EXPECT_TRUE(traced.judge(traced.rounded(1.004)).kind);
}

TEST(GraphRule, AComparisonThatRoundingCouldTurnMayGoEitherWay) {
  Floats values(100, 2);
  values[0] = 1.0F / 3;
  const Traced traced({tensor_with({100}, values)}, [](Builder& b, const Inputs& in) {
    const NodeId tripled = b.apply("multiply", {in[0], b.constant(3, DType::f32)}, DType::f32);
    const NodeId is_above =
        b.apply("greater", {tripled, b.constant(1, DType::f32)}, DType::boolean);
    return b.apply("select", {is_above, in[0], b.constant(0, DType::f32)}, DType::f32);
  });
  EXPECT_EQ(status(traced.judge(values)), "pass");
  values[0] = 0;
  EXPECT_EQ(status(traced.judge(values)), "pass");
  values[1] = 0;
  EXPECT_EQ(status(traced.judge(values)), "value");
}

}  // namespace
}  // namespace opsweep::graph::test
