#pragma once

#include <array>
#include <cmath>

#include "kernels/cuda/batch_norm/plan.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/index_map.cuh"

/// The arithmetic that is done once for each statistic. An output may alias an input exactly, so
/// everything is loaded before anything is stored.
namespace opsweep::cuda::batch_norm {

/// Loads and stores one statistic's entry in the parameter tensors.
struct Statistic {
  std::int64_t index;
  /// Null unless the plan uses Access::element.
  const Maps* maps;

  [[nodiscard]] OPSWEEP_DEVICE std::int64_t offset_in(const Operand& parameter) const {
    if (maps == nullptr) return index * parameter.stride;
    return offset_of(index, maps->statistics[parameter.slot]);
  }

  /// Zero for a parameter that the call lacks.
  [[nodiscard]] OPSWEEP_DEVICE float read(const Operand& parameter) const {
    if (parameter.data == nullptr) return 0;
    return load_plain_float(parameter.dtype, parameter.data, offset_in(parameter));
  }

  OPSWEEP_DEVICE void write(const Operand& parameter, double value) const {
    if (parameter.data == nullptr) return;
    store_float(parameter.dtype, parameter.data, offset_in(parameter), static_cast<float>(value));
  }
};

/// From the sums of d and d^2 for d = x - center, returns the mean and the sum of (x - mean)^2.
OPSWEEP_DEVICE Sums moments_of(const Sums& sums, double center, std::int64_t count) {
  const double offset = sums.first / static_cast<double>(count);
  const double squares = sums.second - offset * sums.first;
  return {center + offset, squares < 0 ? 0 : squares};
}

/// `moments` are ignored if the call gives the statistics.
OPSWEEP_DEVICE void set_forward_terms(const Plan& plan, Statistic statistic, Sums moments) {
  const auto count = static_cast<double>(plan.values);
  // Issues all the loads before using the first.
  const std::array given{statistic.read(plan.mean), statistic.read(plan.variance),
                         statistic.read(plan.inv_std), statistic.read(plan.scale),
                         statistic.read(plan.bias)};
  const auto [old_mean, old_variance, old_inv_std, scale, bias] = given;
  const double mean = plan.uses_given_statistics ? old_mean : moments.first;
  const double variance = plan.uses_given_statistics ? old_variance : moments.second / count;
  const double inv_std = plan.inv_std.data != nullptr ? old_inv_std : 1 / sqrt(variance + plan.eps);
  plan.terms[statistic.index] = {mean, inv_std, scale * inv_std, bias};
  if (plan.grad.data != nullptr) return;
  statistic.write(plan.first_output, mean);
  statistic.write(plan.second_output, inv_std);
  const double fresh = plan.momentum;
  statistic.write(plan.new_mean, (1 - fresh) * old_mean + fresh * mean);
  statistic.write(plan.new_variance,
                  (1 - fresh) * old_variance + fresh * moments.second / (count - 1));
}

/// `sums` holds the sums of grad and of grad * (x - mean).
OPSWEEP_DEVICE void set_backward_terms(const Plan& plan, Statistic statistic, Sums sums) {
  if (plan.defers_forward_terms) set_forward_terms(plan, statistic, {});
  const auto count = static_cast<double>(plan.values);
  Terms& terms = plan.terms[statistic.index];
  const double dscale = sums.second * terms.inv_std;
  terms.dx_slope = dscale * terms.inv_std / count;
  terms.dx_offset = sums.first / count;
  statistic.write(plan.first_output, sums.first);
  statistic.write(plan.second_output, dscale);
}

}  // namespace opsweep::cuda::batch_norm
