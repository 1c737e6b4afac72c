#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opsweep::elementwise {

/// Detects bias: errors within bounds but nearly all in one direction, as from truncation.
class BiasVote {
 public:
  /// `ulp` is the output type's, at the true value.
  void add(double factor, double truth, double got, double ulp);

  /// Describes the bias, if there is one.
  [[nodiscard]] std::optional<std::string> leaning() const;

 private:
  struct Ballot {
    float factor;
    bool too_high;
    bool too_large;
    bool misrounded;
  };
  std::vector<Ballot> ballots_;
};

}  // namespace opsweep::elementwise
