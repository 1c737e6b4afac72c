#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/batch_norm/plan.h"

namespace opsweep::cpu::batch_norm {

using Sums = std::array<Line<double>, 2>;

/// The intermediate results for each statistic of a panel.
struct PanelState {
  std::array<Line<double>, kTerms> terms;
  /// The mean minus the center. The center is always representable in f32.
  Line<double> residual;
  /// The result of the latest summing pass.
  Sums sums;
};

/// The arithmetic that is done once for each statistic, all of it in f64. Threads may work on
/// different panels at once.
///
/// Functions that return a bool say whether f32 is enough for the whole panel: for the sums that
/// they examine, or for a pass with the terms that they set.
class Statistics {
 public:
  /// Copies the parameters, so outputs may share their memory.
  Statistics(const Arguments& args, const Plan& plan);

  /// Sets each statistic's center to the mean of a few sampled values. Sums of x - center and of
  /// its square suffer little cancellation, so one pass finds both the mean and the variance.
  void guess_centers(const Panel& panel, PanelState& state) const;
  [[nodiscard]] bool are_moments_accurate(const Panel& panel, const PanelState& state) const;

  // Each of these sets the center, the residual and inv_std.
  void take_moments(const Panel& panel, PanelState& state);
  void take_given(const Panel& panel, PanelState& state) const;

  [[nodiscard]] bool set_forward_terms(const Panel& panel, PanelState& state) const;
  [[nodiscard]] static bool are_sums_finite(const Panel& panel, const PanelState& state);
  [[nodiscard]] bool take_gradient_sums(const Panel& panel, PanelState& state);

  /// Writes the wanted outputs that have one value for each statistic.
  void write_outputs() const;

 private:
  using Values = std::vector<float>;

  [[nodiscard]] Tensor in_plan_order(const Tensor& parameter) const;
  [[nodiscard]] Values read(const std::optional<Tensor>& parameter) const;

  const Arguments& args_;
  const Plan& plan_;
  double count_;
  Values scale_, bias_, mean_, variance_, inv_std_;
  Values saved_mean_, saved_inv_std_, new_running_mean_, new_running_var_, dscale_, dbias_;
};

}  // namespace opsweep::cpu::batch_norm
