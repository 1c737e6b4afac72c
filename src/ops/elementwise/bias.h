#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opsweep::elementwise {

/// Finds errors that are each within bounds but nearly all lean one way, as truncation makes them.
class BiasVote {
 public:
  /// `ulp` is the output type's, at the true value.
  void add(double factor, double truth, double got, double ulp);

  /// Says how the errors lean, if they do.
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
