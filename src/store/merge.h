#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/run_outcome.h"
#include "store/store.h"

namespace opsweep {

struct MergedRun {
  /// As it is stored in the target.
  RunRecord run;
  /// How many parts it was run in.
  std::int64_t parts = 1;
  /// A sentence for the parts that are missing, and one for each that is unfinished.
  std::vector<std::string> gaps;
  /// Whether an earlier merge had stored these very results.
  bool was_there = false;
  /// Of the whole run.
  RunOutcome outcome;
};

/// Joins the parts of each run in the files, and copies the runs that were not run in parts. The
/// target may be one of the files. If parts conflict, throws an Error that names them, and stores
/// nothing.
std::vector<MergedRun> merge_databases(const std::vector<std::string>& files,
                                       const std::string& target);

}  // namespace opsweep
