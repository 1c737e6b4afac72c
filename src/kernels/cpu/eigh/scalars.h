#pragma once

#include <complex>
#include <limits>
#include <type_traits>

namespace opsweep::cpu::eigh {

/// An element type T is float, double, or std::complex of either.
template <class T>
using RealOf = decltype(std::real(T{}));

template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<T, RealOf<T>>;

/// Reals in one element.
template <class T>
inline constexpr int kParts = kIsComplex<T> ? 2 : 1;

/// Every matrix is scaled by a power of two so that its largest part lies in [kTarget, 2 kTarget).
/// The target is high rather than 1: squares of norms still fit, LAPACK does not scale again, and
/// the product of two entries at kNegligible keeps clear of underflow even when it is squared.
template <class Real>
struct Scaling {
  static constexpr bool kIsSingle = std::is_same_v<Real, float>;
  static constexpr Real kEpsilon = std::numeric_limits<Real>::epsilon();

  static constexpr Real kTarget = kIsSingle ? 0x1p48 : 0x1p400;
  /// The factor for a matrix of subnormals is too large for the type, so matrices below 1 are
  /// multiplied by this first.
  static constexpr Real kBoost = kIsSingle ? 0x1p100 : 0x1p800;
  /// An off-diagonal entry of a scaled matrix that is no larger counts as zero.
  static constexpr Real kNegligible = kTarget * kEpsilon * kEpsilon;
};

}  // namespace opsweep::cpu::eigh
