// The part of the vocabulary that is the same on every platform, which includes this after Lanes.

using Single = Lanes<float>;
/// Holds every product and quotient of a few f32 values, so that no intermediate overflows.
using Wide = Lanes<double>;

/// Stands for an operand that a function does not use, and that therefore is never loaded.
struct Unread {};

/// An operand that takes no part in deduction, so that a number can stand for it.
template <class Real>
using LanesOrNumber = std::type_identity_t<Lanes<Real>>;

template <class Real>
OPSWEEP_LANES Lanes<Real> operator+(double a, Lanes<Real> b) {
  return Lanes<Real>(a) + b;
}

template <class Real>
OPSWEEP_LANES Lanes<Real> operator-(double a, Lanes<Real> b) {
  return Lanes<Real>(a) - b;
}

template <class Real>
OPSWEEP_LANES Lanes<Real> operator*(double a, Lanes<Real> b) {
  return b * a;
}

template <class Real>
OPSWEEP_LANES Lanes<Real> operator/(double a, Lanes<Real> b) {
  return Lanes<Real>(a) / b;
}

/// Coefficients from the constant term up.
template <class Real, class... Higher>
OPSWEEP_LANES Lanes<Real> polynomial([[maybe_unused]] Lanes<Real> x, double constant,
                                     Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else {
    return multiply_add(polynomial(x, higher...), x, constant);
  }
}

/// Adding this leaves an integer below 2^22 in the low bits of the sum.
template <class Real>
inline constexpr double kIntegerAnchor = 1.5 / std::numeric_limits<Real>::epsilon();

/// To the nearest integer, for |x| < 2^22.
template <class Real>
OPSWEEP_LANES Lanes<Real> round(Lanes<Real> x) {
  return x + kIntegerAnchor<Real> - kIntegerAnchor<Real>;
}
