// Exponentials, logarithms and powers. See all-inl.h for how it is included.

OPSWEEP_LANES Wide exp2(Wide x) { return exp(x * ln2); }
OPSWEEP_LANES Wide exp2_slope(Wide x) { return exp2(x) * ln2; }

OPSWEEP_LANES Wide ldexp(Wide a, Wide b) { return a * exp2(b); }
OPSWEEP_LANES Two<Wide> ldexp_slopes(Wide a, Wide b) {
  const Wide power = exp2(b);
  return {power, a * ln2 * power};
}

/// x^(exponent - kLess). Whether that power is an integer, or odd, is found from `exponent` itself,
/// since the subtraction may round.
template <int kLess>
class Power {
 public:
  explicit Power(double exponent)
      : factor(exponent),
        exponent_(exponent - kLess),
        is_whole_(exponent == std::trunc(exponent)),
        is_odd_(is_whole_ && (std::fmod(exponent, 2) != 0) == (kLess == 0)) {}

  OPSWEEP_LANES Wide operator()(Wide x) const {
    if (exponent_ == 0) return 1;
    if (exponent_ == 1) return x;
    if (exponent_ == 2) return x * x;
    if (exponent_ == 3) return x * x * x;
    const Wide size = exp(exponent_ * log(abs(x)));
    if (is_whole_) return is_odd_ ? copysign(size, x) : size;
    // A negative x gives NaN, except that forward pow follows C, where pow(-Inf, y) is defined.
    return select(kLess == 0 ? (x < 0) & is_finite(x) : x < 0, NAN, size);
  }

  double factor;

 private:
  double exponent_;
  bool is_whole_;
  bool is_odd_;
};

OPSWEEP_LANES Wide pow(Wide x, const Power<0>& power) { return power(x); }
OPSWEEP_LANES Wide pow_slope(Wide x, const Power<1>& power) {
  return power.factor == 0 ? 0 : power.factor * power(x);
}

struct Base {
  explicit Base(double base) : logarithm(std::log(base)) {}
  double logarithm;
};

OPSWEEP_LANES Wide rpow(Wide x, const Base& base) {
  return base.logarithm == 0 ? 1 : exp(x * base.logarithm);
}
OPSWEEP_LANES Wide rpow_slope(Wide x, const Base& base) { return base.logarithm * rpow(x, base); }

OPSWEEP_LANES Wide log_slope(Wide x) { return defined_from(0, x, 1 / x); }
OPSWEEP_LANES Wide log2(Wide x) { return log(x) * std::numbers::log2e; }
OPSWEEP_LANES Wide log2_slope(Wide x) { return log_slope(x) * std::numbers::log2e; }
OPSWEEP_LANES Wide log10(Wide x) { return log(x) * std::numbers::log10e; }
OPSWEEP_LANES Wide log10_slope(Wide x) { return log_slope(x) * std::numbers::log10e; }
OPSWEEP_LANES Wide log1p_slope(Wide x) { return log_slope(1 + x); }

/// The direct formula is enough: near x = 1/2, the quotient's f64 rounding error is 2^-29 of the
/// smallest nonzero result for an f32 input.
OPSWEEP_LANES Wide logit(Wide x) { return log(x / (1 - x)); }
OPSWEEP_LANES Wide logit_slope(Wide x) { return defined_from(0, x, log_slope(abs(x) * (1 - x))); }
OPSWEEP_LANES Wide logiteps(Wide x, double eps) {
  if (eps > 0.5) return select(is_nan(x), x, logit(select(x < eps, Wide(eps), 1 - eps)));
  // 1 - eps would round away a small eps, so x > 1/2 uses logit(x) = -logit(1 - x).
  const Wide near = select(x > 0.5, 1 - x, x);
  const Wide below = logit(select(near < eps, eps, near));
  return select(x > 0.5, -below, below);
}
OPSWEEP_LANES Wide logiteps_slope(Wide x, double eps) {
  if (eps < 0) return select(x > 1, NAN, logit_slope(x));
  return select((x < eps) | (1 - x < eps), 0, logit_slope(x));
}

/// logaddexp, in the base whose natural logarithm is `unit`.
OPSWEEP_LANES Wide log_of_sum(Wide a, Wide b, double unit) {
  const Wide gap = select(a == b, 0, abs(a - b));
  return select(a > b, a, b) + log1p(exp(gap * -unit)) * (1 / unit);
}
OPSWEEP_LANES Two<Wide> log_of_sum_slopes(Wide gap) {
  const Wide e = exp(-abs(gap));
  const Wide larger = 1 / (1 + e);
  return {select(gap < 0, e * larger, larger), select(gap < 0, larger, e * larger)};
}
OPSWEEP_LANES Wide logaddexp(Wide a, Wide b) { return log_of_sum(a, b, 1); }
OPSWEEP_LANES Two<Wide> logaddexp_slopes(Wide a, Wide b) { return log_of_sum_slopes(a - b); }
OPSWEEP_LANES Wide logaddexp2(Wide a, Wide b) { return log_of_sum(a, b, ln2); }
OPSWEEP_LANES Two<Wide> logaddexp2_slopes(Wide a, Wide b) {
  return log_of_sum_slopes((a - b) * ln2);
}

OPSWEEP_LANES Wide xlogy(Wide a, Wide b) { return select((a == 0) & !is_nan(b), 0, a * log(b)); }
OPSWEEP_LANES Two<Wide> xlogy_slopes(Wide a, Wide b) {
  return {select((a == 0) & (b <= 0), 0, log(b)), select((b < 0) & !(a == 0), NAN, a / b)};
}

inline constexpr std::array kExponentials{
    with_slope<exp, exp>("exp"),
    with_slope<exp2, exp2_slope>("exp2"),
    with_slope<expm1, exp>("expm1"),
    with_slope<ldexp, ldexp_slopes>("ldexp"),
    with_slope<pow, pow_slope>("pow"),
    with_slope<rpow, rpow_slope>("rpow"),
    with_slope<log, log_slope>("log"),
    with_slope<log2, log2_slope>("log2"),
    with_slope<log10, log10_slope>("log10"),
    with_slope<log1p, log1p_slope>("log1p"),
    with_slope<logit, logit_slope>("logit"),
    with_slope<logiteps, logiteps_slope>("logiteps"),
    with_slope<logaddexp, logaddexp_slopes>("logaddexp"),
    with_slope<logaddexp2, logaddexp2_slopes>("logaddexp2"),
    with_slope<xlogy, xlogy_slopes>("xlogy"),
};
