#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "execute/verdict.h"
#include "store/run_outcome.h"

namespace opsweep {

/// Counts of a run's results.
class Tally {
 public:
  explicit Tally(bool is_part = false) : outcome_(is_part) {}

  void add(const Result& result);

  [[nodiscard]] std::int64_t total() const { return all_.cases; }
  [[nodiscard]] std::int64_t count(Status status) const { return all_.count(status); }
  [[nodiscard]] const RunOutcome& outcome() const { return outcome_; }
  /// How many cases of that result's operator have failed with its kind.
  [[nodiscard]] std::int64_t failures_like(const Result& result) const;

  /// Lines that say how many cases were judged, how many need features that the backend does not
  /// declare, the commonest reasons for the rest, and past which sizes nothing was judged.
  [[nodiscard]] std::vector<std::string> coverage() const;
  /// Pass rates by operator, and the coverage.
  [[nodiscard]] std::string summary() const;

 private:
  struct Counts {
    std::int64_t cases = 0;
    std::map<Status, std::int64_t> statuses;
    std::map<Kind, std::int64_t> kinds;

    void add(const Verdict& verdict);
    [[nodiscard]] std::int64_t count(Status status) const;
  };

  [[nodiscard]] std::string table() const;

  Counts all_;
  std::map<std::string, Counts, std::less<>> by_op_;
  std::map<std::string, std::int64_t> reasons_;
  std::map<std::string, std::int64_t> unclaimed_;
  std::int64_t judged_ = 0;
  RunOutcome outcome_;
};

}  // namespace opsweep
