#include "triage/shrink.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <utility>

#include "opsweep/error.h"
#include "triage/shrink_likeness.h"
#include "triage/shrink_settings.h"
#include "triage/shrink_values.h"

namespace opsweep {
namespace shrinking {
namespace {

// Rounder values must leave the error this far past its bound, if it was, so that the case does
// not come to rest on the very edge of the tolerance.
constexpr double kClearError = 2;

class Search {
 public:
  Search(const std::string& line, const RunnerFactory& start_runner, const ShrinkOptions& options)
      : start_runner_(start_runner), options_(options), runner_(start_runner()), tried_{line} {
    steps_.push_back({line, run(line)});
  }

  Shrunk finish() && {
    if (steps_[0].verdict.status == Status::fail) {
      take_first(failing_slice(line(), steps_.back().verdict));
      // Without its values held fixed, a smaller tensor would lose those that fail.
      take_first(pinned_to_worst(line(), steps_.back().verdict));
      // Or it may end where a random bias just cancels the result, which convinces nobody.
      for (const Input& input : find_signature(line().op).inputs) {
        if (input.role == Role::parameter) take_first(neutral_parameter(line(), input.name));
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
  [[nodiscard]] CaseLine line() const { return CaseLine::parse(steps_.back().line); }

  Verdict run(const std::string& text) {
    ++runs_;
    return run_one_case(*runner_, text, {options_.profile});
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
      std::optional<Case> subject = valid_case(candidate);
      // A slice goes with the exhaustive input that it was of.
      if (!subject) subject = valid_case(with(candidate, std::string(kSliceKey), ""));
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
    bool moved = repeat([&] { return fewer_dimensions(line()); });
    for (std::size_t axis = 0; axis < shape_of(line()).size(); ++axis) {
      moved |= repeat([&] { return shorter_dimension(line(), axis); });
    }
    return moved;
  }

  bool reduce_settings() {
    bool moved = take_first(plainer_placements(line()));
    const CaseLine before = line();
    for (const auto& setting : before.settings) {
      moved |= repeat([&] { return simpler_setting(line(), setting.first); });
    }
    return repeat([&] { return fewer_outputs(line()); }) || moved;
  }

  bool crop() {
    bool moved = false;
    for (std::size_t axis = 0; axis < shape_of(line()).size(); ++axis) {
      moved |= repeat([&] { return cropped(line(), axis, steps_.back().verdict); });
    }
    return moved;
  }

  bool spell_out() { return take_first(spelt_out(line())); }

  bool reduce_values() {
    const std::size_t before = steps_.size();
    const auto take = [&](const Candidates& candidates) {
      const double error = steps_.back().verdict.worst_error.value_or(0);
      return take_first(candidates, error > 1 ? std::min(error, kClearError) : 0);
    };
    for (const Input& input : find_signature(line().op).inputs) {
      take(rounder_input(line(), input.name));
      for (std::size_t i = 0; is_complete_ && i < literal_count(line(), input.name); ++i) {
        take(rounder_literal(line(), input.name, i));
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
  // From the original to the smallest so far.
  std::vector<Result> steps_;
  std::int64_t runs_ = 0;
  bool is_complete_ = true;
};

}  // namespace
}  // namespace shrinking

Shrunk shrink_case(const std::string& line, const RunnerFactory& start_runner,
                   const ShrinkOptions& options) {
  if (options.max_runs < 1) throw Error("the most runs must be at least 1");
  if (!(options.max_seconds > 0)) throw Error("the most seconds must be above zero");
  return shrinking::Search(parse_case(line).line, start_runner, options).finish();
}

Verdict run_one_case(Runner& runner, const std::string& line, const CaseOptions& options) {
  std::optional<Job> job = Job{.line = line};
  Verdict result;
  runner.run(
      options, [&] { return std::exchange(job, std::nullopt); },
      [&](const Job& /*job*/, Verdict verdict) { result = std::move(verdict); });
  return result;
}

}  // namespace opsweep
