#include "shrink/shrink.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <utility>

#include "opsweep/error.h"
#include "shrink/same_failure.h"
#include "shrink/settings.h"
#include "shrink/values.h"

namespace opsweep {
namespace shrinking {
namespace {

// Rounder values must leave the error this far past its bound, if it was, so that the case does
// not come to rest on the very edge of the tolerance.
constexpr double kClearError = 2;

class Search {
 public:
  Search(Case original, const RunnerFactory& start_runner, const ShrinkOptions& options)
      : start_runner_(start_runner),
        options_(options),
        runner_(start_runner()),
        tried_{original.line},
        current_(std::move(original)) {
    steps_.push_back({current_.line, run(current_.line)});
  }

  Shrunk finish() && {
    if (steps_[0].verdict.status == Status::fail) {
      take_first(failing_slice(current_, steps_.back().verdict));
      // Without its values held fixed, a smaller tensor would lose those that fail.
      take_first(pinned_to_worst(current_, steps_.back().verdict));
      // Or it may end where a random bias just cancels the result, which convinces nobody.
      for (const Input& input : op().signature().inputs) {
        if (input.role == Role::parameter) take_first(neutral_parameter(current_, input.name));
      }
      while (reduce_shape() || reduce_settings()) {
      }
      while (crop() || spell_out() || reduce_values() || reduce_shape() || reduce_settings()) {
      }
      confirm();
    }
    return {steps_.front(), steps_.back(), runs_, is_complete_};
  }

 private:
  [[nodiscard]] const Operator& op() const { return *current_.op; }

  // Of the dimensions as they are at each step.
  template <class Propose>
  bool repeat_for_each_dimension(const Propose& propose) {
    bool moved = false;
    for (DimId dim = 0; dim < current_.problem.dims.size(); ++dim) {
      if (is_free(current_.problem, dim)) moved |= repeat([&] { return propose(dim); });
    }
    return moved;
  }

  Verdict run(const std::string& text) {
    ++runs_;
    return run_one_job(*runner_, {.line = text}, {options_.profile});
  }

  [[nodiscard]] bool is_spent() const {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    return runs_ >= options_.max_runs || elapsed.count() >= options_.max_seconds;
  }

  // Moves to the first candidate that fails in the same way, and returns whether one did. No line
  // is tried twice, so the search ends.
  bool take_first(const Candidates& candidates, double least_error = 0) {
    for (const CaseLine& candidate : candidates) {
      if (!is_complete_) return false;
      std::optional<Case> subject = valid_case(op(), candidate);
      // A slice goes with the exhaustive input that it was of.
      if (!subject)
        subject = valid_case(op(), with(candidate, case_key(op().signature(), kSliceKey), ""));
      const bool is_one_call = subject && subject->calls.end - subject->calls.first == 1;
      if (!is_one_call || !tried_.insert(subject->line).second) continue;
      is_complete_ = !is_spent();
      if (!is_complete_) return false;
      Verdict verdict = run(subject->line);
      if (!fails_alike(steps_[0].verdict, verdict) ||
          verdict.worst_error.value_or(0) < least_error) {
        continue;
      }
      steps_.push_back({subject->line, std::move(verdict)});
      current_ = std::move(*subject);
      return true;
    }
    return false;
  }

  template <class Propose>
  bool repeat(const Propose& propose) {
    const std::size_t before = steps_.size();
    while (is_complete_ && take_first(propose())) {
    }
    return steps_.size() > before;
  }

  bool reduce_shape() {
    const bool moved = repeat([&] { return fewer_dimensions(current_); });
    return repeat_for_each_dimension([&](DimId dim) { return shorter_dimension(current_, dim); }) ||
           moved;
  }

  bool reduce_settings() {
    bool moved = take_first(plainer_placements(current_));
    const CaseLine before = line_of(current_);
    for (const auto& setting : before.settings) {
      moved |= repeat([&] { return simpler_setting(current_, setting.first); });
    }
    return repeat([&] { return fewer_outputs(current_); }) || moved;
  }

  bool crop() {
    return repeat_for_each_dimension(
        [&](DimId dim) { return cropped(current_, dim, steps_.back().verdict); });
  }

  bool spell_out() { return take_first(spelt_out(current_)); }

  bool reduce_values() {
    const std::size_t before = steps_.size();
    const auto take = [&](const Candidates& candidates) {
      const double error = steps_.back().verdict.worst_error.value_or(0);
      return take_first(candidates, error > 1 ? std::min(error, kClearError) : 0);
    };
    for (const Input& input : op().signature().inputs) {
      take(rounder_input(current_, input.name));
      for (std::size_t i = 0; is_complete_ && i < literal_count(current_, input.name); ++i) {
        take(rounder_literal(current_, input.name, i));
      }
    }
    return steps_.size() > before;
  }

  // A step may have failed only through what earlier cases left in the worker, or by chance.
  void confirm() {
    for (int attempt = 0; attempt < 3 && steps_.size() > 1; ++attempt) {
      runner_.reset();
      runner_ = start_runner_();
      Verdict verdict = run(steps_.back().line);
      if (fails_alike(steps_[0].verdict, verdict)) {
        steps_.back().verdict = std::move(verdict);
        return;
      }
      is_complete_ = false;
      steps_.resize((steps_.size() + 1) / 2);
    }
    steps_.resize(1);
  }

  const RunnerFactory& start_runner_;
  ShrinkOptions options_;
  std::unique_ptr<Runner> runner_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::set<std::string> tried_;
  // The case of the last step.
  Case current_;
  // From the original to the smallest so far.
  std::vector<Result> steps_;
  std::int64_t runs_ = 0;
  bool is_complete_ = true;
};

}  // namespace
}  // namespace shrinking

Shrunk shrink_case(const std::string& line, const Registry& operators,
                   const RunnerFactory& start_runner, const ShrinkOptions& options) {
  if (options.max_runs < 1) throw Error("the most runs must be at least 1");
  if (!(options.max_seconds > 0)) throw Error("the most seconds must be above zero");
  return shrinking::Search(parse_case(line, operators), start_runner, options).finish();
}

Verdict run_one_job(Runner& runner, Job job, const CaseOptions& options) {
  std::optional<Job> waiting = std::move(job);
  Verdict result;
  runner.run(
      options, [&] { return std::exchange(waiting, std::nullopt); },
      [&](const Job& /*job*/, Verdict verdict) { result = std::move(verdict); });
  return result;
}

}  // namespace opsweep
