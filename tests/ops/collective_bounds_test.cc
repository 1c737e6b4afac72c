// Each bound of the collectives lets a right kernel through and stops a wrong one.

#include <gmock/gmock.h>

#include "ops/operator.h"
#include "testing/built_in.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

using ByRank = std::vector<Floats>;

// A single result stands for that of every rank.
Comparison judge_mesh(const char* name, DType dtype, const ByRank& x, const ByRank& y,
                      const Criteria& criteria, Attributes given = {}) {
  const Operator& op = find_operator(name);
  given["mesh"] = std::to_string(x.size());
  Call call{
      &op.signature(), {}, {}, with_defaults(op.signature(), given, {vector_of(x[0], dtype)})};
  for (std::size_t rank = 0; rank < x.size(); ++rank) {
    call.inputs.emplace_back(vector_of(x[rank], dtype));
    call.outputs.emplace_back(vector_of(y[rank % y.size()], dtype));
  }
  return op.compare(call, criteria);
}

// Under the standard profile, then the strict one.
std::string mesh_rulings(const char* name, DType dtype, const ByRank& x, const ByRank& y,
                         const Attributes& given = {}) {
  const auto ruling = [&](Profile profile) {
    const Comparison result = judge_mesh(name, dtype, x, y, {profile}, given);
    if (result.kind) return std::string(to_string(*result.kind));
    return std::string(result.reason.empty() ? "pass" : "inconclusive");
  };
  return ruling(Profile::standard) + " " + ruling(Profile::strict);
}

std::string sum_rulings(DType dtype, const Floats& terms, float got) {
  ByRank x;
  for (const float term : terms) x.push_back({term});
  return mesh_rulings("all_reduce", dtype, x, {{got}});
}

TEST(CollectiveBounds, StandardAdmitsEveryOrderOfSummation) {
  Random random(1);
  double closest = 0;
  for (int turn = 0; turn < 300; ++turn) {
    const DType dtype = kPlainTypes[turn % 3];
    const FloatFormat format = float_format(dtype);
    ByRank x(2 + random() % 15);
    for (Floats& values : x) {
      const double scale =
          std::ldexp(1, static_cast<int>(random() % 12) - (turn % 5 == 0 ? 22 : 4));
      values = vector_of(uniform(32, turn % 2 == 0 ? 0 : -scale, scale, random), dtype).values();
    }
    ByRank partial = x;
    while (partial.size() > 1) {
      std::swap(partial.back(), partial[random() % partial.size()]);
      const Floats term = partial.back();
      partial.pop_back();
      Floats& total = partial[random() % partial.size()];
      for (std::size_t i = 0; i < term.size(); ++i) {
        total[i] = static_cast<float>(format.round(double{total[i]} + term[i]));
      }
    }
    const Comparison result = judge_mesh("all_reduce", dtype, x, partial, {});
    ASSERT_FALSE(result.kind) << result.reason;
    if (x.size() > 2) closest = std::max(closest, result.worst_error.value_or(0));
  }
  EXPECT_GT(closest, 0.9) << "the bound is wider than any order needs";
}

TEST(CollectiveBounds, ASumMayLoseHalfAUlpForEachAdditionOrOnceUnderStrict) {
  // The ULP of bf16 is 2 from 256 on, and the true sum is 358.
  const Floats terms{256, 51, 51};
  EXPECT_EQ(sum_rulings(DType::bf16, terms, 358), "pass pass");
  EXPECT_EQ(sum_rulings(DType::bf16, terms, 360), "pass value");
  EXPECT_EQ(sum_rulings(DType::bf16, terms, 362), "value value");
  EXPECT_EQ(judge_mesh("all_reduce", DType::bf16, {{256}, {51}, {52}}, {{360}}, {}).worst_error,
            0.5);
}

TEST(CollectiveBounds, ASumThatNoOrderRoundsIsExact) {
  EXPECT_EQ(sum_rulings(DType::bf16, {100, 51, 51, 51}, 253), "pass pass");
  EXPECT_EQ(sum_rulings(DType::bf16, {100, 51, 51, 51}, 254), "value value");
}

TEST(CollectiveBounds, OverflowOnTheWayIsExcusedButEarnsNothing) {
  EXPECT_EQ(sum_rulings(DType::f16, {40000, 40000, -40000}, 40000), "pass pass");
  EXPECT_EQ(sum_rulings(DType::f16, {40000, 40000, -40000}, kInf), "inconclusive range");
  EXPECT_EQ(sum_rulings(DType::f16, {40000, 40000, -40000}, -kInf), "range range");
  EXPECT_EQ(sum_rulings(DType::f16, {40000, 40000}, 65504), "value value");
  EXPECT_EQ(sum_rulings(DType::f32, {kInf, -kInf}, kNan), "pass pass");
  EXPECT_EQ(sum_rulings(DType::f32, {kInf, -kInf}, 0), "special special");
}

TEST(CollectiveBounds, ABoundThatHidesATermIsInconclusive) {
  const Floats terms(64, 1 + 0x1p-7F);
  EXPECT_EQ(sum_rulings(DType::bf16, terms, 64.5F), "inconclusive pass");
  EXPECT_EQ(sum_rulings(DType::bf16, terms, 32), "value value");
}

TEST(CollectiveBounds, OnlyDeclaredFlushingMayLoseASubnormalTerm) {
  const ByRank x{{0x1p-126F * 64}, {0x1p-127F}};
  const ByRank y{x[0]};
  EXPECT_TRUE(judge_mesh("all_reduce", DType::f32, x, y, {}).kind);
  EXPECT_FALSE(judge_mesh("all_reduce", DType::f32, x, y, {.flushed = {DType::f32}}).kind);
  EXPECT_EQ(judge_mesh("all_gather", DType::f32, x, {{x[0][0], 0}}, {.flushed = {DType::f32}}).kind,
            Kind::special);
}

TEST(CollectiveBounds, AMinimumMayFlushWhatItFindsBesideANan) {
  const auto kind_under = [](const Criteria& criteria) {
    const ByRank x{{kNan}, {0x1p-127F}};
    return judge_mesh("all_reduce", DType::f32, x, {{0}}, criteria, {{"reduce_type", "min"}}).kind;
  };
  EXPECT_EQ(kind_under({}), Kind::special);
  EXPECT_FALSE(kind_under({.flushed = {DType::f32}}));
}

TEST(CollectiveBounds, AMaximumIsExactButForANan) {
  const auto rulings = [](const ByRank& x, float got) {
    return mesh_rulings("all_reduce", DType::f32, x, {{got}}, {{"reduce_type", "max"}});
  };
  EXPECT_EQ(rulings({{1}, {2}}, 2), "pass pass");
  EXPECT_EQ(rulings({{1}, {2}}, std::nextafter(2.0F, 0.0F)), "value value");
  EXPECT_EQ(rulings({{1}, {kNan}}, kNan), "pass pass");
  EXPECT_EQ(rulings({{1}, {kNan}}, 1), "inconclusive special");
  EXPECT_EQ(rulings({{1}, {kNan}}, 0), "special special");
}

TEST(CollectiveBounds, RanksMustAgree) {
  const Comparison result =
      judge_mesh("all_reduce", DType::bf16, {{256}, {51}, {51}}, {{358}, {358}, {360}}, {});
  EXPECT_EQ(result.kind, Kind::nondeterministic);
  EXPECT_THAT(result.reason, testing::HasSubstr("rank 2's y differs from rank 0's"));
}

TEST(CollectiveBounds, AMoveKeepsEveryBit) {
  const auto payload = std::bit_cast<float>(0x7FC01234);
  const ByRank x{{-0.0F}, {payload}};
  EXPECT_EQ(mesh_rulings("all_gather", DType::f32, x, {{-0.0F, payload}}), "pass pass");
  EXPECT_EQ(mesh_rulings("all_gather", DType::f32, x, {{0, payload}}), "special special");
  EXPECT_EQ(mesh_rulings("all_gather", DType::f32, x, {{-0.0F, kNan}}), "special special");
}

TEST(CollectiveBounds, ARegroupedBlockIsRoundedToItsNewExponent) {
  // Beside 64, bfp8 has steps of 1.
  const auto rulings = [](float small, float got, float large = 64) {
    return mesh_rulings("all_gather", DType::bfp8, {{small}, {64}}, {{got, large}});
  };
  EXPECT_EQ(rulings(5.75F, 6), "pass pass");
  EXPECT_EQ(rulings(5.75F, 5), "pass value");
  EXPECT_EQ(rulings(5.75F, 7), "value value");
  EXPECT_EQ(rulings(5, 6), "value value");
  EXPECT_EQ(rulings(5.75F, 6, 65), "value value");
}

TEST(CollectiveBounds, StandardAdmitsBlocksThatArePackedAfterEachAddition) {
  Random random(2);
  for (int turn = 0; turn < 100; ++turn) {
    ByRank x(2 + random() % 4);
    Floats total(40);
    for (Floats& values : x) {
      values = vector_of(uniform(40, -9, 20, random), DType::bfp8).values();
      std::ranges::transform(total, values, total.begin(), std::plus());
      total = vector_of(total, DType::bfp8).values();
    }
    const Comparison right = judge_mesh("all_reduce", DType::bfp8, x, {total}, {});
    ASSERT_EQ(right.reason, "");
    std::ranges::transform(total, x[0], total.begin(), std::minus());
    ASSERT_EQ(judge_mesh("all_reduce", DType::bfp8, x, {total}, {}).kind, Kind::value);
  }
}

}  // namespace
}  // namespace opsweep::test
