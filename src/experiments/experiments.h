#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "execute/runner.h"
#include "explain/causes.h"

/// Cases that are made to refute the causes of a run's failures: see docs/reference/explain.md.
namespace opsweep {

inline constexpr std::int64_t kUsualExperiments = 200;
inline constexpr std::int64_t kMostExperiments = 100'000;

struct ExperimentOptions {
  Profile profile = Profile::standard;
  /// The most cases. Together they have a tenth of a second for each.
  std::int64_t most = kUsualExperiments;
  /// Whether a case is left running once the time is up. The runner is then of no further use.
  bool may_abandon = true;
  std::function<void()> check_interrupt = [] {};
};

struct Experiments {
  std::vector<Result> results;
  /// Why the runner could not go on, or empty.
  std::string trouble;
};

/// Tests the leading causes of the finder's failures, and adds the results to it. Throws only what
/// `check_interrupt` throws.
Experiments run_experiments(CauseFinder& finder, Runner& runner, const ExperimentOptions& options);

}  // namespace opsweep
