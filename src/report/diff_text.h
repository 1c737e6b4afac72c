#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "report/diff.h"

namespace opsweep {

nlohmann::ordered_json to_json(const Difference& difference);

/// Counts of the changes between two runs, with a few cases of each.
class DiffSummary {
 public:
  void add(const Difference& difference);

  [[nodiscard]] std::string text(const StoredRun& before, const StoredRun& after,
                                 const DiffTotals& totals) const;

 private:
  struct Group {
    std::int64_t count = 0;
    std::map<std::string, std::int64_t> by_op;
    /// For each operator its first case, or the one whose error changed most.
    std::map<std::string, Difference> examples;
  };

  static std::string describe(Change change, const Group& group);

  std::map<Change, Group> groups_;
};

}  // namespace opsweep
