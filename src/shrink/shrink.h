#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "execute/runner.h"

/// Finds the smallest case that fails as a given one does: see docs/reference/shrink.md.
namespace opsweep {

struct ShrinkOptions {
  Profile profile = Profile::standard;
  /// The search ends at either limit. Up to three more runs confirm its result.
  std::int64_t max_runs = 1000;
  double max_seconds = 300;
};

struct Shrunk {
  Result original;
  /// The original again, if that does not fail or nothing smaller does.
  Result smallest;
  std::int64_t runs = 0;
  /// False if a limit ended the search, or if a smaller case did not fail again in a new worker.
  bool is_complete = true;
};

/// Gives a runner whose workers have run nothing yet.
using RunnerFactory = std::function<std::unique_ptr<Runner>()>;

/// The smallest case has failed as the first case of a new runner. Throws Error for a bad line.
Shrunk shrink_case(const std::string& line, const Registry& operators,
                   const RunnerFactory& start_runner, const ShrinkOptions& options);

Verdict run_one_job(Runner& runner, Job job, const CaseOptions& options);

}  // namespace opsweep
