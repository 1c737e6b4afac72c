#include "plan/default_sweep.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "plan/case_space.h"
#include "plan/fuzzer.h"
#include "plan/pairwise.h"
#include "plan/plan.h"
#include "testing/built_in.h"

namespace opsweep {
namespace {

std::vector<Case> cases_of(const PlanRequest& request) {
  std::vector<Case> cases;
  Plan(request).for_each_case([&](const std::string& line) { cases.push_back(parse_case(line)); });
  return cases;
}

const Geometry& lead_of(const Case& subject) {
  return subject.inputs[subject.op->signature().lead()].value().geometry;
}

TEST(Pairwise, LetsEachTwoAlternativesMeetUnlessTheyAreRefused) {
  const std::vector<std::string> values{"0", "1", "2", "3", "4"};
  std::vector<Alternatives> axes;
  for (const char* key : {"a", "b", "c", "d", "e"}) axes.push_back(alternatives(key, values));
  std::set<std::string> met;
  int taken = 0;
  cover_pairs(axes, [&](const Settings& row) {
    if (row[0].second == "0" && row[1].second == "0") return false;
    ++taken;
    for (std::size_t i = 0; i < row.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j)
        met.insert(row[j].first + row[j].second + row[i].first + row[i].second);
    }
    return true;
  });
  EXPECT_EQ(met.size(), 10 * 25 - 1);
  EXPECT_LT(taken, 50);
}

TEST(DefaultSweep, TakesEveryAxisPastSixteenBitsAndTheProductPast24) {
  for (const char* op : {"relu", "addcdiv_bw", "batch_norm_train"}) {
    Shape longest(4);
    std::int64_t most = 0;
    for (const Case& subject : cases_of({{op}})) {
      ASSERT_FALSE(subject.invalid) << subject.line;
      const Shape& shape = lead_of(subject).shape();
      most = std::max(most, most_elements(subject));
      for (std::size_t d = 0; shape.size() == 4 && d < 4; ++d)
        longest[d] = std::max(longest[d], shape[d]);
    }
    EXPECT_THAT(longest, testing::Each(testing::Gt(65535))) << op;
    EXPECT_GT(most, 1 << 24) << op;
    EXPECT_LT(most, 1 << 25) << op;
  }
}

TEST(DefaultSweep, RunsTheCostlyCasesOfAllOperatorsLast) {
  const std::vector<Case> cases = cases_of({{"relu", "add"}});
  const auto is_cheap = [](const Case& subject) { return work_of(subject) <= kLargeWork; };
  EXPECT_TRUE(std::ranges::is_partitioned(cases, is_cheap));
  EXPECT_FALSE(is_cheap(cases.back()));
}

TEST(DefaultSweep, SaysWhatItLeavesOut) {
  EXPECT_THAT(Plan({{"relu"}}).left_out(), testing::ElementsAre(testing::HasSubstr("'huge'")));
  EXPECT_THAT(Plan({{"relu shape=3"}}).left_out(), testing::IsEmpty());
  for (const Case& subject : cases_of({{"relu"}, {"huge"}}))
    EXPECT_GT(most_elements(subject), std::int64_t{1} << 31);

  const PlanRequest limited{.targets = {"relu", "relu shape=5000"}, .max_elements = 100};
  EXPECT_THAT(Plan(limited).left_out(), testing::ElementsAre(testing::HasSubstr("100 elements")));
  const auto is_larger = [](const Case& subject) { return most_elements(subject) > 100; };
  EXPECT_EQ(std::ranges::count_if(cases_of(limited), is_larger), 1);
}

TEST(DefaultSweep, GivesWayToOverrides) {
  const std::vector<Case> cases =
      cases_of({{"elu_bw"}, {"pairs", "strides"}, {{"dtype", {"f16"}}, {"strides", {"padded"}}}});
  ASSERT_GT(cases.size(), 20);
  for (const Case& subject : cases) {
    EXPECT_THAT(subject.line, testing::HasSubstr(" dtype=f16 strides=padded "));
  }
}

std::vector<std::string> draws(const Plan& plan, std::uint64_t seed) {
  Fuzzer fuzzer(plan, seed);
  std::vector<std::string> lines(60);
  std::ranges::generate(lines, [&] { return fuzzer.next().value(); });
  return lines;
}

TEST(Fuzzer, DrawsDistinctValidCasesOfEveryFamilyByItsSeed) {
  const Plan plan({{"lerp_bw", "batch_norm_bw", "eigh", "all_to_all"}, {}, {{"dtype", {"f32"}}}});
  const std::vector<std::string> lines = draws(plan, 1);
  std::set<std::string> ops;
  for (const std::string& line : lines) {
    const Case subject = parse_case(line);
    ASSERT_FALSE(subject.invalid) << line;
    EXPECT_EQ(subject.line, line);
    EXPECT_EQ(lead_of(subject).dtype(), DType::f32);
    ops.insert(subject.op->name());
  }
  EXPECT_EQ(ops.size(), 4);
  EXPECT_EQ(std::set(lines.begin(), lines.end()).size(), lines.size());
  EXPECT_EQ(draws(plan, 1), lines);
  EXPECT_NE(draws(plan, 2), lines);
}

TEST(Fuzzer, AimsAtTheLargestErrors) {
  const Plan plan({{"exp"}});
  Fuzzer fuzzer(plan, 1);
  Verdict near;
  near.worst_error = 0.9;
  near.worst = {{.inputs = {{"x", 700}}}};
  fuzzer.learn(parse_case("exp shape=99").line, near);
  int aimed = 0;
  for (int i = 0; i < 100; ++i) {
    const InputSource source = parse_case(fuzzer.next().value()).inputs[0].value().source;
    aimed += source.low > 600 && source.high < 800 ? 1 : 0;
  }
  EXPECT_GT(aimed, 5);
}

}  // namespace
}  // namespace opsweep
