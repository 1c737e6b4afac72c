#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "sweep/verdict.h"

namespace opsweep {

/// Counts of a run's results.
class Tally {
 public:
  void add(const Result& result);

  [[nodiscard]] std::int64_t total() const { return all_.cases; }
  [[nodiscard]] std::int64_t count(Status status) const { return all_.count(status); }
  [[nodiscard]] bool any_judged() const { return any_judged_; }
  /// How many cases of that result's operator have failed with its kind.
  [[nodiscard]] std::int64_t failures_like(const Result& result) const;

  /// Pass rates by operator, and the commonest reasons for which cases were not judged.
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
  bool any_judged_ = false;
};

}  // namespace opsweep
