// Each part of the bound on a broadcast sum: a right kernel passes and a wrong one fails.

#include "ops/sum_orders.h"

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

TEST(BroadcastSum, AllowsAnyOrderInStandardAndPairsInStrict) {
  const Floats terms(50'000, 0.1F);
  EXPECT_EQ(verdicts(summing(terms, DType::f32, in_pairs(terms))), "pass/pass");
  EXPECT_EQ(verdicts(summing(terms, DType::f32, running_sum(terms, DType::f32))), "pass/value");
}

TEST(BroadcastSum, CatchesALostTermAndASixteenBitAccumulator) {
  Random random(1);
  const Floats terms = vector_of(uniform(2000, 0.5, 1, random), DType::bf16).values();
  const float sum = in_pairs(terms);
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

TEST(BroadcastSum, IsExactIfEveryPartialSumIs) {
  const Floats ones(100'000, 1);
  EXPECT_EQ(verdicts(summing(ones, DType::f32, 100'000)), "pass/pass");
  EXPECT_EQ(verdicts(summing(ones, DType::f32, 99'999)), "value/value");
  EXPECT_EQ(verdicts(summing(Floats(4096, 1), DType::bf16, 4128)), "value/value");
  EXPECT_EQ(verdicts(summing({1, 2, 3}, DType::bf16, 6.03125)), "value/value");
}

TEST(LongSum, PassesInEveryOrderAndFailsIfZeroOrHalved) {
  for (const auto& [name, terms] : sorts_of_terms(200'000)) {
    SCOPED_TRACE(name);
    Call call = summing(terms, DType::f32, 0);
    const auto status_for = [&](float db) {
      call.outputs[1] = vector_of({db});
      return status(call, Profile::standard);
    };
    for (const auto& [order, sum] : kOrders) EXPECT_EQ(status_for(sum(terms)), "pass") << order;
    EXPECT_EQ(status_for(by_matrix_unit(terms)), "pass");
    EXPECT_EQ(status_for(0), "value");
    EXPECT_EQ(status_for(in_pairs(terms) / 2), "value");
  }
}

TEST(LongSum, OfMillionsFailsWithoutOneBlock) {
  Random random(3);
  for (const double low : {-1.0, 0.0}) {
    const Floats terms = uniform(2'000'000, low, 1, random);
    Call call = summing(terms, DType::f32, in_sequence(terms));
    EXPECT_EQ(status(call, Profile::standard), "pass");
    call.outputs[1] = vector_of({in_pairs(std::span(terms).subspan(32'768))});
    EXPECT_EQ(status(call, Profile::standard), "value");
  }
}

TEST(LongSum, OfRoundedProductsIsJudgedInSixteenBits) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    Random random(2);
    const Tensor grad = vector_of(uniform(100'000, -1, 1, random), dtype);
    Floats factors = uniform(100'000, -1, 1, random);
    factors[7] = static_cast<float>(float_format(dtype).min_normal / 2);
    const Tensor a = vector_of(factors, dtype);
    Floats products = grad.values();
    std::ranges::transform(products, a.values(), products.begin(), [&](float g, float factor) {
      return static_cast<float>(float_format(dtype).round(g * factor));
    });
    Call call = make_call({"mul_bw"}, {grad, a, vector_of({1}, dtype)});
    const auto status_for = [&](float db) {
      call.outputs = {std::nullopt, vector_of({db}, dtype)};
      return status(call, Profile::standard);
    };
    EXPECT_EQ(status_for(in_sequence(products)), "pass");
    EXPECT_EQ(status_for(in_sequence(products) / 2), "value");
    EXPECT_EQ(status_for(0), "value");
  }
}

TEST(LongSum, AllowsStoredStagesWhereColumnsCancel) {
  constexpr std::int64_t kRows = 4000;
  Random random(4);
  Floats terms = uniform(kRows * 2, 1, 2, random);
  for (std::size_t i = 1; i < terms.size(); i += 2) terms[i] = -terms[i];
  const Tensor grad = tensor_of(terms, {{kRows, 2}, DType::bf16});
  std::array<float, 2> columns{};
  for (std::size_t i = 0; const float term : grad.values()) columns[i++ % 2] += term;
  const Floats stored = vector_of({columns[0], columns[1]}, DType::bf16).values();
  Call call = make_call({"add_bw"}, {grad, grad, vector_of({1}, DType::bf16)});
  call.outputs = {std::nullopt, vector_of({stored[0] + stored[1]}, DType::bf16)};
  EXPECT_EQ(verdicts(call), "pass/value");
  call.outputs[1] = vector_of({500}, DType::bf16);
  EXPECT_EQ(verdicts(call), "value/value");
}

TEST(LongSum, WhoseBoundHidesHalfOfItIsInconclusive) {
  Floats terms(100'000, 1.1F);
  for (std::size_t i = 1; i < terms.size(); i += 2) terms[i] = -1.0999F;
  const Tensor grad = vector_of(terms);
  const Call call = with_rounded_results(make_call({"add_bw"}, {grad, grad, vector_of({1})}));
  EXPECT_EQ(status(call, Profile::standard), "inconclusive");
  EXPECT_EQ(status(call, Profile::strict), "pass");
}

}  // namespace
}  // namespace opsweep::test
