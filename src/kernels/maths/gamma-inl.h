// The logarithm of the gamma function, and its derivatives. See all-inl.h for how it is included.
// Each works on 1 - x for a negative x, and reflects the result.

/// The sine and cosine of pi * x, up to a common sign.
OPSWEEP_LANES SineAndCosine half_turns(Wide x) {
  const Wide quarters = 2 * (x - round_to_even(x));
  const Wide whole = round(quarters);
  return turn({whole, quarters - whole});
}

OPSWEEP_LANES Wide cotangent_of_half_turns(Wide x) {
  const auto [sine, cosine] = half_turns(x);
  return cosine / sine;
}

OPSWEEP_LANES auto is_negative_integer(Wide x) { return (x < 0) & (x == floor(x)); }

/// From 1 to 3, (x - 1) (x - 2) times a Chebyshev fit of degree 13. Above 3, Stirling's series.
/// Below 1, lgamma(x + 1) - log(x).
OPSWEEP_LANES Wide positive_lgamma(Wide x) {
  const Wide logarithm = log(x);
  const Wide t = x - select(x < 1, 1, 2);
  const Wide near =
      t * (t + 1) *
      polynomial(t, 0.42278433562134904, -0.10031730192234674, 0.032964949496677484,
                 -0.012384167946309749, 0.004999449511718471, -0.0021085141886259956,
                 0.0009106399604133094, -0.00040346119798873476, 0.00019553960620774955,
                 -8.925200875215261e-05, 2.0481894971659786e-05, -9.279912816033739e-06,
                 1.9230823684436325e-05, -9.05981298473926e-06);
  const Wide inverse = 1 / x;
  const Wide series = polynomial(inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                                 1.0 / 1188, -691.0 / 360360);
  constexpr double kHalfLogTwoPi = 0.91893853320467274178;
  const Wide far = (x - 0.5) * (logarithm - 1) + (kHalfLogTwoPi - 0.5) + series * inverse;
  return select(x <= 3, near - select(x < 1, logarithm, 0), far);
}

OPSWEEP_SHARED_LANES Wide lgamma(Wide x) {
  const auto is_negative = x < 0;
  const Wide mirrored = positive_lgamma(select(is_negative, 1 - x, x));
  if (!is_negative.any()) return mirrored;
  const Wide reflected = log(pi / abs(half_turns(x).sine)) - mirrored;
  return select(is_negative & is_finite(x), reflected, mirrored);
}

/// Six steps of the recurrence digamma(x) = digamma(x + 1) - 1 / x, combined over one denominator,
/// and then the asymptotic series.
OPSWEEP_SHARED_LANES Wide digamma(Wide x) {
  const auto is_negative = x < 0;
  const Wide a = select(is_negative, 1 - x, x);
  const Wide w = a * (a + 5);
  const Wide steps = (2 * a + 5) * polynomial(w, 24, 20, 3) / (w * (w + 4) * (w + 6));
  const Wide inverse = 1 / (a + 6);
  const Wide series = polynomial(inverse * inverse, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240);
  const Wide mirrored =
      select(a == HUGE_VAL, a, log(a + 6) - inverse * (0.5 + inverse * series) - steps);
  if (!is_negative.any()) return mirrored;
  const Wide reflected = mirrored - pi * cotangent_of_half_turns(x);
  return select(is_negative, select(is_negative_integer(x), NAN, reflected), mirrored);
}

/// The derivative of digamma of order n + kMore. That is a multiple of Hurwitz's zeta(s, x), the
/// sum of (x + k)^-s over k from zero, with s one more than the order.
template <int kMore>
class Polygamma {
 public:
  explicit Polygamma(double n) : s_(static_cast<int>(n) + kMore + 1) {
    for (int k = 1; k < s_; ++k) factor_ *= -k;
    largest_base_ = std::exp2(900.0 / s_);
    // The Euler-Maclaurin terms: B(2j) / (2j)! times a rising factorial of s.
    double rising = s_;
    for (std::size_t j = 0; j < tail_.size(); ++j) {
      tail_[j] *= rising;
      rising *= (s_ + 2.0 * j + 1) * (s_ + 2.0 * j + 2);
    }
    // For the reflection: the sum of (x + k)^-s over all integers k is pi * cot(pi * x) for s = 1,
    // and each higher s follows by differentiating.
    for (int s = 1; s < s_; ++s) {
      const auto lower = std::exchange(periodic_, {});
      for (int k = 1; k <= s; ++k) {
        periodic_[k - 1] += pi * k * lower[k] / s;
        periodic_[k + 1] += pi * k * lower[k] / s;
      }
    }
  }

  OPSWEEP_LANES Wide operator()(Wide x) const {
    if (s_ == 1) return digamma(x);
    const auto is_negative = x < 0;
    Wide value = zeta(select(is_negative, 1 - x, x));
    if (is_negative.any()) {
      const Wide c = clamp(cotangent_of_half_turns(x), -largest_base_, largest_base_);
      Wide all = 0;
      for (int k = s_; k >= 0; --k) all = multiply_add(all, c, periodic_[k]);
      value = select(is_negative, s_ % 2 == 0 ? all - value : all + value, value);
    }
    const auto is_pole = (x == 0) | (is_negative_integer(x) & is_finite(x));
    return factor_ * select(is_pole, HUGE_VAL, select(x == HUGE_VAL, 0, value));
  }

 private:
  static OPSWEEP_LANES Wide raised(Wide base, int exponent) {
    Wide product = 1;
    for (; exponent > 1; exponent /= 2, base = base * base) {
      if (exponent % 2 == 1) product = product * base;
    }
    return product * base;
  }

  // x is clamped so that no power underflows to zero or overflows.
  [[nodiscard]] OPSWEEP_LANES Wide zeta(Wide x) const {
    x = clamp(x, 1 / largest_base_, largest_base_);
    Wide sum = 0;
    for (int k = 0; k < 6; ++k) sum = sum + raised(1 / (x + k), s_);
    const Wide inverse = 1 / (x + 6);
    const Wide tail =
        polynomial(inverse * inverse, 1.0 / (s_ - 1), tail_[0], tail_[1], tail_[2], tail_[3]);
    return sum + raised(inverse, s_ - 1) * (tail + 0.5 * inverse);
  }

  int s_;
  double factor_ = -1;
  double largest_base_;
  std::array<double, 4> tail_{1.0 / 12, -1.0 / 720, 1.0 / 30240, -1.0 / 1209600};
  // The sum over all integers k, as the coefficients of a polynomial in cot(pi * x).
  std::array<double, 13> periodic_{0, pi};
};

template <int kMore>
OPSWEEP_LANES Wide polygamma(Wide x, const Polygamma<kMore>& function) {
  return function(x);
}

struct Trigamma : Polygamma<1> {
  Trigamma() : Polygamma(0) {}
};
OPSWEEP_LANES Wide trigamma(Wide x, const Trigamma& function) { return function(x); }

/// The sum of kTerm(x - j / 2) for j from 0 to p - 1.
template <Wide (*kTerm)(Wide)>
OPSWEEP_LANES Wide half_step_sum(Wide x, double p) {
  Wide sum = 0;
  for (int j = 0; j < p; ++j) sum = sum + kTerm(x - j / 2.0);
  return defined_from((p - 1) / 2, x, sum);
}
OPSWEEP_LANES Wide multigammaln(Wide x, double p) {
  constexpr double kLogPi = 1.1447298858494001741;
  return half_step_sum<lgamma>(x, p) + p * (p - 1) / 4 * kLogPi;
}

inline constexpr std::array kGamma{
    with_slope<lgamma, digamma>("lgamma"),
    with_slope<digamma, trigamma>("digamma"),
    with_slope<polygamma<0>, polygamma<1>>("polygamma"),
    with_slope<multigammaln, half_step_sum<digamma>>("multigammaln"),
};
