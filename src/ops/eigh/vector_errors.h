#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/eigh/hermitian.h"

/// How far finite vectors are from being orthonormal eigenvectors. `vectors` holds one after
/// another: it is V transposed.
namespace opsweep::eigh {

/// Norms of a matrix of errors.
struct ErrorNorms {
  Wide one_norm = 0;
  Wide frobenius_norm = 0;
  /// The column that has the 1-norm.
  std::int64_t worst_column = 0;
};

/// Of A V - V diag(values).
ErrorNorms residual(const Hermitian& a, std::span<const ExactValue> vectors,
                    std::span<const Wide> values);

/// Of V^H V - I.
ErrorNorms orthogonality(const Hermitian& a, std::span<const ExactValue> vectors);

}  // namespace opsweep::eigh
