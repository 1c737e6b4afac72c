// Fast paths of sums, products, quotients and roots. See forms-inl.h.

OPSWEEP_LANES Single square_slope(Single x) { return x + x; }
OPSWEEP_LANES Single reciprocal_slope(Single x) {
  return only_if((abs(x) > 0x1p-62) & (abs(x) < 0x1p62), -1 / (x * x));
}
OPSWEEP_LANES Single rsqrt_slope(Single x) {
  return only_if((x > 0x1p-80) & (x < 0x1p80), -0.5 / (x * sqrt(x)));
}

OPSWEEP_LANES Single addalpha(Single a, Single b, double alpha) {
  return multiply_add(b, alpha, a);
}
OPSWEEP_LANES Single subalpha(Single a, Single b, double alpha) { return addalpha(a, b, -alpha); }
OPSWEEP_LANES Two<Single> addalpha_gradient(Single grad, double alpha) {
  return {grad, grad * alpha};
}
OPSWEEP_LANES Two<Single> subalpha_gradient(Single grad, double alpha) {
  return addalpha_gradient(grad, -alpha);
}

OPSWEEP_LANES Two<Single> mul_slopes(Single a, Single b) { return {b, a}; }
OPSWEEP_LANES Two<Single> squared_difference_slopes(Single a, Single b) {
  return {2 * (a - b), -2 * (a - b)};
}

/// Covers only sums so large that it does not matter if one of the squares underflows.
OPSWEEP_LANES Single sum_of_squares(Single a, Single b) {
  const Single sum = multiply_add(a, a, b * b);
  return only_if(sum > 0x1p-100, sum);
}
OPSWEEP_LANES Single hypot(Single a, Single b) { return sqrt(sum_of_squares(a, b)); }
OPSWEEP_LANES Two<Single> hypot_slopes(Single a, Single b) {
  const Single length = hypot(a, b);
  return {unless_lost(a / length, a), unless_lost(b / length, b)};
}

inline bool is_unset(double rounding_mode) { return std::isnan(rounding_mode); }

OPSWEEP_LANES Single divide(Single a, Single b) { return a / b; }
OPSWEEP_LANES Two<Single> divide_slopes(Single a, Single b) {
  const Single divisor = only_if((abs(b) > 0x1p-62) & (abs(b) < 0x1p62), b);
  return {1 / divisor, unless_lost(-a / (divisor * divisor), a)};
}
OPSWEEP_LANES Single rdiv(Single x, double scalar) { return scalar / x; }
OPSWEEP_LANES Single rdiv_slope(Single x, double scalar) { return divide_slopes(scalar, x)[1]; }

/// The exact integer quotient and remainder of |a| / |b|.
struct Division {
  Single quotient;
  Single rest;
};

/// a / b may round up to the next integer. The remainder is then negative, and both are corrected.
OPSWEEP_LANES Division divide_whole(Single a, Single b) {
  const Single rough = floor(abs(a / b));
  const Single quotient = only_if((rough < 0x1p22) & (abs(b) < HUGE_VAL), rough);
  const Single rest = subtract_product(abs(a), quotient, abs(b));
  return {quotient - select(rest < 0, 1, 0), rest + select(rest < 0, abs(b), 0)};
}
OPSWEEP_LANES Mask rounds_down(Single a, Single b, Division division) {
  return (times_sign(a, b) < 0) & (division.rest > 0);
}

OPSWEEP_LANES Single fmod(Single a, Single b) { return copysign(divide_whole(a, b).rest, a); }
OPSWEEP_LANES Single remainder(Single a, Single b) {
  const Division division = divide_whole(a, b);
  return copysign(division.rest, a) + select(rounds_down(a, b, division), b, 0);
}
OPSWEEP_LANES Two<Single> leftover_slopes(Single a, Single b, Single quotient) {
  return {multiply_add(quotient, 0, 1), times_sign(times_sign(-quotient, a), b)};
}
OPSWEEP_LANES Two<Single> fmod_slopes(Single a, Single b) {
  return leftover_slopes(a, b, divide_whole(a, b).quotient);
}
OPSWEEP_LANES Two<Single> remainder_slopes(Single a, Single b) {
  const Division division = divide_whole(a, b);
  return leftover_slopes(a, b, division.quotient + select(rounds_down(a, b, division), 1, 0));
}

OPSWEEP_LANES Single scaled(Single x, double value) { return unless_lost(x * value, x); }

OPSWEEP_LANES Single addcmul(Single a, Single b, Single c, double value) {
  return multiply_add(scaled(b, value), c, a);
}
OPSWEEP_LANES Three<Single> addcmul_slopes(Unread /*a*/, Single b, Single c, double value) {
  return {1, scaled(c, value), scaled(b, value)};
}
OPSWEEP_LANES Single addcdiv(Single a, Single b, Single c, double value) {
  return a + scaled(b, value) / c;
}
OPSWEEP_LANES Three<Single> addcdiv_slopes(Unread /*a*/, Single b, Single c, double value) {
  const Single divisor = only_if((abs(c) > 0x1p-30) & (abs(c) < 0x1p30), c);
  const Single top = only_if((abs(b) > 0x1p-36) | (b == 0), b * -value);
  return {1, value / divisor, top / (divisor * divisor)};
}

/// Interpolates from the nearer endpoint, so that weights of 0 and 1 are both exact.
OPSWEEP_LANES Single lerp(Single a, Single b, Single weight) {
  const Mask is_late = (weight > 0.5) & (weight < 2);
  return multiply_add(select(is_late, weight - 1, weight), b - a, select(is_late, b, a));
}
OPSWEEP_LANES Three<Single> lerp_slopes(Single a, Single b, Single weight) {
  return {1 - weight, weight, b - a};
}

inline bool is_not_zero(double value) { return value != 0; }

inline constexpr std::array kArithmetic{
    slope<square_slope>("square_bw"),
    slope<reciprocal_slope>("reciprocal_bw"),
    slope<rsqrt_slope>("rsqrt_bw"),
    whole<addalpha>("addalpha"),
    whole<addalpha_gradient>("addalpha_bw"),
    whole<subalpha>("subalpha"),
    whole<subalpha_gradient>("subalpha_bw"),
    slope<mul_slopes>("mul_bw"),
    slope<squared_difference_slopes>("squared_difference_bw"),
    whole<hypot>("hypot"),
    slope<hypot_slopes>("hypot_bw"),
    whole<divide>("div", is_unset),
    slope<divide_slopes>("div_bw", is_unset),
    whole<rdiv>("rdiv", is_unset),
    slope<rdiv_slope>("rdiv_bw", is_unset),
    whole<fmod>("fmod"),
    slope<fmod_slopes>("fmod_bw"),
    whole<remainder>("remainder"),
    slope<remainder_slopes>("remainder_bw"),
    whole<addcmul>("addcmul", is_not_zero),
    slope<addcmul_slopes>("addcmul_bw", is_not_zero),
    whole<addcdiv>("addcdiv", is_not_zero),
    slope<addcdiv_slopes>("addcdiv_bw"),
    whole<lerp>("lerp"),
    slope<lerp_slopes>("lerp_bw"),
};
