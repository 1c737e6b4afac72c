#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "evidence/evidence.h"
#include "execute/verdict.h"
#include "explain/condition.h"
#include "explain/value_range.h"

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

/// Failures that belong together, and what sets them apart. The counts are of the run's own cases,
/// unless they say otherwise.
struct Cause {
  Fit fit = Fit::none;
  /// Means nothing if the fit is `none`.
  Condition condition;
  /// Set if the condition ends with its terms.
  std::optional<ValueRange> range;
  /// The failures that are put down to this cause, by their positions in the run. Each failure has
  /// one cause.
  std::vector<std::int64_t> positions;
  std::map<Kind, std::int64_t> kinds;
  std::map<std::string, std::int64_t> operators;
  /// Its own failures, and the passing cases that match.
  Outcomes matching;
  /// The failures that match too, but are put down to another cause.
  std::int64_t overlap = 0;
  Outcomes others;
  /// Whether experiments failed to refute the condition, and each of its terms is needed.
  bool is_confirmed = false;
  /// The experiments on its operators that match.
  Outcomes matching_experiments;
  /// Those that do not match, and pass.
  std::int64_t control_experiments = 0;
  /// Terms that the run cannot tell from one in the condition.
  std::vector<Term> alike;
  /// What else all its failures have, and most passing cases do not.
  std::vector<Term> shared;
  /// Hypotheses first, and then the commonest.
  std::vector<Clue> clues;
  /// The largest error as a share of the bound, or infinity if a failure has no such measure.
  double worst_error = 0;
  /// Its simplest case, which may be an experiment, and why that failed.
  std::string example;
  std::string example_reason;
  /// Of the simplest among the run's own cases.
  std::int64_t example_position = 0;
  /// A cheap case that shows it clearly, for experiments to start from.
  std::string specimen;

  [[nodiscard]] std::int64_t count() const { return std::ssize(positions); }
  /// The condition as text, or "no condition fits".
  [[nodiscard]] std::string when() const;
};

/// What causes need of a case that passed or failed.
struct Observation {
  std::string line;
  /// In the run. Nothing for an experiment.
  std::optional<std::int64_t> position;
  /// Nothing for a pass.
  std::optional<Kind> kind;
  std::int64_t elements = 0;
  double seconds = 0;
  /// For an experiment: whether it has literal values that none of the run's cases has.
  bool has_chosen_values = false;

  // The rest is of a failure.
  std::int64_t wrong = 0;
  std::string reason;
  std::string symptom;
  double worst_error = 0;
  std::string worst_output;
  /// Indices into the finder's clues.
  std::vector<std::uint32_t> clues;
  ValueEvidence values;
  /// Whether the evidence says where in an output the wrong elements lie.
  bool has_place = false;

  /// Whether it has so few wrong elements that a case like it could pass by luck.
  [[nodiscard]] bool is_faint() const;
  /// Whether its errors are so near their bounds that a case like it could stay within them.
  [[nodiscard]] bool is_marginal() const;
};

using OperatorNames = std::set<std::string, std::less<>>;

/// Groups the results of one run into causes.
class CauseFinder {
 public:
  explicit CauseFinder(Registry operators) : registry_(std::move(operators)) {}

  [[nodiscard]] const Registry& operators() const { return registry_; }
  [[nodiscard]] const std::vector<Observation>& observations() const { return observations_; }

  void add(std::int64_t position, const Result& result) { observe(position, result); }
  /// Conditions are fitted to an experiment too, but it is none of a cause's failures.
  void add_experiment(const Result& result) { observe(std::nullopt, result); }
  /// A stored run's own results. Throws Error if the store is damaged.
  void add_run(const Store& store, std::int64_t run, const std::function<void()>& check_interrupt);

  /// The largest first, and those that no condition fits last. `check_interrupt` may throw. If any
  /// operators are named, the cases of the others are left out.
  [[nodiscard]] std::vector<Cause> causes(const std::function<void()>& check_interrupt,
                                          const OperatorNames& only = {}) const;

 private:
  class Analysis;

  void observe(std::optional<std::int64_t> position, const Result& result);

  Registry registry_;
  std::vector<Observation> observations_;
  /// The values of `input` in the run's own cases.
  std::set<std::string, std::less<>> swept_inputs_;
  /// One for each distinct claim and detail.
  std::vector<Clue> clues_;
  std::map<std::string, std::uint32_t> clue_indices_;
};

/// The causes of a stored run's failures, given its stored experiments. Throws Error if the store
/// is damaged.
std::vector<Cause> find_causes(
    const Store& store, std::int64_t run, const std::function<void()>& check_interrupt = [] {});

nlohmann::ordered_json to_json(const Cause& cause);

}  // namespace opsweep
