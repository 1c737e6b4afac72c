#include "known/known_runner.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "explain/element_coverage.h"

namespace opsweep {
namespace {

std::string without_folder(const std::string& backend) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = backend.find(':', end + 1);
    const std::string file = backend.substr(0, end);
    if (file.ends_with(".so") || file.ends_with(".py") || file.ends_with(".json"))
      return backend.substr(file.rfind('/') + 1);
  }
  return backend;
}

// A name without a device stands for all devices, and a file for itself in any folder.
bool names_backend(const std::string& pattern, const std::string& backend) {
  const std::string wanted = without_folder(pattern);
  const std::string name = without_folder(backend);
  return std::ranges::any_of(std::array{wanted, wanted + ":*"}, [&](const std::string& each) {
    return fnmatch(each.c_str(), name.c_str(), FNM_CASEFOLD | FNM_NOESCAPE) == 0;
  });
}

std::string scope_of(const KnownRule& rule, const BackendInfo& backend, const std::string& spec,
                     Profile profile) {
  const auto names_it = [&](const std::string& pattern) {
    return pattern == backend.name || names_backend(pattern, backend.name) ||
           names_backend(pattern, spec);
  };
  if (std::ranges::none_of(rule.backends, names_it))
    return "for another backend than " + backend.name;
  if (rule.versions && !rule.versions->contains(backend.version)) {
    return fmt::format("for another version than {}", backend.version);
  }
  if (rule.profile && rule.profile != profile) {
    return fmt::format("for the {} profile", to_string(*rule.profile));
  }
  return "";
}

void give_verdict(const KnownRule& rule, Status status, std::string_view preface,
                  Verdict& verdict) {
  verdict.status = status;
  verdict.rule = rule.place;
  verdict.own_reason = std::move(verdict.reason);
  verdict.reason = fmt::format("{}{} ({}{}{})", preface, rule.reason, rule.place,
                               rule.link.empty() ? "" : ", ", rule.link);
}

}  // namespace

KnownRunner::KnownRunner(std::unique_ptr<Runner> runner, std::vector<KnownRule> rules,
                         Registry operators, const std::string& backend_spec, Profile profile)
    : runner_(std::move(runner)), registry_(std::move(operators)) {
  for (KnownRule& rule : rules) {
    std::string scope = scope_of(rule, runner_->backend(), backend_spec, profile);
    entries_.push_back({std::move(rule), std::move(scope)});
  }
}

std::vector<KnownRunner::Entry*> KnownRunner::matching(const std::string& line, bool skipping) {
  std::vector<Entry*> matches;
  std::optional<CaseFacts> facts;
  for (Entry& entry : entries_) {
    const KnownRule& rule = entry.rule;
    if (!entry.scope.empty() || rule.skips != skipping) continue;
    if (!rule.when.holds_for_operator(operator_of(line)).value_or(true)) continue;
    if (!facts) facts.emplace(line, registry_);
    if (facts->is_valid() && rule.when.holds(*facts)) matches.push_back(&entry);
  }
  return matches;
}

std::optional<Verdict> KnownRunner::skip(const std::string& line) {
  const std::vector<Entry*> matches = matching(line, true);
  if (matches.empty()) return std::nullopt;
  operators_.emplace(operator_of(line));
  for (Entry* entry : matches) ++entry->skipped;
  Verdict verdict;
  give_verdict(matches[0]->rule, Status::unsupported, "skipped: ", verdict);
  return verdict;
}

void KnownRunner::apply(const std::string& line, Verdict& verdict) {
  const bool has_passed = verdict.status == Status::pass;
  if (entries_.empty() || (!has_passed && verdict.status != Status::fail)) return;
  operators_.emplace(operator_of(line));
  const std::vector<Entry*> matches = matching(line, false);
  if (matches.empty()) return;
  has_passed ? apply_to_pass(matches, verdict)
             : apply_to_failure(matches, CaseFacts(line, registry_), verdict);
}

void KnownRunner::apply_to_pass(const std::vector<Entry*>& matches, Verdict& verdict) {
  for (Entry* entry : matches) {
    const KnownRule& rule = entry->rule;
    // An empty case passes whether or not the fault is fixed.
    if (verdict.elements == 0 && std::ranges::all_of(rule.kinds, needs_elements)) continue;
    ++entry->passed;
    if (verdict.rule.empty() && !rule.sometimes) {
      give_verdict(rule, Status::fixed, "no longer fails: ", verdict);
    }
  }
}

void KnownRunner::apply_to_failure(const std::vector<Entry*>& matches, const CaseFacts& facts,
                                   Verdict& verdict) {
  const std::vector<Comparison> faults = faults_of(verdict);
  // Rules with ranges may each cover a part of the wrong elements.
  const auto uncovered = std::ranges::find_if(faults, [&](const Comparison& fault) {
    Condition any{Condition::Form::any};
    for (const Entry* entry : matches) {
      const KnownRule& rule = entry->rule;
      if (std::ranges::count(rule.kinds, fault.kind) > 0 && !rule.limits.excess_of(fault))
        any.parts.push_back(rule.when);
    }
    return coverage_of(any, facts, fault) != Coverage::all;
  });
  for (Entry* entry : matches) {
    const KnownRule& rule = entry->rule;
    const auto listed = std::ranges::find_first_of(faults, rule.kinds, {}, &Comparison::kind);
    if (listed == faults.end()) {
      ++entry->other_kind;
      continue;
    }
    const Coverage coverage = coverage_of(rule.when, facts, *listed);
    if (coverage == Coverage::none && uncovered == faults.end()) continue;
    if (coverage != Coverage::all && uncovered != faults.end()) {
      ++entry->too_far["outside its range of values"];
    } else if (std::optional<std::string> excess = rule.limits.excess_of(*listed)) {
      ++entry->too_far[*excess];
    } else if (uncovered != faults.end()) {
      ++entry->too_far[fmt::format("with the kind {} too", to_string(uncovered->kind.value()))];
    } else {
      ++entry->known;
      if (verdict.rule.empty()) give_verdict(rule, Status::known, "", verdict);
    }
  }
}

void KnownRunner::run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) {
  const auto next_to_run = [&]() -> std::optional<Job> {
    while (std::optional<Job> job = next()) {
      std::optional<Verdict> skipped = skip(job->line);
      if (!skipped) return job;
      done(*job, std::move(*skipped));
    }
    return std::nullopt;
  };
  runner_->run(options, next_to_run, [&](const Job& job, Verdict verdict) {
    apply(job.line, verdict);
    done(job, std::move(verdict));
  });
}

bool KnownRunner::reconsider(Result& result) {
  Verdict& verdict = result.verdict;
  const bool was_ruled = !verdict.rule.empty();
  if (was_ruled && verdict.status == Status::unsupported) {
    std::optional<Verdict> skipped = skip(result.line);
    if (skipped) verdict = std::move(*skipped);
    return skipped.has_value();
  }
  if (was_ruled) {
    verdict.status = verdict.status == Status::known ? Status::fail : Status::pass;
    verdict.reason = std::exchange(verdict.own_reason, {});
    verdict.rule.clear();
  }
  // The hang that prompted a skip is already stored, and should not fail the resumed run. A fresh
  // run would have no other result for such a case either.
  if (std::optional<Verdict> skipped = skip(result.line)) {
    verdict = std::move(*skipped);
  } else {
    apply(result.line, verdict);
  }
  return true;
}

RuleReport KnownRunner::report_on(const Entry& entry) {
  std::vector<std::string> counts;
  const auto add = [&](std::int64_t count, std::string_view what) {
    if (count > 0) counts.push_back(fmt::format("{} {}", count, what));
  };
  add(entry.known, "known");
  add(entry.skipped, "skipped");
  add(entry.passed, entry.rule.sometimes ? "passed" : "fixed");
  add(entry.other_kind, "failed with another kind");
  for (const auto& [excess, count] : entry.too_far) add(count, "failed " + excess);
  std::string text = fmt::format("{}", fmt::join(counts, ", "));
  const bool is_stale = entry.known + entry.skipped == 0 && entry.too_far.empty();
  if (is_stale) {
    text = "stale, since no case has the failure that it lists: " + text;
  } else if (entry.passed > 0 && !entry.rule.sometimes) {
    text += "; narrow the rule, or set sometimes = true";
  }
  return {entry.rule.place, text, is_stale};
}

std::vector<RuleReport> KnownRunner::reports(bool after_sweep) const {
  std::vector<RuleReport> all;
  std::map<std::pair<std::string, std::string>, std::int64_t> left_out;
  for (const Entry& entry : entries_) {
    const std::string& place = entry.rule.place;
    const bool is_in_reach = std::ranges::any_of(operators_, [&](const std::string& op) {
      return entry.rule.when.holds_for_operator(op).value_or(true);
    });
    if (entry.has_matched()) {
      all.push_back(report_on(entry));
    } else if (!entry.scope.empty()) {
      ++left_out[{place.substr(0, place.rfind(':')), entry.scope}];
    } else if (after_sweep && is_in_reach) {
      all.push_back(
          {place, "matched no case that was judged; stale, unless another sweep has one"});
    } else if (after_sweep) {
      ++left_out[{place.substr(0, place.rfind(':')), "for operators that did not run"}];
    }
  }
  for (const auto& [key, count] : left_out) {
    all.push_back({key.first, fmt::format("{} {} {}", count, count == 1 ? "rule is" : "rules are",
                                          key.second)});
  }
  return all;
}

std::vector<std::string> KnownRunner::idle_files() const {
  std::set<std::string> all;
  std::set<std::string> used;
  for (const Entry& entry : entries_) {
    const std::string file = entry.rule.place.substr(0, entry.rule.place.rfind(':'));
    all.insert(file);
    if (entry.scope.empty()) used.insert(file);
  }
  std::vector<std::string> idle;
  std::ranges::set_difference(all, used, std::back_inserter(idle));
  return idle;
}

}  // namespace opsweep
