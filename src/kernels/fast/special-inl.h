// Fast paths of the error functions. See forms-inl.h.

OPSWEEP_LANES Single erf(Single x) {
  const Single z = x * x;
  const Single tail = polynomial(at_most(4, abs(x)) - 1, -1.84960556, -2.63896537, -0.84313035,
                                 -0.0414617173, 0.00983395986, -0.00178881921, 0.000176699672);
  return select(z < 1,
                multiply_add(x,
                             polynomial(z, 0.128379166, -0.37612626, 0.112835824, -0.0268536434,
                                        0.00518796267, -0.000800679321, 7.84228832e-05),
                             x),
                copysign(Exponential(tail).plus(-1), x));
}

/// From this a on, e^(-a^2) counts as zero: about sqrt(-kFaded).
inline constexpr double kFadedRoot = 11.6;

OPSWEEP_LANES Single erf_gradient(Single grad, Single x) {
  constexpr double kPeak = 2 * std::numbers::inv_sqrtpi;
  const Single a = at_most(kFadedRoot, abs(x));
  return lowered(grad, lifted(reduce_for(kPeak, exact_product(a, -a))).times(kPeak));
}
OPSWEEP_LANES Single erfc_gradient(Single grad, Single x) { return erf_gradient(-grad, x); }

/// slope * a + P(1 / a^2) / a
template <class... Coefficients>
OPSWEEP_LANES Single far_divisor(Single a, double slope, Coefficients... coefficients) {
  const Single u = 1 / a;
  return multiply_add(a, slope,
                      multiply_add(a, low_part(slope), u * polynomial(u * u, coefficients...)));
}

/// Computed as e^(-x^2) / d(|x|), where the fitted divisor d is nearly linear.
OPSWEEP_LANES Single erfc(Single x) {
  const Single a = at_most(kFadedRoot, abs(x));
  Single divisor =
      multiply_add(a, 1.625,
                   polynomial(a - 1, 0.713724077, -0.130631089, 0.11049749, -0.0355707817,
                              0.008765921, -0.00125796197, -0.000167750826, 0.000190498424,
                              -7.11995963e-05, 1.5769494e-05, -2.00621162e-06, 1.12515025e-07));
  if ((a > 4).any()) {
    divisor = select(a > 4,
                     far_divisor(a, 1 / std::numbers::inv_sqrtpi, 0.886208713, -0.883166254,
                                 2.05233526, -4.48114872),
                     divisor);
  }
  const Single tail = lifted(reduce_exponent(exact_product(a, -a))).value() / divisor * (1 / kLift);
  return select(x < 0, 2 - tail, tail);
}

OPSWEEP_LANES Single erfinv(Single x) {
  const Single w = -log(subtract_product(1, x, x));
  return only_if(
      w <= 5,
      multiply_add(x, 0.875,
                   x * polynomial(w, 0.0112269279, 0.232013538, 0.0115504572, -0.00233886926,
                                  -0.00012155297, 4.01350007e-05, 6.00239036e-06, -2.54659153e-06,
                                  3.18360861e-07, -1.79920114e-08, 3.69678704e-10)));
}

/// The d for which the normal distribution's tail area beyond a >= 0 is e^(-a^2 / 2) / d.
OPSWEEP_LANES Single normal_tail_divisor(Single a) {
  const Single near =
      multiply_add(a, 2.25,
                   polynomial(a - 1, 1.57294714, -0.242435709, 0.146552429, -0.0330764055,
                              0.00509170024, -0.000178082526, -0.000191482875, 7.28400773e-05,
                              -1.50808173e-05, 1.94719951e-06, -1.46141133e-07, 4.8631108e-09));
  if (!(a > 5.5).any()) return near;
  return select(
      a > 5.5, far_divisor(a, 1 / kDensityAtZero, 2.50656223, -4.99286699, 23.0340672, -98.0446854),
      near);
}

inline constexpr std::array kSpecial{
    whole<erf>("erf"),       whole<erf_gradient>("erf_bw"),
    whole<erfc>("erfc"),     whole<erfc_gradient>("erfc_bw"),
    whole<erfinv>("erfinv"),
};
