// Default sweeps catch the planted faults and pass the controls, through real workers.

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "faults/planted/fault.h"
#include "store/recorded_run.h"

namespace opsweep::faults {
namespace {

struct Outcome {
  std::int64_t passed = 0;
  /// The first case that fails, or that the plug-in declines.
  std::optional<Result> stop;
};

std::string describe(const Result& result) { return result.line + "\n  " + result.verdict.reason; }

Outcome sweep(std::string_view device, const PlanRequest& request, Profile profile,
              double timeout_seconds = PoolOptions().timeout_seconds) {
  std::vector<std::string> lines;
  for_each_distinct_case(Plan(request), [&](const std::string& line) { lines.push_back(line); });
  const auto runner = start_workers({.commands = {.native = {OPSWEEP_COMMAND, "--internal-worker"}},
                                     .backend = {FAULTS_LIBRARY, std::string(device)},
                                     .timeout_seconds = timeout_seconds});
  Outcome outcome;
  auto line = lines.begin();
  runner->run(
      {profile},
      [&]() -> std::optional<Job> {
        if (outcome.stop || line == lines.end()) return std::nullopt;
        return Job{.line = *line++};
      },
      [&](const Job& job, Verdict verdict) {
        if (verdict.status == Status::pass) ++outcome.passed;
        if (verdict.status == Status::fail || verdict.status == Status::unsupported) {
          outcome.stop = Result{job.line, std::move(verdict)};
        }
      });
  return outcome;
}

void expect_whole_sweep_passes(std::string_view device, const PlanRequest& request,
                               Profile profile) {
  const Outcome outcome = sweep(device, request, profile);
  EXPECT_GT(outcome.passed, 0);
  EXPECT_FALSE(outcome.stop) << describe(*outcome.stop);
}

/// A fault, in one dtype or in all that the sweep has.
struct Trial {
  const Fault* fault;
  std::string dtype;

  [[nodiscard]] PlanRequest whole_sweep() const {
    return {.targets = {fault->op}, .overrides = dtype.empty() ? Axes() : Axes{{"dtype", {dtype}}}};
  }
  [[nodiscard]] std::string name() const {
    return fault->name + (dtype.empty() ? "" : "_" + dtype);
  }
};

std::ostream& operator<<(std::ostream& out, const Trial& trial) { return out << trial.name(); }

std::vector<Trial> trials() {
  std::vector<Trial> all;
  for (const Fault& fault : catalogue().faults) {
    if (fault.dtypes.empty()) all.push_back({&fault, ""});
    for (const std::string& dtype : fault.dtypes) all.push_back({&fault, dtype});
  }
  return all;
}

void expect_caught(const Trial& trial, Profile profile) {
  const Fault& fault = *trial.fault;
  PlanRequest request = trial.whole_sweep();
  request.suites = {fault.suite};
  const bool hangs = std::ranges::count(fault.kinds, Kind::timeout) > 0;
  const Outcome outcome =
      sweep(fault.name, request, profile, hangs ? 2 : PoolOptions().timeout_seconds);
  ASSERT_TRUE(outcome.stop) << "the suite '" << fault.suite << "' misses it";
  const std::optional<Kind> kind = outcome.stop->verdict.kind;
  ASSERT_TRUE(kind) << describe(*outcome.stop);
  EXPECT_THAT(fault.kinds, testing::Contains(*kind))
      << to_string(*kind) << ": " << describe(*outcome.stop);
}

class PlantedFault : public testing::TestWithParam<Trial> {};

TEST_P(PlantedFault, FailsStrict) { expect_caught(GetParam(), Profile::strict); }

// An exception that is no longer needed fails too, so that the documented list stays exact.
TEST_P(PlantedFault, FailsStandardUnlessExcepted) {
  const Trial& trial = GetParam();
  if (trial.fault->standard_exception.covers(trial.dtype)) {
    expect_whole_sweep_passes(trial.fault->name, trial.whole_sweep(), Profile::standard);
  } else {
    expect_caught(trial, Profile::standard);
  }
}

INSTANTIATE_TEST_SUITE_P(, PlantedFault, testing::ValuesIn(trials()),
                         [](const auto& test) { return test.param.name(); });

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& op : operators()) names.push_back(op->name());
  return names;
}

class Control : public testing::TestWithParam<std::string> {};

TEST_P(Control, PassesStrict) {
  expect_whole_sweep_passes(kControl, {.targets = {GetParam()}}, Profile::strict);
}

TEST_P(Control, PassesStandard) {
  expect_whole_sweep_passes(kControl, {.targets = {GetParam()}}, Profile::standard);
}

INSTANTIATE_TEST_SUITE_P(, Control, testing::ValuesIn(operator_names()),
                         [](const auto& test) { return test.param; });

// The C interface has no way to return a wrong shape: see tests/python/test_examples.py.
TEST(Catalogue, HasAFaultThatOnlyEachKindFits) {
  std::set<Kind> kinds{Kind::shape};
  for (const Fault& fault : catalogue().faults) {
    if (fault.kinds.size() == 1) kinds.insert(fault.kinds[0]);
  }
  EXPECT_EQ(kinds.size(), static_cast<std::size_t>(Kind::bias) + 1);
}

}  // namespace
}  // namespace opsweep::faults
