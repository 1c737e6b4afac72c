#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "execute/verdict.h"
#include "plan/case_space.h"
#include "plan/plan.h"

namespace opsweep {

/// Draws cases of a plan's operators from what they declare, under the plan's overrides. Half are
/// fresh, and half are changes to the passing cases whose errors came nearest their bounds.
class Fuzzer {
 public:
  /// The plan must outlive it. The same seed and verdicts give the same cases.
  Fuzzer(const Plan& plan, std::uint64_t seed);

  /// A valid line that it has not given or seen. Nothing if no operator has any left.
  std::optional<std::string> next();
  /// Takes any result of the plan's operators. Its worst elements show where to aim.
  void learn(const std::string& line, const Verdict& verdict);

 private:
  struct NearMiss {
    std::string line;
    double error = 0;
    /// Those of its worst element.
    std::vector<std::pair<std::string, double>> inputs;
  };
  struct Target {
    CaseSpace cases;
    /// The nearest first.
    std::vector<NearMiss> near_misses;
    bool is_absent = false;
  };

  Settings draw_fresh(const CaseSpace& cases);
  Settings draw_near(const Target& target);
  Settings draw_sizes(const CaseSpace& cases);
  Settings draw_scalars(const CaseSpace& cases);
  Settings draw_memory(const CaseSpace& cases);
  bool chance(int one_in) { return dice_.integer(1, one_in) == 1; }

  const Plan& plan_;
  Dice dice_;
  std::map<std::string, Target, std::less<>> targets_;
  std::deque<Target*> turns_;
  std::unordered_set<std::uint64_t> seen_;
};

}  // namespace opsweep
