#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "case/case.h"
#include "case/case_line.h"
#include "experiments/experiments.h"
#include "plan/case_space.h"

namespace opsweep::experiments {

/// Thrown once the cases or the time are used up. It is no std::exception, so that nothing on the
/// way takes it for a failure.
struct BudgetSpent {};

enum class Outcome : std::uint8_t {
  fails,  ///< in the way that is being looked into
  passes,
  unknown,  ///< invalid, too dear, declined, or a failure of another sort
};

struct Trial {
  Outcome outcome = Outcome::unknown;
  /// Set unless the line is invalid.
  std::optional<Case> subject;
  /// Whether it fails so much more narrowly than the specimen that a variant could pass by luck.
  bool is_faint = false;

  [[nodiscard]] bool fails() const { return outcome == Outcome::fails; }
  [[nodiscard]] bool passes() const { return outcome == Outcome::passes; }
};

/// Runs variants of one failing case at a time, within the budget. No line runs twice, and none of
/// the run's own cases runs again.
class Laboratory {
 public:
  /// The arguments must outlive it. Each new result goes to `finder` and to `results`.
  Laboratory(CauseFinder& finder, Runner& runner, const ExperimentOptions& options,
             std::vector<Result>& results);

  void start_clock();
  void check_time() const;

  /// Turns to a cause's specimen. Nothing if the time left is too short for its like.
  std::optional<Case> take_up(const Cause& cause);

  /// Where a fault touches few elements, those may be right by luck. Such a pass is tried with
  /// other seeds, and is dropped if one of them fails.
  Trial run(const CaseLine& line, bool may_pass_by_luck = false);

  /// Nothing for a line that is invalid, has sizes that its operator's user ruled out, or is much
  /// dearer than the failure in hand or too small to show it.
  [[nodiscard]] std::optional<Case> affordable(const CaseLine& line) const;
  [[nodiscard]] bool has_run(const std::string& line) const { return seen_.contains(line); }
  /// The run's own cases of the operator in hand, which passed or failed.
  [[nodiscard]] const std::vector<CaseLine>& passing_lines() const { return passing_; }
  [[nodiscard]] const std::vector<CaseLine>& failing_lines() const { return failing_; }
  [[nodiscard]] const Registry& operators() const { return finder_.operators(); }

 private:
  Verdict execute(const Case& subject);
  void record(Result result);
  [[nodiscard]] Trial trial_of(Case subject) const;

  CauseFinder& finder_;
  Runner& runner_;
  const ExperimentOptions& options_;
  std::vector<Result>& results_;
  /// By line: the index of its observation, unless it neither passed nor failed.
  std::unordered_map<std::string, std::optional<std::size_t>> seen_;
  std::int64_t runs_ = 0;
  std::chrono::steady_clock::time_point deadline_;

  const Operator* op_ = nullptr;
  Observation in_hand_;
  /// For the dimensions that may take only some sizes.
  std::map<DimId, std::vector<std::int64_t>> allowed_sizes_;
  double most_work_ = 0;
  std::int64_t least_size_ = 0;
  std::vector<CaseLine> passing_;
  std::vector<CaseLine> failing_;
};

}  // namespace opsweep::experiments
