#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "execute/verdict.h"

namespace opsweep {

/// Three digits and a unit, such as "41.2 us".
std::string format_seconds(double seconds);

/// What `bench` prints. Speeds are set against those of the first backend.
class TimingText {
 public:
  explicit TimingText(std::vector<std::string> backends);

  /// A table for one case, given a verdict for each backend.
  std::string add(const std::string& line, const std::vector<Verdict>& verdicts);

  /// Over the cases that both of two backends pass. Empty with only one backend.
  [[nodiscard]] std::string summary() const;

 private:
  std::vector<std::string> backends_;
  std::vector<std::vector<double>> ratios_;  // for each backend, its time over the first's
};

}  // namespace opsweep
