// What spans the cases of a run: operators that go unjudged, and running out of memory.

#include <gmock/gmock.h>

#include "execute/call_verdicts.h"
#include "store/merge.h"
#include "store/recorded_run.h"
#include "store/run_outcome.h"
#include "testing/temporary_folder.h"

namespace opsweep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Lines = std::vector<std::string>;

// Gives each case the verdict that a function chooses for its line.
class ScriptedRunner final : public Runner {
 public:
  using Script = std::function<Verdict(const std::string&)>;

  explicit ScriptedRunner(Script script) : script_(std::move(script)) {}
  [[nodiscard]] const BackendInfo& backend() const override { return info_; }
  void run(const CaseOptions& /*options*/, const JobSource& next,
           const VerdictSink& done) override {
    while (const auto job = next()) done(*job, script_(job->line));
  }

 private:
  BackendInfo info_{"scripted", "1"};
  Script script_;
};

Verdict judged_pass() {
  Verdict verdict;
  verdict.elements = 1;
  return verdict;
}

// Runs out of memory for seed=1, cannot be judged for seed=2, and declines seed=3.
Verdict by_seed(const std::string& line) {
  if (line.ends_with("seed=1")) return guarded([] { throw OutOfMemory(); }).value();
  if (line.ends_with("seed=2")) return Verdict::of(Status::inconclusive, "too wide");
  if (line.ends_with("seed=3")) return Verdict::of(Status::unsupported, "no");
  return judged_pass();
}

Lines texts_of(const RunOutcome& outcome) {
  Lines texts;
  for (const Unjudged& each : outcome.unjudged()) texts.push_back(each.text);
  return texts;
}

class Outcomes : public testing::Test {
 protected:
  RunOutcome run(const Lines& targets, Part part = {}, ScriptedRunner::Script script = by_seed) {
    ScriptedRunner runner(std::move(script));
    RunOutcome outcome(part.count > 1);
    run_and_record(
        Plan({targets}), runner, {}, {.database = path, .resume = true, .part = part},
        [](const RunStart&) {},
        [&](const Result& result) {
          outcome.add(result);
          if (result.verdict.kind) failure = result.verdict.reason;
        });
    return outcome;
  }

  test::TemporaryFolder folder;
  std::string path = folder.path("results.db");
  std::string failure;
  const std::string huge = "neg shape=100000000";
  const std::string large_without_memory = "neg shape=5000000 seed=1";
};

TEST_F(Outcomes, RunningOutOfMemoryOnASmallCaseFails) {
  EXPECT_TRUE(run({"neg shape=1000 seed=1"}).has_failures());
  EXPECT_THAT(failure, HasSubstr("8000 bytes, which any device holds"));
}

TEST_F(Outcomes, OnALargeCaseItFailsOnlyBesideAFarLargerOneInEitherOrder) {
  const RunOutcome honest = run({"neg shape=9000000", large_without_memory});
  EXPECT_FALSE(honest.has_failures());
  EXPECT_THAT(texts_of(honest), IsEmpty());
  EXPECT_TRUE(run({huge, large_without_memory}).has_failures());
  EXPECT_TRUE(run({large_without_memory, huge}).has_failures());
  EXPECT_THAT(failure, HasSubstr("38.1 MiB, though it handled 762.9 MiB"));
  EXPECT_EQ(Store(path, false).find_run(0).failed, 1);
}

TEST_F(Outcomes, TheLargerCaseMayBeInAnotherPartOrComeAfterAResume) {
  const Lines lines{large_without_memory, huge};
  EXPECT_FALSE(run(lines, {1, 2}).has_failures());
  EXPECT_EQ(merge_databases({path}, path).at(0).run.failed, 0);
  EXPECT_TRUE(run(lines).has_failures());
  EXPECT_EQ(Store(path, false).find_run(0).failed, 1);

  EXPECT_FALSE(run(lines, {2, 2}).has_failures());
  const MergedRun merged = merge_databases({path}, path).at(0);
  EXPECT_TRUE(merged.outcome.has_failures());
  EXPECT_EQ(merged.run.failed, 1);
}

TEST_F(Outcomes, AMostlyInconclusiveOperatorIsUnjudged) {
  EXPECT_THAT(texts_of(run({"neg shape=1", "neg shape=1 seed=2"})), IsEmpty());
  EXPECT_THAT(texts_of(run({"neg shape=1", "neg shape=1 seed=2", "neg shape=2 seed=2"})),
              ElementsAre("2 cases of neg are inconclusive, and only 1 judged: too wide"));
}

TEST_F(Outcomes, AnEmptyInputEarnsNothingEvenWithAnOutputToJudge) {
  EXPECT_THAT(texts_of(run({"add_bw shape=0x3 b.shape=3", "add_bw shape=2 seed=3"})),
              ElementsAre("no non-empty case of add_bw was judged: no"));
}

TEST_F(Outcomes, ResumingUnderANameRequiresWhatAPatternDidNot) {
  const auto lacks_floor = [](const std::string& line) {
    return line.starts_with("floor_bw") ? Verdict::of(Status::unsupported, "no") : judged_pass();
  };
  EXPECT_THAT(texts_of(run({"neg shape=1", "floor_b?"}, {}, lacks_floor)), IsEmpty());
  EXPECT_THAT(texts_of(run({"neg shape=1", "floor_bw"}, {}, lacks_floor)),
              ElementsAre("no case of floor_bw was judged: no"));
  EXPECT_THAT(texts_of(merge_databases({path}, folder.path("all.db")).at(0).outcome),
              ElementsAre("no case of floor_bw was judged: no"));
}

TEST_F(Outcomes, AResultIsInTheFileWhenItIsReportedAndWhenTheRunIsStopped) {
  std::int64_t ran = 0;
  std::int64_t reported = 0;
  ScriptedRunner runner([&](const std::string&) {
    if (++ran == 20) throw std::runtime_error("stopped");
    return judged_pass();
  });
  const auto check = [&](const Result&) {
    EXPECT_GE(Store(path, false).find_run(0).finished, ++reported);
  };
  EXPECT_THROW(run_and_record(
                   Plan({{"neg"}}), runner, {}, {path}, [](const RunStart&) {}, check),
               std::runtime_error);
  EXPECT_EQ(reported, 19);
}

}  // namespace
}  // namespace opsweep
