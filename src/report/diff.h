#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "store/chosen_runs.h"

namespace opsweep {

/// What became of a case between an old run and a new one; docs/reference/reports.md has the table.
enum class Change : std::uint8_t {
  new_failure,
  no_longer_known,
  graver_kind,
  lost,
  less_accurate,
  slower,
  profile,
  hidden,
  missing,
  milder_kind,
  now_known,
  fixed,
  gained,
  more_accurate,
  faster,
  added,
};

std::string_view to_string(Change change);
Change parse_change(std::string_view text);

/// As much of a verdict as a comparison needs.
struct Outcome {
  Status status = Status::pass;
  std::optional<Kind> kind;
  std::optional<double> worst_error;
  std::int64_t wrong = 0;
  std::string reason;
  /// Both or neither.
  std::optional<double> call_seconds;
  std::optional<Timing> timing;

  [[nodiscard]] bool passes() const { return is_pass(status); }
  [[nodiscard]] bool fails() const { return status == Status::fail || status == Status::known; }
};

/// How the new run's profile stands to the old one's.
enum class Strictness : std::uint8_t { same, stricter, laxer };

/// Nothing stands for a run that lacks the case, and is returned if nothing has changed.
std::optional<Change> classify_change(const std::optional<Outcome>& before,
                                      const std::optional<Outcome>& after, Strictness strictness);

struct Difference {
  std::string line;
  Change change;
  bool is_regression = false;
  std::optional<Outcome> before;
  std::optional<Outcome> after;
};

struct DiffTotals {
  std::int64_t common = 0;
  std::int64_t judged_in_both = 0;
  std::int64_t regressions = 0;
  std::int64_t timed_in_both = 0;
  /// Over those: the sum of the logarithms of the new time over the old.
  double log_slowdown = 0;
  /// Why a lack of regressions would prove nothing, or empty.
  std::string doubt;
};

/// The changes that are regressions unless the user says otherwise.
std::set<Change> usual_regressions(const RunRecord& before, const RunRecord& after);

/// Visits the cases that changed, in the new run's order and then the old one's. One whose time
/// has changed is visited for that apart from any other change.
DiffTotals diff_runs(const StoredRun& before, const StoredRun& after,
                     const std::set<Change>& regressions,
                     const std::function<void(const Difference&)>& visit);

}  // namespace opsweep
