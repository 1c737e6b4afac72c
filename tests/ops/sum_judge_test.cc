// Each part of the bound on a broadcast sum: a right kernel passes and a wrong one fails.

#include <functional>

#include "testing/calls.h"

namespace opsweep::test {
namespace {

// add_bw with a scalar b, so that db is the sum of grad.
Call summing(const Floats& grad, DType dtype, float db) {
  const Tensor terms = vector_of(grad, dtype);
  Call call = make_call({"add_bw"}, {terms, terms, vector_of({1}, dtype)});
  call.outputs = {std::nullopt, vector_of({db}, dtype)};
  return call;
}

float running_sum(const Floats& terms, DType accumulator) {
  return std::accumulate(terms.begin(), terms.end(), 0.0F, [&](float sum, float term) {
    return static_cast<float>(float_format(accumulator).round(double{sum} + term));
  });
}

float pairwise_sum(std::span<const float> terms) {
  if (terms.size() == 1) return terms[0];
  return pairwise_sum(terms.first(terms.size() / 2)) +
         pairwise_sum(terms.subspan(terms.size() / 2));
}

TEST(BroadcastSum, AllowsAnyOrderInStandardAndPairsInStrict) {
  const Floats terms(50'000, 0.1F);
  EXPECT_EQ(verdicts(summing(terms, DType::f32, pairwise_sum(terms))), "pass/pass");
  EXPECT_EQ(verdicts(summing(terms, DType::f32, running_sum(terms, DType::f32))), "pass/value");
}

TEST(BroadcastSum, CatchesALostTermAndASixteenBitAccumulator) {
  Random random(1);
  const Floats terms = vector_of(uniform(2000, 0.5, 1, random), DType::bf16).values();
  const float sum = pairwise_sum(terms);
  EXPECT_EQ(verdicts(summing(terms, DType::f32, sum - terms.back())), "value/value");
  EXPECT_EQ(verdicts(summing(terms, DType::bf16, sum)), "pass/pass");
  EXPECT_EQ(verdicts(summing(terms, DType::bf16, running_sum(terms, DType::bf16))), "value/value");
}

TEST(BroadcastSum, OfAFewTermsMayRoundAtEachStepInStandard) {
  Floats terms{256, 1, 1, 1, 1, 1, 1, -256};
  EXPECT_EQ(verdicts(summing(terms, DType::bf16, running_sum(terms, DType::bf16))), "pass/value");
  EXPECT_EQ(verdicts(summing(terms, DType::bf16, 32)), "value/value");
  terms.push_back(0);
  EXPECT_EQ(verdicts(summing(terms, DType::bf16, 0)), "value/value");
}

TEST(BroadcastSum, AllowsAStoredStageForEachFurtherAxisInStandard) {
  // The columns' sums are 257 and -256, and bf16 rounds the former to 256.
  const Tensor grad = tensor_of({256, -256, 1, 0, 0, 0, 0, 0, 0, 0}, {{5, 2}, DType::bf16});
  Call call = make_call({"add_bw"}, {grad, grad, vector_of({1}, DType::bf16)});
  const auto verdicts_for = [&](float db) {
    call.outputs = {std::nullopt, vector_of({db}, DType::bf16)};
    return verdicts(call);
  };
  EXPECT_EQ(verdicts_for(1), "pass/pass");
  EXPECT_EQ(verdicts_for(0), "pass/value");
  EXPECT_EQ(verdicts_for(4), "value/value");
}

TEST(BroadcastSum, FollowsInfinitiesAndNans) {
  EXPECT_EQ(verdicts(summing({1, kInf}, DType::f32, kInf)), "pass/pass");
  EXPECT_EQ(verdicts(summing({1, kInf}, DType::f32, 1)), "special/special");
  EXPECT_EQ(verdicts(summing({1, kInf}, DType::f32, -kInf)), "special/special");
  EXPECT_EQ(verdicts(summing({kInf, -kInf}, DType::f32, kNan)), "pass/pass");
  EXPECT_EQ(verdicts(summing({kInf, -kInf}, DType::f32, kInf)), "special/special");
  EXPECT_EQ(verdicts(summing({1, kNan}, DType::f32, 1)), "special/special");
  EXPECT_EQ(verdicts(summing({1, 2}, DType::f32, kNan)), "value/value");
  // f32 holds every partial sum of these.
  EXPECT_EQ(verdicts(summing({6e4, 6e4, -6e4, 0, 0, 0, 0, 0, 0}, DType::f16, kInf)), "range/range");
}

TEST(BroadcastSum, OfNothingIsZero) {
  EXPECT_EQ(verdicts(summing({}, DType::f32, 0)), "pass/pass");
  EXPECT_EQ(verdicts(summing({}, DType::f32, 0x1p-149F)), "value/value");
}

TEST(BroadcastSum, IsSkippedWhereTheBoundHidesEverything) {
  Random random(2);
  const Tensor terms = vector_of(uniform(100'000, -1, 1, random), DType::bf16);
  const Tensor ones = vector_of(Floats(100'000, 1), DType::bf16);
  const Call call =
      with_native_results(make_call({"mul_bw"}, {terms, ones, vector_of({1}, DType::bf16)}));
  EXPECT_EQ(judge(call, Profile::standard).skipped, 1);
  EXPECT_EQ(judge(call, Profile::strict).skipped, 0);
}

}  // namespace
}  // namespace opsweep::test
