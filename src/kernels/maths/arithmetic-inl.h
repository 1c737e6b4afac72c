// Sums, products, quotients and roots. See all-inl.h for how it is included.

OPSWEEP_LANES Single neg(Single x) { return -x; }
OPSWEEP_LANES Single deg2rad(Single x) { return x * (pi / 180); }
OPSWEEP_LANES Single rad2deg(Single x) { return x * (180 / pi); }
OPSWEEP_LANES Single square(Single x) { return x * x; }
OPSWEEP_LANES Wide square_slope(Wide x) { return x + x; }
OPSWEEP_LANES Single reciprocal(Single x) { return 1 / x; }
OPSWEEP_LANES Wide reciprocal_slope(Wide x) { return -1 / (x * x); }
OPSWEEP_LANES Single sqrt_gradient(Single grad, Single x) {
  // 2 * sqrt(x) cannot overflow or underflow, so f32 lanes are enough.
  return grad / (2 * sqrt(x));
}
OPSWEEP_LANES Single rsqrt(Single x) { return 1 / sqrt(x); }
OPSWEEP_LANES Wide rsqrt_slope(Wide x) { return -0.5 / (abs(x) * sqrt(x)); }

OPSWEEP_LANES Single add(Single a, Single b) { return a + b; }
OPSWEEP_LANES Two<Single> add_gradient(Single grad) { return {grad, grad}; }
OPSWEEP_LANES Single sub(Single a, Single b) { return a - b; }
OPSWEEP_LANES Two<Single> sub_gradient(Single grad) { return {grad, -grad}; }
OPSWEEP_LANES Single rsub(Single a, Single b) { return b - a; }
OPSWEEP_LANES Two<Single> rsub_gradient(Single grad) { return {-grad, grad}; }
OPSWEEP_LANES Wide addalpha(Wide a, Wide b, double alpha) { return multiply_add(b, alpha, a); }
OPSWEEP_LANES Two<Wide> addalpha_slopes(double alpha) { return {1, alpha}; }
OPSWEEP_LANES Wide subalpha(Wide a, Wide b, double alpha) { return addalpha(a, b, -alpha); }
OPSWEEP_LANES Two<Wide> subalpha_slopes(double alpha) { return {1, -alpha}; }

OPSWEEP_LANES Single mul(Single a, Single b) { return a * b; }
OPSWEEP_LANES Two<Wide> mul_slopes(Wide a, Wide b) { return {b, a}; }
OPSWEEP_LANES Single squared_difference(Single a, Single b) { return square(a - b); }
OPSWEEP_LANES Two<Wide> squared_difference_slopes(Wide a, Wide b) {
  return {2 * (a - b), 2 * (b - a)};
}

OPSWEEP_LANES Wide hypot(Wide a, Wide b) {
  return select(is_infinite(a) | is_infinite(b), HUGE_VAL, sqrt(a * a + b * b));
}
OPSWEEP_LANES Two<Wide> hypot_slopes(Wide a, Wide b) {
  const Wide inverse = 1 / sqrt(a * a + b * b);
  return {select(is_infinite(a) & is_finite(b), copysign(1, a), a * inverse),
          select(is_infinite(b) & is_finite(a), copysign(1, b), b * inverse)};
}

/// As Python's //, which gives -1 for a finite a and an infinite b of the opposite sign.
OPSWEEP_LANES Wide floor_quotient(Wide a, Wide b) {
  return select(is_infinite(b) & is_finite(a) & (a * b < 0), -1, floor(a / b));
}

/// `mode` is NaN for none, 0 for trunc and 1 for floor.
OPSWEEP_LANES Wide divide(Wide a, Wide b, double mode) {
  if (mode == 1) return floor_quotient(a, b);
  return mode == 0 ? trunc(a / b) : a / b;
}
OPSWEEP_LANES Two<Wide> divide_slopes(Wide a, Wide b, double mode) {
  if (mode >= 0) return {0, 0};
  const Wide inverse = 1 / b;
  return {inverse, -a * inverse * inverse};
}
OPSWEEP_LANES Wide rdiv(Wide x, double scalar, double mode) { return divide(scalar, x, mode); }
OPSWEEP_LANES Wide rdiv_slope(Wide x, double scalar, double mode) {
  return divide_slopes(scalar, x, mode)[1];
}
OPSWEEP_LANES Single div_no_nan(Single x, double scalar) { return scalar == 0 ? 0 : x / scalar; }

OPSWEEP_LANES auto has_remainder(Wide a, Wide b) { return is_finite(a) & (abs(b) > 0); }

/// Exact. Each iteration removes the quotient's leading 26 bits, whose product with b has only 50
/// bits and so is exact in f64.
OPSWEEP_LANES Wide fmod(Wide a, Wide b) {
  const auto is_valid = has_remainder(a, b);
  const Wide divisor = select(is_valid, abs(b), 1);
  Wide rest = select(is_valid, abs(a), 0);
  while ((rest >= divisor).any()) {
    rest = select(rest >= divisor, rest - floor(leading_bits(rest / divisor)) * divisor, rest);
  }
  return select(is_valid, copysign(rest, a), NAN);
}
OPSWEEP_LANES Wide remainder(Wide a, Wide b) {
  const Wide rest = fmod(a, b);
  return select(rest * b < 0, rest + b, rest);
}
OPSWEEP_LANES Two<Wide> leftover_slopes(Wide a, Wide b, Wide quotient) {
  return {select(has_remainder(a, b), 1, NAN), select(has_remainder(a, b), -quotient, NAN)};
}
OPSWEEP_LANES Two<Wide> fmod_slopes(Wide a, Wide b) { return leftover_slopes(a, b, trunc(a / b)); }
OPSWEEP_LANES Two<Wide> remainder_slopes(Wide a, Wide b) {
  return leftover_slopes(a, b, floor_quotient(a, b));
}

OPSWEEP_LANES Wide addcmul(Wide a, Wide b, Wide c, double value) { return a + value * b * c; }
OPSWEEP_LANES Three<Wide> addcmul_slopes(Unread /*a*/, Wide b, Wide c, double value) {
  return {1, value * c, value * b};
}
OPSWEEP_LANES Wide addcdiv(Wide a, Wide b, Wide c, double value) { return a + value * b / c; }
OPSWEEP_LANES Three<Wide> addcdiv_slopes(Unread /*a*/, Wide b, Wide c, double value) {
  const Wide inverse = 1 / c;
  return {1, value * inverse, -value * b * inverse * inverse};
}

/// Each formula gives the right limit for one case: the first for an infinite a or b, and the
/// second for an infinite weight.
OPSWEEP_LANES Wide lerp(Wide a, Wide b, Wide weight) {
  return select(is_finite(weight), (1 - weight) * a + weight * b, a + weight * (b - a));
}
OPSWEEP_LANES Three<Wide> lerp_slopes(Wide a, Wide b, Wide weight) {
  return {1 - weight, weight, b - a};
}

inline constexpr std::array kArithmetic{
    with_gradient<neg, neg>("neg"),
    with_gradient<deg2rad, deg2rad>("deg2rad"),
    with_gradient<rad2deg, rad2deg>("rad2deg"),
    with_slope<square, square_slope>("square"),
    with_slope<reciprocal, reciprocal_slope>("reciprocal"),
    with_gradient<sqrt<float>, sqrt_gradient>("sqrt"),
    with_slope<rsqrt, rsqrt_slope>("rsqrt"),
    with_gradient<add, add_gradient>("add"),
    with_gradient<sub, sub_gradient>("sub"),
    with_gradient<rsub, rsub_gradient>("rsub"),
    with_slope<addalpha, addalpha_slopes>("addalpha"),
    with_slope<subalpha, subalpha_slopes>("subalpha"),
    with_slope<mul, mul_slopes>("mul"),
    with_slope<squared_difference, squared_difference_slopes>("squared_difference"),
    with_slope<hypot, hypot_slopes>("hypot"),
    with_slope<divide, divide_slopes>("div"),
    with_slope<rdiv, rdiv_slope>("rdiv"),
    with_gradient<div_no_nan, div_no_nan>("div_no_nan"),
    with_slope<fmod, fmod_slopes>("fmod"),
    with_slope<remainder, remainder_slopes>("remainder"),
    with_slope<addcmul, addcmul_slopes>("addcmul"),
    with_slope<addcdiv, addcdiv_slopes>("addcdiv"),
    with_slope<lerp, lerp_slopes>("lerp"),
};
