#include "experiments/experiments.h"

#include <algorithm>
#include <set>

#include "experiments/case_probes.h"
#include "experiments/laboratory.h"
#include "experiments/value_probes.h"
#include "opsweep/error.h"

namespace opsweep {
namespace experiments {
namespace {

// As many as a run shows.
constexpr std::size_t kLeadingCauses = 3;
// A cause is tested again whenever the results have changed its condition.
constexpr int kMostTurns = 8;

void test_cause(Laboratory& laboratory, const Cause& cause) {
  std::optional<Case> specimen = laboratory.take_up(cause);
  if (specimen && cause.range) specimen = probe_values(laboratory, *specimen, *cause.range);
  if (specimen) probe_case(laboratory, std::move(*specimen), cause);
}

void test_leading_causes(Laboratory& laboratory, const CauseFinder& finder,
                         const ExperimentOptions& options) {
  std::vector<Cause> causes = finder.causes(options.check_interrupt);
  causes.resize(std::min(causes.size(), kLeadingCauses));
  // Fitting the whole of a large run again after each turn would take up the time.
  OperatorNames operators;
  for (const Cause& cause : causes) operators.emplace(operator_of(cause.specimen));
  laboratory.start_clock();
  std::set<std::string> tested;
  for (int turn = 0; turn < kMostTurns; ++turn) {
    const auto next = std::ranges::find_if(causes, [&](const Cause& cause) {
      return tested.insert(cause.specimen + '\n' + cause.when()).second;
    });
    if (next == causes.end()) return;
    const std::size_t before = finder.observations().size();
    test_cause(laboratory, *next);
    if (finder.observations().size() == before) continue;
    causes = finder.causes([&] { laboratory.check_time(); }, operators);
    causes.resize(std::min(causes.size(), kLeadingCauses));
  }
}

}  // namespace
}  // namespace experiments

Experiments run_experiments(CauseFinder& finder, Runner& runner, const ExperimentOptions& options) {
  Experiments outcome;
  if (options.most == 0) return outcome;
  experiments::Laboratory laboratory(finder, runner, options, outcome.results);
  try {
    experiments::test_leading_causes(laboratory, finder, options);
  } catch (const experiments::BudgetSpent&) {
    return outcome;
  } catch (const Error& error) {
    outcome.trouble = error.what();
  }
  return outcome;
}

}  // namespace opsweep
