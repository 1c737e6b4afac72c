#pragma once

#include <cfenv>
#include <cstdint>
#include <limits>
#include <vector>

#include "ops/eigh/signatures.h"
#include "tensor/exact_values.h"

/// One input matrix as the judge sees it, and the arithmetic in which it is judged.
namespace opsweep::eigh {

/// Has 11 bits more than f64, and the range for fourth powers of any f64, so nothing is scaled.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64 &&
              std::numeric_limits<Wide>::max_exponent >= 16384);

/// Gives Wide its full precision and rounding to nearest until the end of the scope.
/// CleanFloatEnvironment leaves the x87 unit as a backend has set it.
class WideEnvironment {
 public:
  WideEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~WideEnvironment() { std::fesetenv(&saved_); }
  WideEnvironment(const WideEnvironment&) = delete;
  WideEnvironment& operator=(const WideEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

struct Hermitian {
  /// Completes matrix `index` of the batch from the triangle that counts.
  Hermitian(const Arguments& args, std::int64_t index);

  std::int64_t n;
  bool is_complex;
  /// Row-major.
  std::vector<ExactValue> entries;
  bool has_nan = false;
  bool is_finite = true;

  // Zero unless the matrix is finite.
  Wide one_norm = 0;
  Wide frobenius_norm = 0;
  /// The Frobenius norm of the parts of entries that are subnormal in the input's type.
  Wide subnormal_norm = 0;
};

}  // namespace opsweep::eigh
