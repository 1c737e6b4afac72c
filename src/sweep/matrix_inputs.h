#pragma once

#include <optional>

#include "sweep/case.h"
#include "sweep/random_stream.h"

namespace opsweep {

/// Fills a stack of Hermitian matrices, whose lower or upper triangle counts. `entries` has the
/// tensor's shape, and is needed unless the operand names a matrix family.
void fill_matrices(const Operand& operand, bool lower, const RandomStream& stream,
                   const std::optional<Tensor>& entries, const Tensor& tensor);

}  // namespace opsweep
