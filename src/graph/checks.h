#pragma once

#include <array>
#include <vector>

#include "graph/error_sums.h"
#include "graph/evaluate.h"
#include "judge/judge.h"

namespace opsweep::graph {

/// The three checks of one output: each element, the RMS of the errors, and the scale.
class OutputCheck {
 public:
  /// `result` is the output's values in a strided tensor.
  OutputCheck(Judge& judge, std::size_t output, Tensor result);

  /// Checks the elements of a tile. It may run on several threads at once; the delivery may not.
  [[nodiscard]] Delivery check(const Block& block, Scratch& scratch);

  /// Tells the judge of a fault or a doubt of the whole. `input_size` gives the largest magnitude
  /// of any input.
  void conclude(const std::function<double()>& input_size);

  /// The least scale error that fails. Nothing for integers, and if the true values are zeros.
  [[nodiscard]] std::optional<double> resolution() const { return resolution_; }
  /// The largest error of any check, as a share of its limit.
  [[nodiscard]] double worst_share() const { return worst_share_; }
  /// If a common factor explains all of the error that rounding does not: that factor, less one.
  [[nodiscard]] std::optional<double> pure_scale() const { return pure_scale_; }
  /// Such as "y[32:64,:]", if the wrong elements lie in at most half of the output. Otherwise
  /// empty.
  [[nodiscard]] std::string wrong_part() const;

 private:
  struct Sums {
    ErrorSums errors;
    /// The elements that are right but not finite, and those of which nothing can be said.
    double special = 0;
    double open = 0;
    /// With d the samples' errors over the deviation: each d.x, and each product of two.
    std::array<double, kSamples> dx{};
    std::vector<double> dd;
    /// d.x and d.d for the true values, rounded to nearest.
    double nearest_dx = 0;
    double nearest_dd = 0;
    std::optional<Box> around_wrong;

    void add(const Sums& other);
  };
  struct Note {
    OutputJudge::Sample sample;
    std::optional<Kind> fault;
    bool is_skipped;
  };

  static const double* widen_variances(const Dense& truth, std::int64_t count, Scratch& scratch);
  void add_samples(const Dense& truth, const double* precisions, std::int64_t count,
                   Scratch& scratch, Sums& sums) const;
  [[nodiscard]] Note rule_on(OutputJudge::Sample sample, Sums& sums) const;
  [[nodiscard]] double rms_limit() const;
  [[nodiscard]] double scale_limit() const;

  Judge& judge_;
  OutputJudge& books_;
  Tensor result_;
  Tolerance tolerance_;
  Sums sums_;
  std::optional<double> resolution_;
  std::optional<double> pure_scale_;
  double worst_share_ = 0;
};

}  // namespace opsweep::graph
