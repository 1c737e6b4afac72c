// The primitives that are the same on every platform. Each includes this after defining Lanes.

using Single = Lanes<float>;
/// Holds every product and quotient of a few f32 values, so that no intermediate overflows.
using Wide = Lanes<double>;

/// Stands for an operand that a function does not use, and that therefore is never loaded.
struct Unread {};

/// A parameter that is left out of template deduction, so that a scalar can be passed for it.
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

/// Adding this to a value below 2^22 rounds it to an integer, which is left in the sum's low bits.
template <class Real>
inline constexpr double kIntegerAnchor = 1.5 / std::numeric_limits<Real>::epsilon();

/// To the nearest integer, for |x| < 2^22.
template <class Real>
OPSWEEP_LANES Lanes<Real> round(Lanes<Real> x) {
  return x + kIntegerAnchor<Real> - kIntegerAnchor<Real>;
}
