// Fast paths of the circular and hyperbolic functions, and their inverses. See forms-inl.h.

/// Up to this angle, range reduction with pi split into three f32 terms keeps full precision.
inline constexpr double kLargestAngle = 0x1p14;

/// Whether the reduced angle r is large enough, relative to the product with pi's second term, for
/// its rounding error to be computed exactly.
OPSWEEP_LANES Mask has_known_error(Single r, Single x) { return abs(r) >= 0x1p-22 * abs(x); }

/// x - turns * pi, where `turns` is a multiple of 1/2. Subtracting pi's first term is exact. The
/// second rounds the same way for all nearby x, so its error is returned in `low` wherever it can
/// be computed exactly.
OPSWEEP_LANES Sum less_half_turns(Single x, Single turns) {
  constexpr double kSecond = 0x1.777A5Cp-24;
  const Single first = multiply_add(turns, -0x1.921FB6p1, x);
  const Single r = multiply_add(turns, 0x1.EE59DAp-49, multiply_add(turns, kSecond, first));
  return {r, select(has_known_error(r, x), multiply_add(turns, kSecond, first - r), 0)};
}

/// sin(x - turns * pi), for a reduced angle within pi / 2 of zero, negated if the lowest bit of
/// `biased` is set.
OPSWEEP_LANES Single signed_sine(Single x, Single turns, Single biased) {
  const auto [r, low] = less_half_turns(x, turns);
  const Single z = r * r;
  const Single sine = r + multiply_add(r * z,
                                       polynomial(z, -0.166666672, 0.00833334774, -0.000198426016,
                                                  2.75997968e-06, -2.50203698e-08),
                                       low * subtract_product(1, z, 0.4));
  return only_if(abs(x) <= kLargestAngle, exclusive_or(sine, shifted_left<31>(biased)));
}

OPSWEEP_LANES Single sin(Single x) {
  const Single biased = multiply_add(x, 1 / pi, kIntegerAnchor<float>);
  return signed_sine(x, biased - kIntegerAnchor<float>, biased);
}
OPSWEEP_LANES Single cos(Single x) {
  const Single biased = multiply_add(x, 1 / pi, 0.5) + kIntegerAnchor<float>;
  return signed_sine(x, biased - kIntegerAnchor<float> - 0.5, biased);
}
OPSWEEP_LANES Single cos_slope(Single x) { return -sin(x); }

/// An angle reduced by a multiple of pi / 2: the remainder, within pi / 4 of zero, and whether the
/// multiple is odd.
struct Quartered {
  Sum rest;
  Mask is_odd;
};

OPSWEEP_LANES Quartered quartered(Single x) {
  const Single biased = multiply_add(x, 2 / pi, kIntegerAnchor<float>);
  return {less_half_turns(x, 0.5 * (biased - kIntegerAnchor<float>)),
          times_sign(1, shifted_left<31>(biased)) < 0};
}

OPSWEEP_LANES Single tan(Single x) {
  const auto [rest, is_odd] = quartered(x);
  const auto [r, low] = rest;
  const Single z = r * r;
  const Single t =
      r + multiply_add(r * z,
                       polynomial(z, 0.333333522, 0.133325905, 0.0540676042, 0.0212438013,
                                  0.0109340325, -3.48226895e-05, 0.00443796301),
                       multiply_add(low, z, low));
  return only_if(abs(x) <= kLargestAngle, select(is_odd, -1 / t, t));
}
/// Squaring a rounded sine would double its error, so the square has a polynomial of its own.
OPSWEEP_LANES Single tan_gradient(Single grad, Single x) {
  const auto [rest, is_odd] = quartered(x);
  const auto [r, low] = rest;
  const Single z = r * r;
  const Single tail = polynomial(z, -0.333333284, 0.0444437079, -0.00317114545, 0.000134612099);
  const Single square =
      multiply_add(r, r, multiply_add(z * z, tail, r * low * subtract_product(2, z, 1.2)));
  return only_if((abs(x) <= kLargestAngle) & has_known_error(r, x),
                 grad / select(is_odd, square, 1 - square));
}

/// constant - x, with the constant split in two so that its rounding does not bias the result.
OPSWEEP_LANES Single constant_less(double constant, Single x) {
  return constant - (x - low_part(constant));
}

/// The angle in the first quadrant whose tangent is y / x, for y and x that are not negative.
OPSWEEP_LANES Single first_quadrant(Single y, Single x) {
  const Mask is_steep = y > x;
  const Single t = select(is_steep, x, y) / select(is_steep, y, x);
  const Single z = t * t;
  const Single octant = multiply_add(
      t * z,
      polynomial(z, -0.333332926, 0.199983597, -0.142622903, 0.109422199, -0.0837495103,
                 0.057478942, -0.030709004, 0.0106667401, -0.00173897319),
      t);
  return select(is_steep, constant_less(pi / 2, octant), octant);
}
OPSWEEP_LANES Single atan(Single x) { return times_sign(first_quadrant(abs(x), 1), x); }
OPSWEEP_LANES Single atan_slope(Single x) {
  return only_if(abs(x) < 0x1p62, 1 / multiply_add(x, x, 1));
}
OPSWEEP_LANES Single atan2(Single y, Single x) {
  const Single angle = first_quadrant(abs(y), abs(x));
  return times_sign(select(x < 0, constant_less(pi, angle), angle), y);
}
OPSWEEP_LANES Two<Single> atan2_slopes(Single a, Single b) {
  const Single square = sum_of_squares(a, b);
  return {unless_lost(b / square, b), unless_lost(-a / square, a)};
}

/// asin(|x|) for |x| <= 1/2, and otherwise acos(|x|) / 2.
OPSWEEP_LANES Single small_arc(Single x) {
  const Mask is_near = abs(x) <= 0.5;
  const Single z = select(is_near, x * x, subtract_product(0.5, abs(x), 0.5));
  const Single s = select(is_near, abs(x), sqrt(z));
  return multiply_add(
      s * z, polynomial(z, 0.166667521, 0.07495334, 0.0454645492, 0.0242115986, 0.0421087146), s);
}
OPSWEEP_LANES Single asin(Single x) {
  const Single arc = small_arc(x);
  return times_sign(select(abs(x) <= 0.5, arc, constant_less(pi / 2, arc + arc)), x);
}
OPSWEEP_LANES Single acos(Single x) {
  const Single arc = times_sign(small_arc(x), x);
  return select(abs(x) <= 0.5, constant_less(pi / 2, arc),
                multiply_add(arc, 2, select(x < 0, pi, 0)));
}
OPSWEEP_LANES Single asin_gradient(Single grad, Single x) {
  return grad / sqrt(subtract_product(1, x, x));
}
OPSWEEP_LANES Single acos_gradient(Single grad, Single x) { return asin_gradient(-grad, x); }

/// For x = k * log(2) + r: the cosh and sinh of the first term, and cosh(r) - 1 and sinh(r).
struct Hyperbolic {
  Single cosh_k;
  Single sinh_k;
  Single cosh_excess;
  Single sinh_r;
  /// The rounding error of cosh_k. Valid only for k >= 0.
  Single lost;
};

OPSWEEP_LANES Hyperbolic hyperbolic(Single x) {
  const auto [biased, r] = reduce_exponent(only_if(abs(x) <= kReach, x));
  const Single up = shifted_left<23>(biased - 1);
  const Single down = shifted_left<23>((2 * kExponentAnchor - 2 - biased) + 1);
  const Single z = r * r;
  return {up + down, up - down, z * (0.5 * polynomial(z, 1, 0.0833330229, 0.00278610177)),
          multiply_add(r * z, polynomial(z, 0.166666672, 0.00833319128, 0.000199593283), r),
          down - ((up + down) - up)};
}
OPSWEEP_LANES Single sinh(Single x) {
  const Hyperbolic h = hyperbolic(x);
  return h.sinh_k + multiply_add(h.cosh_k, h.sinh_r, h.sinh_k * h.cosh_excess);
}
OPSWEEP_LANES Single cosh_plus(Single x, double term) {
  const Hyperbolic h = hyperbolic(abs(x));
  const Single rest = multiply_add(h.cosh_k, h.cosh_excess, term == 0 ? h.lost : h.lost + term);
  return h.cosh_k + multiply_add(h.sinh_k, h.sinh_r, rest);
}
OPSWEEP_LANES Single cosh(Single x) { return cosh_plus(x, 0); }

OPSWEEP_LANES Single tanh(Single x) {
  const Exponential e(at_least(-kReach, -2 * abs(x)));
  return copysign(e.plus(-1) / e.plus(1), x);
}
OPSWEEP_LANES Single sigmoid_slope(Single x) { return 0.5 / cosh_plus(x, 1); }
OPSWEEP_LANES Single tanh_slope(Single x) { return 4 * sigmoid_slope(x + x); }

OPSWEEP_LANES Single tanhshrink(Single x) {
  const Single z = x * x;
  const Single far = (abs(x) - 1) + 2 / Exponential(at_most(kReach, 2 * abs(x))).plus(1);
  return select(z < 1,
                x * z *
                    polynomial(z, 0.333333343, -0.133333519, 0.0539676771, -0.0218491405,
                               0.00874437578, -0.00326626701, 0.000962345861, -0.000152973022),
                times_sign(far, x));
}

/// tanh(x)^2. It has a polynomial of its own, since squaring a rounded tanh would double its error.
OPSWEEP_LANES Single tanhshrink_slope(Single x) {
  const Single z = x * x;
  const Single tail =
      polynomial(z, -0.666666627, 0.377776206, -0.196803764, 0.0973473489, -0.0461108945,
                 0.0203915983, -0.00772328023, 0.00210736622, -0.00029229559);
  const Single e = Exponential(at_least(-kReach, -2 * abs(x))).value();
  return select(z < 1, unless_lost(multiply_add(x, x, z * z * tail), x),
                subtract_product(1, 4, e / multiply_add(e, e + 2, 1)));
}

OPSWEEP_LANES Single asinh(Single x) {
  return times_sign(log1p(abs(x) + x * x / (1 + sqrt(multiply_add(x, x, 1)))), x);
}
OPSWEEP_LANES Single asinh_gradient(Single grad, Single x) {
  return only_if(abs(x) < 0x1p62, grad / sqrt(multiply_add(x, x, 1)));
}
OPSWEEP_LANES Single acosh(Single x) {
  return only_if(x >= 1, log1p((x - 1) + sqrt(multiply_add(x, x, -1))));
}
OPSWEEP_LANES Single acosh_gradient(Single grad, Single x) {
  return only_if((x > 1) & (x < 0x1p62), grad / sqrt(multiply_add(x, x, -1)));
}
OPSWEEP_LANES Single atanh(Single x) {
  return times_sign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x);
}
OPSWEEP_LANES Single atanh_gradient(Single grad, Single x) {
  return over(grad, subtract_product(1, x, x));
}

inline constexpr std::array kTrigonometric{
    whole<sin>("sin"),
    slope<cos>("sin_bw"),
    whole<cos>("cos"),
    slope<cos_slope>("cos_bw"),
    whole<tan>("tan"),
    whole<tan_gradient>("tan_bw"),
    whole<asin>("asin"),
    whole<asin_gradient>("asin_bw"),
    whole<acos>("acos"),
    whole<acos_gradient>("acos_bw"),
    whole<atan>("atan"),
    slope<atan_slope>("atan_bw"),
    whole<atan2>("atan2"),
    slope<atan2_slopes>("atan2_bw"),
    whole<sinh>("sinh"),
    slope<cosh>("sinh_bw"),
    whole<cosh>("cosh"),
    slope<sinh>("cosh_bw"),
    whole<tanh>("tanh"),
    slope<tanh_slope>("tanh_bw"),
    whole<tanhshrink>("tanhshrink"),
    slope<tanhshrink_slope>("tanhshrink_bw"),
    whole<asinh>("asinh"),
    whole<asinh_gradient>("asinh_bw"),
    whole<acosh>("acosh"),
    whole<acosh_gradient>("acosh_bw"),
    whole<atanh>("atanh"),
    whole<atanh_gradient>("atanh_bw"),
};
