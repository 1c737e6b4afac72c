// Circular and hyperbolic functions, and their inverses. See all-inl.h for how it is included.

/// An angle in units of pi / 2: an integer below 2^22, plus a fraction within about 1/2 of zero.
struct Quarters {
  Wide whole;
  Wide fraction;

  OPSWEEP_LANES void add(Wide more) {
    const Wide nearest = round_to_even(more);
    fraction = fraction + (more - nearest);
    const Wide carry = round(fraction);
    fraction = fraction - carry;
    whole = whole + carry + (nearest - 4 * floor(nearest * 0.25));
  }
};

/// 2 / pi in pieces of 28 bits, so that a product with an f32 value is exact.
/// A function, because device code cannot read an array that is a global constant.
OPSWEEP_LANES std::array<double, 7> two_over_pi() {
  return {0x1.45f306cp-1,   0x1.c9c882ap-29,  0x1.4fe13a8p-59, 0x1.f47d4d0p-86,
          0x1.bb81b6cp-113, 0x1.4acc9e0p-143, 0x1.0e4107cp-170};
}

/// Payne and Hanek's reduction. Each sum is exact until the fraction has all of its leading bits.
OPSWEEP_SHARED_LANES Quarters reduce_large(Wide x) {
  Quarters angle{0, 0};
  for (const double piece : two_over_pi()) angle.add(x * piece);
  return angle;
}

OPSWEEP_LANES Quarters reduce(Wide x) {
  const std::array pieces = two_over_pi();
  const Wide first = x * pieces[0];
  const Wide whole = round(first);
  const Wide fraction = (first - whole) + x * pieces[1] + x * (pieces[2] + pieces[3]);
  const auto is_large = abs(x) > 0x1p20;
  if (!is_large.any()) return {whole, fraction};
  const Quarters large = reduce_large(x);
  return {select(is_large, large.whole, whole), select(is_large, large.fraction, fraction)};
}

struct SineAndCosine {
  Wide sine;
  Wide cosine;
};

/// The sine and cosine by Taylor series, to a relative 2e-10.
OPSWEEP_LANES SineAndCosine turn(Quarters angle) {
  const Wide r = angle.fraction * (pi / 2);
  const Wide s =
      r * polynomial(r * r, 1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800);
  const Wide c = polynomial(r * r, 1, -0.5, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800);
  const Wide quadrant = angle.whole - 4 * floor(angle.whole * 0.25);
  const auto is_odd = (quadrant == 1) | (quadrant == 3);
  const Wide sign = select(quadrant >= 2, -1, 1);
  return {select(is_odd, c, s) * sign, select(is_odd, -s, c) * sign};
}

OPSWEEP_LANES Wide sin(Wide x) { return turn(reduce(x)).sine; }
OPSWEEP_LANES Wide cos(Wide x) { return turn(reduce(x)).cosine; }
OPSWEEP_LANES Wide cos_slope(Wide x) { return -sin(x); }
OPSWEEP_LANES Wide tan(Wide x) {
  const auto [sine, cosine] = turn(reduce(x));
  return sine / cosine;
}
OPSWEEP_LANES Wide tan_slope(Wide x) {
  const Wide cosine = cos(x);
  return 1 / (cosine * cosine);
}

/// The coefficients are the Chebyshev fit of degree 10 to atan(t) / t in t^2, for t up to 1.
OPSWEEP_LANES Wide atan2(Wide y, Wide x) {
  const auto is_steep = abs(y) > abs(x);
  const Wide ratio = abs(select(is_steep, x, y) / select(is_steep, y, x));
  const Wide t = select(abs(y) == abs(x), select(x == 0, 0, 1), ratio);
  const Wide octant =
      t * polynomial(t * t, 0.9999999995535376, -0.33333322488911593, 0.19999558100363982,
                     -0.14278576024807985, 0.1105077127584966, -0.08785043282362845,
                     0.06685281517877424, -0.04392841073326746, 0.021912945865448393,
                     -0.007030669470424213, 0.001057607438057242);
  const Wide quadrant = select(is_steep, pi / 2 - octant, octant);
  return copysign(select(copysign(1, x) < 0, pi - quadrant, quadrant), y);
}
OPSWEEP_LANES Two<Wide> atan2_slopes(Wide a, Wide b) {
  const Wide square = a * a + b * b;
  const auto is_flat = (square == 0) | (square == HUGE_VAL);
  const Wide inverse = 1 / square;
  return {select(is_flat, 0, b * inverse), select(is_flat, 0, -a * inverse)};
}

OPSWEEP_LANES Wide one_minus_square(Wide x) { return (1 - x) * (1 + x); }

OPSWEEP_LANES Wide atan(Wide x) { return atan2(x, 1); }
OPSWEEP_LANES Wide atan_slope(Wide x) { return 1 / multiply_add(x, x, 1); }
OPSWEEP_LANES Wide asin(Wide x) { return atan2(x, sqrt(one_minus_square(x))); }
OPSWEEP_LANES Wide asin_slope(Wide x) { return 1 / sqrt(one_minus_square(x)); }
OPSWEEP_LANES Wide acos(Wide x) { return atan2(sqrt(one_minus_square(x)), x); }
OPSWEEP_LANES Wide acos_slope(Wide x) { return -asin_slope(x); }

OPSWEEP_LANES Wide sinh(Wide x) {
  const Wide m = expm1(abs(x));
  return copysign(m * (0.5 + 0.5 / (m + 1)), x);
}
OPSWEEP_LANES Wide cosh(Wide x) {
  const Wide e = exp(abs(x));
  return 0.5 * (e + 1 / e);
}
OPSWEEP_LANES Wide tanh(Wide x) {
  const Wide m = expm1(-2 * abs(x));
  return copysign(m / (m + 2), x);
}
OPSWEEP_LANES Wide tanh_slope(Wide x) { return 4 * sigmoid_slope(2 * x); }

/// For |x| < 1/2, where x - tanh(x) would cancel, it uses a Taylor series, to a relative 1e-8.
OPSWEEP_LANES Wide tanhshrink(Wide x) {
  const Wide series =
      polynomial(x * x, 1.0 / 3, -2.0 / 15, 17.0 / 315, -62.0 / 2835, 1382.0 / 155925,
                 -21844.0 / 6081075, 929569.0 / 638512875, -6404582.0 / 10854718875);
  return select(abs(x) < 0.5, x * x * x * series, x - tanh(x));
}
OPSWEEP_LANES Wide tanhshrink_slope(Wide x) {
  const Wide y = tanh(x);
  return y * y;
}

OPSWEEP_LANES Wide asinh(Wide x) {
  const Wide excess = abs(x) + x * x / (1 + sqrt(multiply_add(x, x, 1)));
  return select(is_infinite(x), x, copysign(log1p(excess), x));
}
OPSWEEP_LANES Wide asinh_slope(Wide x) { return 1 / sqrt(multiply_add(x, x, 1)); }
OPSWEEP_LANES Wide acosh(Wide x) { return defined_from(1, x, log(x + sqrt((x - 1) * (x + 1)))); }
OPSWEEP_LANES Wide acosh_slope(Wide x) { return defined_from(1, x, 1 / sqrt((x - 1) * (x + 1))); }
OPSWEEP_LANES Wide atanh(Wide x) { return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x); }
OPSWEEP_LANES Wide atanh_slope(Wide x) { return log_slope(one_minus_square(x)); }

inline constexpr std::array kTrigonometric{
    with_slope<sin, cos>("sin"),
    with_slope<cos, cos_slope>("cos"),
    with_slope<tan, tan_slope>("tan"),
    with_slope<asin, asin_slope>("asin"),
    with_slope<acos, acos_slope>("acos"),
    with_slope<atan, atan_slope>("atan"),
    with_slope<atan2, atan2_slopes>("atan2"),
    with_slope<sinh, cosh>("sinh"),
    with_slope<cosh, sinh>("cosh"),
    with_slope<tanh, tanh_slope>("tanh"),
    with_slope<tanhshrink, tanhshrink_slope>("tanhshrink"),
    with_slope<asinh, asinh_slope>("asinh"),
    with_slope<acosh, acosh_slope>("acosh"),
    with_slope<atanh, atanh_slope>("atanh"),
};
