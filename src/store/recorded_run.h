#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "execute/runner.h"
#include "plan/plan.h"
#include "store/part.h"

namespace opsweep {

struct RecordOptions {
  /// The SQLite file. If empty, a temporary database is used and nothing is kept.
  std::string database;
  /// Continues the latest run of the same cases, backend, version and profile, if there is one and
  /// the code that it loaded is unchanged.
  bool resume = false;
  /// What `runs` shows as the subject of the run.
  std::string title;
  /// How many calls to time, for the case lines that are to be timed.
  std::map<std::string, std::int64_t> timed_calls;
  /// What was given to `--backend`, for the commands that reports offer.
  std::string backend_spec;
  Part part;
  /// After the plan's cases, further ones are drawn for this long, and become cases of the run.
  double fuzz_seconds = 0;
  std::uint64_t fuzz_seed = 0;
  /// False where the question is about one case, and not whether its operator is right.
  bool requires_operators = true;
  /// If set, holds a resumed or changed result against the rules. False has the case run again.
  std::function<bool(Result&)> reconsider;
};

struct RunStart {
  std::int64_t id = 0;
  std::int64_t cases = 0;
  /// How many of them an earlier process has finished.
  std::int64_t finished = 0;
  /// What has changed since a run that would otherwise have been resumed.
  std::optional<std::string> changed_code;
};

/// Runs each distinct case of the plan once. A result is committed before it is reported; those of
/// a resumed run are reported again first. Throws Error if the database cannot be used, or the
/// backend misspells a name that the plan needs.
void run_and_record(const Plan& plan, Runner& runner, CaseOptions case_options,
                    const RecordOptions& options,
                    const std::function<void(const RunStart&)>& on_start,
                    const std::function<void(const Result&)>& on_result);

/// Visits each distinct case of the plan once, in order, in constant memory.
void for_each_distinct_case(const Plan& plan, const std::function<void(const std::string&)>& visit,
                            Part part = {});

}  // namespace opsweep
