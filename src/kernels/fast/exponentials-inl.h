// Fast paths of exponentials, logarithms and powers. See forms-inl.h.

OPSWEEP_LANES Single exp(Single x) { return only_if(abs(x) <= kReach, Exponential(x).value()); }
OPSWEEP_LANES Single expm1(Single x) {
  return only_if(x <= kReach, Exponential(at_least(-kReach, x)).plus(-1));
}

OPSWEEP_LANES Single exp2(Single x) {
  return only_if(abs(x) <= 124, binary_exponential(x).value());
}
OPSWEEP_LANES Single exp2_slope(Single x) {
  return only_if(abs(x) <= 124, binary_exponential(x).times(ln2));
}
OPSWEEP_LANES Single ldexp(Single a, Single b) { return a * exp2(b); }
OPSWEEP_LANES Two<Single> ldexp_slopes(Single a, Single b) {
  return {exp2(b), unless_lost(a * exp2_slope(b), a)};
}

template <int kExponent>
bool equals(double exponent) {
  return exponent == kExponent;
}
OPSWEEP_LANES Single cube(Single x) { return x * x * x; }
OPSWEEP_LANES Single cube_slope(Single x) { return unless_lost(3 * x * x, x); }

/// factor * base^x. The factor may be log(base), as small as 2^-53, so the exponent is limited to
/// 48 in magnitude to keep the product normal.
OPSWEEP_LANES Single rpow_times(Single x, const Base& base, double factor) {
  const Sum t = long_product(x, base.logarithm);
  return only_if(abs(t.high) <= 48, Exponential(reduce_for(factor, t)).times(factor));
}
OPSWEEP_LANES Single rpow(Single x, const Base& base) { return rpow_times(x, base, 1); }
OPSWEEP_LANES Single rpow_slope(Single x, const Base& base) {
  return rpow_times(x, base, base.logarithm);
}

OPSWEEP_LANES Single log2(Single x) { return log(x) * std::numbers::log2e; }
OPSWEEP_LANES Single log10(Single x) { return log(x) * std::numbers::log10e; }

/// grad / divisor, for a derivative 1 / divisor that is defined only where the divisor is positive.
OPSWEEP_LANES Single over(Single grad, Single divisor) {
  return only_if(divisor >= 0x1p-126, grad / divisor);
}
OPSWEEP_LANES Single log2_gradient(Single grad, Single x) { return over(grad, x * ln2); }
OPSWEEP_LANES Single log10_gradient(Single grad, Single x) {
  return only_if(x < 0x1p126, over(grad, x * std::numbers::ln10));
}
OPSWEEP_LANES Single log1p_gradient(Single grad, Single x) { return over(grad, 1 + x); }

/// min(x, 1 - x), which is exact.
OPSWEEP_LANES Single distance_from_ends(Single x) { return at_most(1 - x, x); }

inline bool is_at_most_half(double eps) { return eps >= 0 && eps <= 0.5; }

OPSWEEP_LANES Single logiteps(Single x, double eps) {
  const Single near = at_least(eps, distance_from_ends(x));
  return copysign(log1p(subtract_product(1, 2, near) / near), x - 0.5);
}
OPSWEEP_LANES Single logit(Single x) { return logiteps(x, 0); }
OPSWEEP_LANES Single logit_gradient(Single grad, Single x) {
  return over(grad, subtract_product(x, x, x));
}
OPSWEEP_LANES Single logiteps_gradient(Single grad, Single x, double eps) {
  return select(distance_from_ends(x) < eps, grad * 0, logit_gradient(grad, x));
}

OPSWEEP_LANES Single logaddexp(Single a, Single b) {
  return at_least(a, b) + log1p_of_fraction(exp(-abs(a - b)));
}
OPSWEEP_LANES Single logaddexp2(Single a, Single b) {
  return multiply_add(log1p_of_fraction(exp2(-abs(a - b))), std::numbers::log2e, at_least(a, b));
}
OPSWEEP_LANES Two<Single> log_of_sum_slopes(Sum gap) {
  const Sum size{abs(gap.high), times_sign(gap.low, gap.high)};
  const Single smaller = only_if(size.high <= kReach, 1 / Exponential(size).plus(1));
  return {select(gap.high < 0, smaller, 1 - smaller), select(gap.high < 0, 1 - smaller, smaller)};
}
OPSWEEP_LANES Two<Single> logaddexp_slopes(Single a, Single b) {
  return log_of_sum_slopes(exact_sum(a, -b));
}
OPSWEEP_LANES Two<Single> logaddexp2_slopes(Single a, Single b) {
  const Sum gap = exact_sum(a, -b);
  const auto [high, low] = long_product(gap.high, ln2);
  return log_of_sum_slopes({high, multiply_add(gap.low, ln2, low)});
}

OPSWEEP_LANES Single xlogy(Single a, Single b) { return a * log(b); }
OPSWEEP_LANES Two<Single> xlogy_slopes(Single a, Single b) {
  return {log(b), only_if(b > 0, unless_lost(a / b, a))};
}

inline constexpr std::array kExponentials{
    whole<exp>("exp"),
    slope<exp>("exp_bw"),
    whole<exp2>("exp2"),
    slope<exp2_slope>("exp2_bw"),
    whole<expm1>("expm1"),
    slope<exp>("expm1_bw"),
    whole<ldexp>("ldexp"),
    slope<ldexp_slopes>("ldexp_bw"),
    whole<square>("pow", equals<2>),
    slope<square_slope>("pow_bw", equals<2>),
    whole<cube>("pow", equals<3>),
    slope<cube_slope>("pow_bw", equals<3>),
    whole<rpow>("rpow"),
    slope<rpow_slope>("rpow_bw"),
    whole<log>("log"),
    whole<over>("log_bw"),
    whole<log2>("log2"),
    whole<log2_gradient>("log2_bw"),
    whole<log10>("log10"),
    whole<log10_gradient>("log10_bw"),
    whole<log1p>("log1p"),
    whole<log1p_gradient>("log1p_bw"),
    whole<logit>("logit"),
    whole<logit_gradient>("logit_bw"),
    whole<logiteps>("logiteps", is_at_most_half),
    whole<logiteps_gradient>("logiteps_bw", is_at_most_half),
    whole<logaddexp>("logaddexp"),
    slope<logaddexp_slopes>("logaddexp_bw"),
    whole<logaddexp2>("logaddexp2"),
    slope<logaddexp2_slopes>("logaddexp2_bw"),
    whole<xlogy>("xlogy"),
    slope<xlogy_slopes>("xlogy_bw"),
};
