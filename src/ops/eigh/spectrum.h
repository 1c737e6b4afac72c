#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/eigh/hermitian.h"

namespace opsweep::eigh {

/// The eigenvalues of a finite matrix, by bisection on the signs of the pivots of its tridiagonal
/// form. It finds no vectors, cannot fail to converge, and shares nothing with the kernels.
class Spectrum {
 public:
  /// Eigenvalues are found to a small share of `epsilon` times the largest of them.
  Spectrum(const Hermitian& a, double epsilon);

  /// Eigenvalue `index` in ascending order. A good guess saves time; a bad one does no harm.
  [[nodiscard]] Wide at(std::int64_t index, std::optional<double> guess = std::nullopt) const;

  /// The largest magnitude of an eigenvalue, to a thousandth.
  [[nodiscard]] Wide radius() const { return radius_; }

 private:
  [[nodiscard]] std::int64_t count_below(Wide shift) const;
  [[nodiscard]] Wide bisect(std::int64_t index, Wide low, Wide high, Wide width) const;

  std::vector<Wide> diagonal_;
  /// |t[i, i - 1]|^2, and zero at 0.
  std::vector<Wide> squares_;
  Wide outer_bound_;
  Wide epsilon_;
  Wide radius_ = 0;
};

}  // namespace opsweep::eigh
