#pragma once

#include "kernels/cuda/eigh/numbers.cuh"

namespace opsweep::cuda::eigh {

/// A limit on Jacobi sweeps, far above what any known matrix needs. Exceeding it gives NaN.
inline constexpr int kMostSweeps = 50;

/// The squared magnitude below which an off-diagonal entry is negligible. If the matrix's largest
/// real or imaginary part is at least 1, all such entries add up to less than eps times its
/// Frobenius norm.
template <class Real>
OPSWEEP_DEVICE Real negligible_square(int n) {
  const Real entry = std::numeric_limits<Real>::epsilon() / static_cast<Real>(n);
  return entry * entry;
}

/// The unitary [c s; -conj(s) c]. It stores 1 - c, and is applied by adding a correction to each
/// entry (Rutishauser, 1966). A c that had rounded to 1 would lengthen the vectors at every small
/// rotation.
template <class T>
struct Rotation {
  using Real = RealOf<T>;
  T sine{};
  Real versine = 0;

  /// Makes [p entry; conj(entry) q] diagonal by the smaller angle, and updates p and q.
  static OPSWEEP_DEVICE Rotation clearing(T entry, Real& p, Real& q) {
    const Real square = squared_size(entry);
    const Real gap = (q - p) / 2;
    const Real ratio = 1 / (gap + std::copysign(std::sqrt(std::fma(gap, gap, square)), gap));
    const Real shift = ratio * square;
    const Real cosine = 1 / std::sqrt(std::fma(ratio, shift, Real{1}));
    p -= shift;
    q += shift;
    const T sine = by_part(entry, [&](Real part) { return part * ratio * cosine; });
    return {sine, squared_size(sine) / (1 + cosine)};
  }

  /// Multiplies the row [p q] by the rotation.
  OPSWEEP_DEVICE void turn_columns(T& p, T& q) const {
    const T old_p = p;
    if constexpr (kIsComplex<T>) {
      p.re -= std::fma(versine, p.re, std::fma(sine.re, q.re, sine.im * q.im));
      p.im -= std::fma(versine, p.im, std::fma(sine.re, q.im, -sine.im * q.re));
      q.re += std::fma(-versine, q.re, std::fma(sine.re, old_p.re, -sine.im * old_p.im));
      q.im += std::fma(-versine, q.im, std::fma(sine.re, old_p.im, sine.im * old_p.re));
    } else {
      p -= std::fma(versine, p, sine * q);
      q += std::fma(-versine, q, sine * old_p);
    }
  }

  /// Multiplies the column [p; q] by the rotation's inverse.
  OPSWEEP_DEVICE void turn_rows(T& p, T& q) const {
    Rotation{conjugate(sine), versine}.turn_columns(p, q);
  }
};

}  // namespace opsweep::cuda::eigh
