#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "execute/runner.h"
#include "known/rules.h"

namespace opsweep {

/// What a run has shown about one rule, or about those of a file that did not apply.
struct RuleReport {
  /// FILE:LINE, or FILE.
  std::string place;
  std::string text;
  /// Whether cases matched the rule, and none failed as it says.
  bool is_stale = false;
};

/// Holds another runner's verdicts against rules of known failures.
///
/// A failure that a rule covers becomes `known`, and a pass that a rule matches `fixed`. A case
/// that a rule skips never reaches the backend, and is `unsupported`.
class KnownRunner final : public Runner {
 public:
  /// `backend_spec` is the value of --backend, since a rule may name the backend's file.
  KnownRunner(std::unique_ptr<Runner> runner, std::vector<KnownRule> rules, Registry operators,
              const std::string& backend_spec, Profile profile);

  [[nodiscard]] const BackendInfo& backend() const override { return runner_->backend(); }
  void run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) override;

  /// Holds a result that was stored under other rules against these. Returns false if its case was
  /// skipped then and must run now.
  bool reconsider(Result& result);

  /// About the cases so far. After a `sweep`, a rule that matched none of them is reported too.
  [[nodiscard]] std::vector<RuleReport> reports(bool after_sweep) const;

  /// The files of which no rule is for this backend, version and profile.
  [[nodiscard]] std::vector<std::string> idle_files() const;

 private:
  struct Entry {
    KnownRule rule;
    /// Why it does not apply to this run, or empty.
    std::string scope;
    std::int64_t known = 0;
    std::int64_t passed = 0;
    std::int64_t skipped = 0;
    std::int64_t other_kind = 0;
    /// By the limit that they broke.
    std::map<std::string, std::int64_t> too_far;

    [[nodiscard]] bool has_matched() const {
      return known + passed + skipped + other_kind > 0 || !too_far.empty();
    }
  };

  std::vector<Entry*> matching(const std::string& line, bool skipping);
  std::optional<Verdict> skip(const std::string& line);
  void apply(const std::string& line, Verdict& verdict);
  static void apply_to_pass(const std::vector<Entry*>& matches, Verdict& verdict);
  static void apply_to_failure(const std::vector<Entry*>& matches, const CaseFacts& facts,
                               Verdict& verdict);
  static RuleReport report_on(const Entry& entry);

  std::unique_ptr<Runner> runner_;
  Registry registry_;
  std::vector<Entry> entries_;
  /// Those with a case that was judged or skipped.
  std::set<std::string, std::less<>> operators_;
};

}  // namespace opsweep
