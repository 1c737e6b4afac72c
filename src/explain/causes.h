#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "evidence/evidence.h"
#include "execute/verdict.h"
#include "explain/condition.h"

namespace opsweep {

class Store;

/// How well a cause's condition separates its failures from the passing cases.
enum class Fit : std::uint8_t {
  exact,      ///< no case that matches passes
  partial,    ///< some do
  tentative,  ///< exact, but on so few cases that it may be chance
  none,       ///< no condition fits these failures
};

std::string_view to_string(Fit fit);

/// Whether a failure of this kind takes an element to show, so that an empty case cannot have it.
constexpr bool needs_elements(Kind kind) { return kind >= Kind::nondeterministic; }

/// Judged cases on one side of a condition. Known failures count as neither, and nor do cases that
/// had no element to show the failure with.
struct Outcomes {
  std::int64_t failed = 0;
  std::int64_t passed = 0;
};

/// One claim of the evidence within a cause's cases.
struct Clue {
  Topic topic = Topic::place;
  std::string label;
  std::string subject;
  std::string claim;
  /// The particulars if they are the same in all these cases, or else empty.
  std::string detail;
  std::int64_t cases = 0;
};

/// Failures that belong together, and what sets them apart.
struct Cause {
  Fit fit = Fit::none;
  /// Means nothing if the fit is `none`.
  Condition condition;
  /// The failures that are put down to this cause, by their positions in the run. Each failure has
  /// one cause.
  std::vector<std::int64_t> positions;
  std::map<Kind, std::int64_t> kinds;
  std::map<std::string, std::int64_t> operators;
  /// With the failures of every cause.
  Outcomes matching;
  Outcomes others;
  /// Terms that the run cannot tell from one in the condition.
  std::vector<Term> alike;
  /// What else all its failures have, and most passing cases do not.
  std::vector<Term> shared;
  /// Hypotheses first, and then the commonest.
  std::vector<Clue> clues;
  /// The largest error as a share of the bound, or infinity if a failure has no such measure.
  double worst_error = 0;
  /// One of its smallest cases, and why that failed.
  std::string example;
  std::string example_reason;

  [[nodiscard]] std::int64_t count() const { return std::ssize(positions); }
  /// The condition as text, or "no condition fits".
  [[nodiscard]] std::string when() const;
};

/// Groups the results of one run into causes.
class CauseFinder {
 public:
  explicit CauseFinder(Registry operators) : registry_(std::move(operators)) {}

  void add(std::int64_t position, const Result& result);

  /// The largest first, and those that no condition fits last. `check_interrupt` may throw.
  [[nodiscard]] std::vector<Cause> causes(const std::function<void()>& check_interrupt) const;

 private:
  struct Failure {
    std::int64_t position;
    std::string line;
    Kind kind;
    std::string reason;
    std::string symptom;
    double worst_error;
    std::string worst_output;
    /// Indices into `clues_`.
    std::vector<std::uint32_t> clues;
  };
  class Analysis;

  Registry registry_;
  std::vector<Failure> failures_;
  std::vector<std::string> passing_lines_;
  /// For each of those, whether it had no element to judge.
  std::vector<bool> is_vacuous_;
  /// One for each distinct claim and detail.
  std::vector<Clue> clues_;
  std::map<std::string, std::uint32_t> clue_indices_;
};

/// The causes of a stored run's failures. Throws Error if the store is damaged.
std::vector<Cause> find_causes(
    const Store& store, std::int64_t run, const std::function<void()>& check_interrupt = [] {});

nlohmann::ordered_json to_json(const Cause& cause);

}  // namespace opsweep
