// Causes of failures that are made up, so that their true trigger is known exactly.

#include "explain/causes.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "evidence/evidence.h"
#include "explain/parse_condition.h"
#include "report/cause_text.h"
#include "store/recorded_run.h"
#include "support/hash.h"

namespace opsweep {
namespace {

using Lines = std::vector<std::string>;

Verdict passed(std::int64_t elements = 1) {
  Verdict verdict;
  verdict.elements = elements;
  return verdict;
}

Lines planned_lines(const PlanRequest& request) {
  Lines lines;
  for_each_distinct_case(Plan(request), [&](const std::string& line) { lines.push_back(line); });
  return lines;
}

Lines lengths_up_to(int most) {
  Lines lines;
  for (int n = 1; n <= most; ++n)
    lines.push_back(parse_case(fmt::format("floor_bw shape={}", n)).line);
  return lines;
}

const Lines& gradient_lines() {
  static const Lines lines = planned_lines({.targets = {"elu_bw", "floor_bw"}});
  return lines;
}

std::vector<Cause> causes_among(const Lines& lines,
                                const std::function<Verdict(const std::string&)>& verdict_of) {
  CauseFinder finder(built_in());
  for (std::size_t i = 0; i < lines.size(); ++i) finder.add(i, {lines[i], verdict_of(lines[i])});
  return finder.causes([] {});
}

struct Trigger {
  std::string when;
  Kind kind = Kind::value;
};

// The first trigger that holds gives the kind.
std::vector<Cause> causes_of_triggers(const Lines& lines, const std::vector<Trigger>& triggers) {
  std::vector<Condition> conditions(triggers.size());
  std::ranges::transform(triggers, conditions.begin(), parse_condition, &Trigger::when);
  return causes_among(lines, [&](const std::string& line) {
    const CaseFacts facts(line, built_in());
    for (std::size_t i = 0; i < triggers.size(); ++i) {
      if (conditions[i].holds(facts)) return Verdict::failure(triggers[i].kind, "planted");
    }
    return passed();
  });
}

Lines whens_of(const std::vector<Cause>& causes) {
  Lines whens;
  std::ranges::transform(causes, std::back_inserter(whens), &Cause::when);
  return whens;
}

TEST(Causes, AreTheTriggersWordForWord) {
  const std::vector<std::vector<Trigger>> table{
      {{"op = elu_bw and alpha != 1"}},
      {{"x.layout = tile and width % 32 != 0"}},
      {{"x.shard = width and x.orientation = col_major"}},
      {{"x.dtype in {bf16, f16}"}},
      // One kind, and they overlap.
      {{"x.dtype = f16"}, {"shards < cores"}},
      {{"op = elu_bw and x.dtype = f16"}, {"op = floor_bw and x.dtype = bf16"}},
      // One hides the other.
      {{"elements % 8 != 0", Kind::unwritten}, {"x.dtype = bf16"}},
      {{"x.dtype = bf16", Kind::crash}, {"x.dtype = f16"}},
      {{"elements = 0", Kind::crash}, {"op = floor_bw"}},
  };
  for (const std::vector<Trigger>& triggers : table) {
    Lines expected;
    for (const Trigger& trigger : triggers) expected.push_back(trigger.when);
    std::vector<Cause> causes = causes_of_triggers(gradient_lines(), triggers);
    const auto terms_of = [](const std::string& when) {
      std::multiset<std::string> terms{when};
      const Condition condition = parse_condition(when);
      if (!condition.parts.empty()) terms.clear();
      for (const Condition& part : condition.parts) terms.insert(part.to_string());
      return terms;
    };
    EXPECT_TRUE(std::ranges::is_permutation(whens_of(causes), expected, {}, terms_of, terms_of))
        << fmt::format("found {}; planted {}", fmt::join(whens_of(causes), ", "),
                       fmt::join(expected, ", "));
    for (const Cause& cause : causes) EXPECT_EQ(cause.fit, Fit::exact) << cause.when();
  }
}

TEST(Causes, CountBothSidesAndGiveASmallExample) {
  const Lines lines = planned_lines(
      {.targets = {"floor_bw dtype=f32"},
       .overrides = {{"dtype", {"f32", "f16", "bf16"}},
                     {"shape", {"64", "5x9", "7", "3x3x3", "32x32", "33", "100", "2x40"}}}});
  const std::vector<Cause> causes = causes_of_triggers(lines, {{"dtype = f16"}});
  ASSERT_THAT(whens_of(causes), testing::ElementsAre("dtype = f16"));
  EXPECT_EQ(causes[0].example, "floor_bw shape=7 dtype=f16 input=uniform");
  EXPECT_EQ(headline(causes[0]), "8 failures (value) when dtype = f16");
  EXPECT_EQ(remarks(causes[0]).at(0), "8 of the 8 cases that match fail, and 0 of the other 16.");
  EXPECT_EQ(headline(causes_of_triggers(lines, {{"always"}}).at(0)),
            "24 failures (value): every case of floor_bw fails");
}

TEST(Causes, FindALimitAmongManySizes) {
  const Lines lines = lengths_up_to(700);
  EXPECT_THAT(whens_of(causes_of_triggers(lines, {{"elements > 433"}})),
              testing::ElementsAre("elements >= 434"));
  EXPECT_THAT(whens_of(causes_of_triggers(lines, {{"elements > 256"}})),
              testing::ElementsAre("elements > 256"));
  EXPECT_THAT(whens_of(causes_of_triggers(lines, {{"elements = 137"}})),
              testing::ElementsAre("no condition fits"));
}

TEST(Causes, TakeNoComfortFromEmptyCases) {
  const std::vector<Cause> causes = causes_among(gradient_lines(), [](const std::string& line) {
    const CaseFacts facts(line, built_in());
    if (facts.of({"", "elements"})[0].number == 0) return passed(0);
    return facts.of({"", "dtype"})[0].word == "f16" ? Verdict::failure(Kind::value, "planted")
                                                    : passed();
  });
  ASSERT_THAT(whens_of(causes), testing::ElementsAre("x.dtype = f16"));
  EXPECT_EQ(causes[0].fit, Fit::exact);
}

TEST(Causes, OfAFewCasesAreTentative) {
  const Lines lines =
      planned_lines({.targets = {"floor_bw shape=8x8"},
                     .overrides = {{"dtype", {"f32", "f16"}}, {"layout", {"tile", "row_major"}}}});
  const std::vector<Cause> causes = causes_of_triggers(lines, {{"layout = tile"}});
  ASSERT_THAT(whens_of(causes), testing::ElementsAre("layout = tile"));
  EXPECT_EQ(causes[0].fit, Fit::tentative);
}

TEST(Causes, AreNotInventedForRandomFailures) {
  const Lines lines(gradient_lines().begin(), gradient_lines().begin() + 400);
  std::uint64_t seed = 0;
  for (const std::uint64_t one_in : {2, 2, 5, 5, 20, 20, 100, 100}) {
    ++seed;
    const std::vector<Cause> causes = causes_among(lines, [&](const std::string& line) {
      return hash_text(line, seed) % one_in == 0 ? Verdict::failure(Kind::value, "by chance")
                                                 : passed();
    });
    EXPECT_THAT(whens_of(causes), testing::ElementsAre("no condition fits")) << "seed " << seed;
  }
}

TEST(Causes, StandOutFromRandomFailures) {
  const std::vector<Cause> causes = causes_among(gradient_lines(), [](const std::string& line) {
    const bool fails = line.find(" shard=width") != std::string::npos || hash_text(line) % 40 == 0;
    return fails ? Verdict::failure(Kind::value, "planted") : passed();
  });
  EXPECT_THAT(whens_of(causes), testing::ElementsAre("x.shard = width", "no condition fits"));
}

TEST(Causes, LeaveOutKnownFailuresAndSumUpEvidence) {
  const Lines lines = lengths_up_to(40);
  int n = 0;
  const std::vector<Cause> causes = causes_among(lines, [&](const std::string& /*line*/) {
    if (++n <= 20) return n <= 4 ? Verdict::of(Status::known, "a rule") : passed();
    Evidence evidence{{{.claim = "it is doubled", .detail = "2"}}};
    if (n > 25)
      evidence.findings.push_back({.claim = "the tail is wrong", .detail = std::to_string(n)});
    if (n == 40) evidence.findings.push_back({.claim = "a coincidence"});
    Verdict verdict = Verdict::failure(Kind::value, "planted");
    verdict.evidence = std::make_shared<Evidence>(evidence);
    return verdict;
  });
  ASSERT_EQ(causes.size(), 1);
  EXPECT_THAT(remarks(causes[0]),
              testing::ElementsAre("20 of the 20 cases that match fail, and 0 of the other 16.",
                                   "In every case, it is doubled (2).",
                                   "In 15 of 20 cases, the tail is wrong.",
                                   "Not confirmed: no experiment has tested it."));
}

TEST(Causes, OfferAHypothesisOnlyForWhatIsLeftUnexplained) {
  int n = 0;
  const auto hypothesis = [](const char* claim) {
    return Finding{.topic = Topic::hypothesis, .claim = claim};
  };
  const std::vector<Cause> causes =
      causes_among(lengths_up_to(20), [&](const std::string& /*line*/) {
        Evidence evidence{{hypothesis(++n <= 12 ? "leading" : "for the rest")}};
        if (n <= 10) evidence.findings.push_back(hypothesis("nothing new"));
        Verdict verdict = Verdict::failure(Kind::value, "planted");
        verdict.evidence = std::make_shared<Evidence>(evidence);
        return verdict;
      });
  EXPECT_THAT(causes.at(0).clues,
              testing::ElementsAre(testing::Field(&Clue::claim, "leading"),
                                   testing::Field(&Clue::claim, "for the rest")));
}

TEST(Causes, HaveCountsThatAgree) {
  const std::vector<Cause> causes = causes_of_triggers(
      lengths_up_to(200), {{"elements % 8 = 0", Kind::crash}, {"elements > 128"}});
  ASSERT_THAT(whens_of(causes), testing::ElementsAre("elements > 128", "elements % 8 = 0"));
  EXPECT_THAT(headline(causes[0]), testing::StartsWith("63 failures"));
  EXPECT_EQ(remarks(causes[0]).at(0),
            "63 of the 63 cases that match fail, and 16 of the other 128. Besides these, 9 that "
            "match have another cause.");
}

TEST(Causes, HaveAPlainExampleBeforeASmallOne) {
  const Lines lines = planned_lines(
      {.targets = {"floor_bw shape=1x1x1x2x1x1x1x1", "floor_bw shape=3 strides=stepped offset=1",
                   "floor_bw shape=33x65", "floor_bw shape=2000x2000"}});
  EXPECT_EQ(causes_of_triggers(lines, {{"always"}}).at(0).example,
            "floor_bw shape=33x65 dtype=f32 input=uniform");
}

}  // namespace
}  // namespace opsweep
