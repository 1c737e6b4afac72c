#pragma once

#include <cstddef>
#include <functional>

#include "faults/planted/gradient_kernel.h"
#include "ops/batch_norm/signatures.h"

/// A plain batch norm in double, in steps that a fault can follow with its mistake. It shares no
/// maths with the native kernels or the reference.
namespace opsweep::faults {

/// What one statistic covers.
struct Channel {
  Values x;
  /// `finish` zeroes what the activation blocks.
  Values grad;
  double scale = 0;
  double bias = 0;
  double old_mean = 0;
  double old_variance = 0;

  // From `measure`.
  double mean = 0;
  double variance = 0;
  double inv_std = 0;

  // From `finish`. The result is y or dx.
  Values result;
  double new_mean = 0;
  double new_variance = 0;
  double dscale = 0;
  double dbias = 0;

  [[nodiscard]] double count() const { return static_cast<double>(x.size()); }
  [[nodiscard]] double normalised(std::size_t i) const { return (x[i] - mean) * inv_std; }
};

struct BatchNormMistake {
  using Step = std::function<void(Channel&, const batch_norm::Arguments&)>;

  /// Each may be empty.
  std::function<void(batch_norm::Arguments&)> in_problem;
  Step after_measuring;
  Step after_finishing;
  /// Sees the channel before, with its statistics, and the channel whose statistics were just set.
  std::function<void(const Channel&, Channel&)> between_channels;
};

/// The control, if there is no mistake.
Kernel batch_norm_kernel(BatchNormMistake mistake = {});

}  // namespace opsweep::faults
