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

/// Every matrix is scaled by a power of two so that its largest real or imaginary part lies in
/// [kTarget, 2 kTarget). The target is far above 1, but squared norms still do not overflow and
/// LAPACK does not rescale. In return, the product of two entries of size kNegligible does not
/// underflow even when it is squared.
template <class Real>
struct Scaling {
  static constexpr bool kIsSingle = std::is_same_v<Real, float>;
  static constexpr Real kEpsilon = std::numeric_limits<Real>::epsilon();

  static constexpr Real kTarget = kIsSingle ? 0x1p48 : 0x1p400;
  /// The scale factor for a matrix of subnormals would overflow, so a matrix whose entries are all
  /// below 1 is multiplied by this first.
  static constexpr Real kBoost = kIsSingle ? 0x1p100 : 0x1p800;
  /// In a scaled matrix, off-diagonal entries up to this size count as zero.
  static constexpr Real kNegligible = kTarget * kEpsilon * kEpsilon;
};

}  // namespace opsweep::cpu::eigh
