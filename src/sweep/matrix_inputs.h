#pragma once

#include <optional>

#include "sweep/case.h"
#include "sweep/random_stream.h"

namespace opsweep {

/// For a matrix of order `n`. Those of `huge` and `max` are then divided by a norm of the matrix.
double scale_factor(NamedScale scale, const FloatFormat& format, double n);

/// Fills a stack of Hermitian matrices, whose lower or upper triangle counts. `entries` has the
/// tensor's shape, and is needed unless the operand names a matrix family.
void fill_matrices(const Operand& operand, bool lower, const RandomStream& stream,
                   const std::optional<Tensor>& entries, const Tensor& tensor);

}  // namespace opsweep
