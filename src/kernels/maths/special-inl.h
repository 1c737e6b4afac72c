// Error and Bessel functions. See all-inl.h for how it is included. Each polynomial is a Chebyshev
// fit from scripts/fit_constants.py, with a relative error below 1e-8.

inline constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

/// The standard normal distribution at a >= 0. a is clamped to 24, where the tail is far below the
/// range of f32.
struct NormalTail {
  Wide a;
  Wide density;
  /// The area beyond a, over the density.
  Wide mills_ratio;
};

OPSWEEP_LANES NormalTail normal_tail(Wide x) {
  const Wide a = clamp(abs(x), 0, 24);
  const Wide t = 4 / (4 + a);
  return {a, exp_bounded(a * a * -0.5) * kDensityAtZero,
          t * polynomial(t, 0.2499919276429401, 0.25023375146992405, 0.23146457279534724,
                         0.22367592686367793, 0.06785575806704004, 0.3756906915433133,
                         -0.4628378219885498, 0.6829306259633483, -0.523956002425336,
                         0.18186739379066302, -0.023602684875035487)};
}

OPSWEEP_LANES Wide normal_cdf(Wide x) {
  const NormalTail tail = normal_tail(x);
  const Wide area = tail.density * tail.mills_ratio;
  return select(x < 0, area, 1 - area);
}

OPSWEEP_LANES Wide erfc(Wide x) { return 2 * normal_cdf(x * -std::numbers::sqrt2); }
OPSWEEP_LANES Wide erf(Wide x) {
  return select(abs(x) < 1,
                x * polynomial(x * x, 1.1283791658483509, -0.37612626666720334, 0.11283594715160218,
                               -0.026854212010626412, 0.005189087423433974, -0.000801686428716587,
                               7.875875062685488e-05),
                1 - erfc(x));
}
OPSWEEP_LANES Wide erf_slope(Wide x) { return 2 * std::numbers::inv_sqrtpi * exp(-x * x); }
OPSWEEP_LANES Wide erfc_slope(Wide x) { return -erf_slope(x); }

/// Fits erfinv(x) / x by a polynomial in w = -log(1 - x^2), or in sqrt(w) for w >= 5. For f32
/// inputs, a finite w is below 16.
OPSWEEP_LANES Wide erfinv(Wide x) {
  const Wide w = -log(one_minus_square(x));
  const Wide middle =
      polynomial(w - 2.5, 1.5014093517481764, 0.24664027674858424, -0.004177325080457763,
                 -0.0012527079573557702, 0.0002182641252155226, -4.996000110143956e-06,
                 -3.426266209734268e-06, 4.786897084558858e-07, 1.650364404121373e-08,
                 -1.0861761271594343e-08, 4.340626803853993e-10, 1.2346577114502573e-10);
  if (!(w >= 5).any()) return x * middle;
  const Wide tail =
      polynomial(sqrt(w) - 3, 2.8329767987180934, 1.0016752569620342, 0.009445530662490197,
                 -0.007643194744903875, 0.005684837188892462, -0.003564100288255464,
                 0.0014875072789358786, -0.00013016953162973025, -0.0002994643657224118,
                 0.00017755270650305884, -1.5733833782927273e-05, -1.1024336226619854e-05);
  return x * select(w >= 5, select(w == HUGE_VAL, w, tail), middle);
}
OPSWEEP_LANES Wide erfinv_slope(Wide x) {
  const Wide y = erfinv(x);
  return exp(y * y) * (0.5 / std::numbers::inv_sqrtpi);
}

/// Selects `near` for |x| <= 8. Otherwise `far` is the function divided by e^|x| / sqrt(|x|).
OPSWEEP_LANES Wide join_bessel(Wide x, Wide near, Wide far) {
  return select(abs(x) <= 8, near, exp(abs(x)) * far / sqrt(clamp(abs(x), 0, kLargestExponent)));
}
OPSWEEP_LANES Wide i0(Wide x) {
  return join_bessel(
      x,
      polynomial(x * x, 0.9999999997431299, 0.25000000115556303, 0.015624999140668472,
                 0.0004340280276997327, 6.781646537440732e-06, 6.782015176666883e-08,
                 4.707653445342245e-10, 2.4095807854096087e-12, 9.221437658211749e-15,
                 3.1582716592600754e-17, 4.66075445367238e-20, 2.8886773392558603e-22),
      polynomial(1 / abs(x), 0.39894228083080335, 0.049867450158112274, 0.028092363222685806,
                 0.027320679097569404, 0.08424139628171587, -0.30054585731951866,
                 1.8169554235364322));
}
OPSWEEP_LANES Wide i1(Wide x) {
  return join_bessel(
      x,
      x * polynomial(x * x, 0.4999999999905008, 0.06250000004273418, 0.0026041666348843476,
                     5.425348146727897e-05, 6.781670155494767e-07, 5.651525939110622e-09,
                     3.3632455960175416e-11, 1.504265455397372e-13, 5.153365891203708e-16,
                     1.5456262162831017e-18, 2.3291947609270933e-21, 1.1460832451640963e-23),
      copysign(polynomial(1 / abs(x), 0.39894227992200576, -0.1496029812183847,
                          -0.046797646759691364, -0.03878715280296956, -0.10163402100335689,
                          0.32631105326500714, -2.048917246627627),
               x));
}

inline constexpr std::array kSpecial{
    with_slope<erf, erf_slope>("erf"),
    with_slope<erfc, erfc_slope>("erfc"),
    with_slope<erfinv, erfinv_slope>("erfinv"),
    with_slope<i0, i1>("i0"),
};
