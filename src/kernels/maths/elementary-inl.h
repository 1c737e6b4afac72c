// Building blocks for the other maths. See all-inl.h for how it is included.

template <class V>
using Two = std::array<V, 2>;
template <class V>
using Three = std::array<V, 3>;

using std::numbers::ln2;
using std::numbers::pi;

template <class V>
OPSWEEP_LANES auto is_infinite(V x) {
  return abs(x) == HUGE_VAL;
}

template <class V>
OPSWEEP_LANES auto is_finite(V x) {
  return abs(x) < HUGE_VAL;
}

template <class V>
OPSWEEP_LANES V trunc(V x) {
  return copysign(floor(abs(x)), x);
}

/// e^r - 1 for |r| <= 0.35. The coefficients are the Chebyshev fit of degree 5 to
/// (e^r - 1 - r) / r^2, which leaves e^r with a relative error of 3e-10 before rounding.
template <class V>
OPSWEEP_LANES V expm1_reduced(V r) {
  const V tail = polynomial(r, 0.500000001427659, 0.16666666682523656, 0.04166645690406264,
                            0.008333310034706868, 0.001393453165508802, 0.00019891969905683137);
  return multiply_add(tail * r, r, r);
}

/// Arguments of e^x are clamped to this magnitude, so that the result is finite and not zero.
inline constexpr double kLargestExponent = 600;

/// e^x as power * (1 + excess).
struct Exponential {
  Wide power;
  Wide excess;
};

OPSWEEP_LANES Exponential split_exp(Wide x) {
  x = clamp(x, -kLargestExponent, kLargestExponent);
  const Wide k = round(x * std::numbers::log2e);
  return {power_of_two(k), expm1_reduced(multiply_add(k, -ln2, x))};
}

OPSWEEP_LANES Wide exp_bounded(Wide x) {
  const auto [power, excess] = split_exp(x);
  return multiply_add(power, excess, power);
}

/// Zero or infinite only for an infinite x.
OPSWEEP_LANES Wide exp(Wide x) {
  return select(is_infinite(x), select(x < 0, 0, x), exp_bounded(x));
}

OPSWEEP_LANES Wide expm1(Wide x) {
  const auto [power, excess] = split_exp(x);
  return select(x == HUGE_VAL, x, multiply_add(power, excess, power - 1));
}

/// With x = m * 2^k and m within a factor of sqrt(2) of 1, log(m) = 2 * atanh((m - 1) / (m + 1)).
/// The series is good to a relative 2e-12, since pow multiplies the error by up to 300.
OPSWEEP_LANES Wide log(Wide x) {
  const Wide k = exponent_of(x * std::numbers::sqrt2);
  const Wide m = x * power_of_two(-k);
  const Wide s = (m - 1) / (m + 1);
  const Wide series = polynomial(s * s, 2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13);
  const Wide edge = select(x == 0, -HUGE_VAL, select(x < 0, NAN, x));
  return select((x > 0) & (x < HUGE_VAL), multiply_add(k, ln2, s * series), edge);
}

OPSWEEP_LANES Wide log1p(Wide x) {
  const Wide sum = 1 + x;
  // The rounding error of 1 + x matters only where x is near zero.
  return log(sum) + select(abs(x) < 0x1p-10, x - (sum - 1), 0);
}

OPSWEEP_LANES Wide sigmoid(Wide x) {
  const Wide e = exp(-abs(x));
  return select(x < 0, e, 1) / (1 + e);
}

OPSWEEP_LANES Wide sigmoid_slope(Wide x) {
  const Wide e = exp(-abs(x));
  return e / ((1 + e) * (1 + e));
}

/// Returns `slope`, or NaN for x below `start`, where the function is undefined.
OPSWEEP_LANES Wide defined_from(double start, Wide x, Wide slope) {
  return select(x < start, NAN, slope);
}
