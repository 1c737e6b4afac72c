#pragma once

#include "ops/elementwise/formula.h"

/// What the C library lacks, in float64, for arguments that f32 holds. A ReferenceValue has the
/// terms of the recurrence or reflection that every implementation uses.
namespace opsweep::elementwise::catalogue {

double inverse_erf(double x);

/// The modified Bessel function of the first kind, of order 0 or 1.
double bessel_i(int order, double x);

ReferenceValue log_gamma(double x);

/// The derivative of log_gamma, `order` + 1 times. Its poles are PyTorch's.
ReferenceValue polygamma(int order, double x);

}  // namespace opsweep::elementwise::catalogue
