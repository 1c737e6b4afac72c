#include "store/store.h"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "store/recorded_run.h"
#include "support/files.h"
#include "testing/built_in.h"
#include "testing/errors.h"
#include "testing/temporary_folder.h"

namespace opsweep {
namespace {

using testing::ElementsAre;

// Passes every case, and stops the run before its `limit`-th.
class CountingRunner final : public Runner {
 public:
  explicit CountingRunner(std::string version, std::size_t limit = 100)
      : info_{"counting", std::move(version)}, limit_(limit) {}
  [[nodiscard]] const BackendInfo& backend() const override { return info_; }
  void run(const CaseOptions& /*options*/, const JobSource& next,
           const VerdictSink& done) override {
    for (auto job = next(); job && ran.size() < limit_; job = next()) {
      ran.push_back(job->id);
      done(*job, {});
    }
  }
  std::vector<std::int64_t> ran;

 private:
  BackendInfo info_;
  std::size_t limit_;
};

class Stores : public testing::Test {
 protected:
  // Returns which of the reported results were resumed.
  std::vector<bool> record(Runner& runner, const char* seeds, Profile profile = Profile::standard) {
    std::vector<bool> resumed;
    run_and_record(
        Plan({{"elu_bw shape=1"}, {}, {parse_override(seeds)}}), runner, {profile}, {path, true},
        [](const RunStart&) {}, [&](const Result& result) { resumed.push_back(result.resumed); });
    return resumed;
  }

  test::TemporaryFolder folder;
  std::string path = folder.path("results.db");
};

TEST_F(Stores, AResumedRunDoesEachDistinctCaseOnce) {
  CountingRunner first("1", 2);
  CountingRunner second("1");
  EXPECT_THAT(record(first, "seed=1,2,01,3,2"), ElementsAre(false, false));
  EXPECT_THAT(record(second, "seed=1,2,3"), ElementsAre(true, true, false));
  EXPECT_THAT(second.ran, ElementsAre(3));
  const std::vector<RunRecord> runs = Store(path, false).runs();
  ASSERT_EQ(runs.size(), 1U);
  EXPECT_EQ(std::tuple(runs[0].cases, runs[0].finished, runs[0].passed), std::tuple(3, 3, 3));
  EXPECT_FALSE(runs[0].machine.empty());
}

TEST_F(Stores, AnotherVersionProfileOrPlanStartsAfresh) {
  CountingRunner runner("1");
  CountingRunner newer("2");
  record(runner, "seed=1");
  EXPECT_THAT(record(newer, "seed=1"), ElementsAre(false));
  EXPECT_THAT(record(runner, "seed=1", Profile::strict), ElementsAre(false));
  EXPECT_THAT(record(runner, "seed=1,2"), ElementsAre(false, false));
  EXPECT_THAT(record(runner, "seed=1"), ElementsAre(true));
}

TEST_F(Stores, AVerdictComesBackWhole) {
  Result result{"elu_bw shape=1", Verdict::failure(Kind::special, "'); DROP TABLE runs; -- \xFF")};
  result.verdict.worst = {{"dx", {0}, {{"x", NAN}}, -INFINITY, 0.1, 0, INFINITY, Kind::special}};
  result.verdict.output = std::string("a\0b", 3);
  Store store(path, true);
  const std::int64_t run = store.add_run({}, built_in());
  store.add_result(run, 1, result);
  store.add_result(run, 1, {"elu_bw shape=1"});
  std::vector<std::string> stored;
  store.for_each_result(
      run, [&](auto, const Result& read) { stored.push_back(json_line(to_json(read))); });
  EXPECT_THAT(stored, ElementsAre(json_line(to_json(result))));
}

TEST_F(Stores, OtherFilesAreRefusedAndLeftAlone) {
  EXPECT_ERROR(Error, Store(folder.write("notes.txt", "these are my notes, and no database"), true),
               "notes.txt: file is not a database");
  EXPECT_ERROR(Error, Store(folder.path("no/such/folder.db"), true), "unable to open");

  sqlite::Connection(path, true).execute("CREATE TABLE mine (x)");
  const std::string before = read_file(path, 1 << 20);
  EXPECT_ERROR(Error, Store(path, true), "is not a database of opsweep results");
  EXPECT_EQ(read_file(path, 1 << 20), before);

  const std::string later = folder.path("later.db");
  Store(later, true).add_run({}, built_in());
  sqlite::Connection(later, false).execute("PRAGMA user_version = 2");
  EXPECT_ERROR(Error, Store(later, true), "has format 2, from a later opsweep");
}

}  // namespace
}  // namespace opsweep
