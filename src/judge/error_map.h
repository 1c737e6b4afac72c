#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "judge/comparison.h"
#include "ops/call.h"

namespace opsweep {

/// What a judge finds for every element of a call. Only a case that has failed is judged with one,
/// in a second pass, so that a passing case pays nothing.
class ErrorMap {
 public:
  enum class Mark : std::uint8_t { right, wrong, skipped };

  struct Sample {
    /// In row-major order.
    std::int64_t position = 0;
    double got = 0;
    double expected = 0;
    double bound = 0;
  };

  /// A number that describes each group, such as a matrix's norm.
  struct Trait {
    std::string name;
    std::vector<double> values;
  };

  /// Elements that are computed together. Position p is in group `p / stride % count`.
  struct Grouping {
    std::string singular;
    std::string plural;
    std::int64_t stride = 1;
    std::int64_t count = 1;
    /// If so, a group is right or wrong as a whole, and has one mark.
    bool is_judged_whole = false;
    std::vector<Trait> traits;
  };

  /// Holds every sample up to a limit, and beyond it an even share of them.
  class Samples {
   public:
    void add(const Sample& sample);
    [[nodiscard]] const std::vector<Sample>& kept() const { return kept_; }
    [[nodiscard]] bool is_complete() const { return step_ == 1; }

   private:
    std::vector<Sample> kept_;
    std::int64_t seen_ = 0;
    std::int64_t step_ = 1;
  };

  struct OutputErrors {
    std::string name;
    Tensor tensor;
    /// For each element, or each group that is judged whole. Errors are shares of the bound.
    std::vector<Mark> marks;
    std::vector<float> errors;
    std::optional<Grouping> grouping;
    /// Wrong elements that were written.
    Samples wrong;
    /// Right elements that are more than half a ULP from the true value.
    Samples misrounded;
    /// Right elements that differ from an earlier one with the same inputs.
    std::vector<std::int64_t> disagreeing;
  };

  /// Every element starts as right, without error.
  explicit ErrorMap(const Call& call);

  /// Marks one element and keeps it as a sample. A judge need not record what is exactly right.
  void record(std::size_t output, const Sample& sample, std::optional<Kind> fault);
  void mark(std::size_t output, std::int64_t index, Mark mark, double error = 0);
  /// Resets the output's marks if its groups are judged whole.
  void group(std::size_t output, Grouping grouping);

  /// One for each of the call's outputs that is wanted.
  std::vector<std::optional<OutputErrors>> outputs;
};

}  // namespace opsweep
