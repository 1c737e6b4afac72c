#include "workers/rank_blame.h"

#include <gtest/gtest.h>

namespace opsweep {
namespace {

RankReport raised(const char* reason, double arrival) {
  return {Verdict::failure(Kind::error, reason), arrival};
}

RankReport died(const char* how, double arrival) {
  return {Verdict::failure(Kind::crash, how), arrival, true};
}

RankReport exited(int status, double arrival) {
  RankReport report = died(("exited with status " + std::to_string(status)).c_str(), arrival);
  report.verdict->exit_status = status;
  return report;
}

// These are races between processes, which tests of the command cannot arrange.
TEST(RankBlame, NamesTheCauseAndNotThoseItTookAlong) {
  const RankReport waiting{.is_working = true};
  const RankReport declined{Verdict::of(Status::unsupported, "no f64"), 0};
  const std::vector<std::pair<std::vector<RankReport>, std::string>> table{
      {{raised("peer gone", 1), died("was killed", 2), waiting}, "rank 1 was killed"},
      {{exited(1, 1), died("was killed", 1)}, "rank 1 was killed"},
      {{raised("peer gone", 2), raised("bug", 1), raised("bug", 3)}, "ranks 1, 2: bug"},
      {{raised("bug", 1), raised("bug", 2)}, "bug"},
      {{declined, raised("bug", 2)}, "rank 1: bug"},
      {{declined, declined}, "no f64"},
  };
  for (const auto& [reports, reason] : table) {
    EXPECT_EQ(blame_early_end(reports).verdict.reason, reason);
  }
}

TEST(RankBlame, SinglesNobodyOutWhenAllWaitInTheTransport) {
  const RankReport waiting{.is_working = true, .is_in_transport = true};
  const Blame blame = blame_timeout({waiting, waiting}, 5);
  EXPECT_EQ(blame.ranks, (std::vector{0, 1}));
  EXPECT_NE(blame.verdict.reason.find("every rank waits"), std::string::npos);
}

}  // namespace
}  // namespace opsweep
