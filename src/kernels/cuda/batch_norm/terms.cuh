#pragma once

#include <cmath>

#include "kernels/cuda/batch_norm/plan.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/index_map.cuh"

/// The arithmetic that is done once for each statistic. An output may be the very view of an input,
/// so all is read before anything is written.
namespace opsweep::cuda::batch_norm {

/// Zero for a parameter that the call lacks.
OPSWEEP_SHARED_DEVICE double read(const Parameter& parameter, std::int64_t statistic) {
  if (parameter.data == nullptr) return 0;
  return load_float(parameter.dtype, parameter.data, offset_of(statistic, parameter.map));
}

OPSWEEP_SHARED_DEVICE void write(const Parameter& parameter, std::int64_t statistic, double value) {
  if (parameter.data == nullptr) return;
  store_float(parameter.dtype, parameter.data, offset_of(statistic, parameter.map),
              static_cast<float>(value));
}

/// From the sums of d and d^2 over values that are d from `center`, to their mean and the sum of
/// their squares about it.
OPSWEEP_DEVICE Sums moments_of(const Sums& sums, double center, std::int64_t count) {
  const double offset = sums.first / static_cast<double>(count);
  const double squares = sums.second - offset * sums.first;
  return {center + offset, squares < 0 ? 0 : squares};
}

/// `moments` are ignored if the call gives the statistics.
OPSWEEP_SHARED_DEVICE void set_forward_terms(const Plan& plan, std::int64_t statistic,
                                             Sums moments) {
  const auto count = static_cast<double>(plan.values);
  const double old_mean = read(plan.mean, statistic);
  const double old_variance = read(plan.variance, statistic);
  const double mean = plan.uses_given_statistics ? old_mean : moments.first;
  const double variance = plan.uses_given_statistics ? old_variance : moments.second / count;
  const double inv_std =
      plan.inv_std.data != nullptr ? read(plan.inv_std, statistic) : 1 / sqrt(variance + plan.eps);
  plan.terms[statistic] = {mean, inv_std, read(plan.scale, statistic) * inv_std,
                           read(plan.bias, statistic)};
  if (plan.grad.data != nullptr) return;
  write(plan.first_output, statistic, mean);
  write(plan.second_output, statistic, inv_std);
  const double fresh = plan.momentum;
  write(plan.new_mean, statistic, (1 - fresh) * old_mean + fresh * mean);
  write(plan.new_variance, statistic,
        (1 - fresh) * old_variance + fresh * moments.second / (count - 1));
}

/// From the sums of grad and of grad (x - mean).
OPSWEEP_SHARED_DEVICE void set_backward_terms(const Plan& plan, std::int64_t statistic, Sums sums) {
  const auto count = static_cast<double>(plan.values);
  Terms& terms = plan.terms[statistic];
  const double dscale = sums.second * terms.inv_std;
  terms.dx_slope = dscale * terms.inv_std / count;
  terms.dx_offset = sums.first / count;
  write(plan.first_output, statistic, sums.first);
  write(plan.second_output, statistic, dscale);
}

}  // namespace opsweep::cuda::batch_norm
