// Fast paths of the activation functions. See forms-inl.h.

inline bool is_positive(double value) { return value > 0; }

OPSWEEP_LANES Single left_expm1(Single t) { return Exponential(at_least(-kReach, t)).plus(-1); }

OPSWEEP_LANES Single elu(Single x, double alpha) { return select(x > 0, x, alpha * left_expm1(x)); }
OPSWEEP_LANES Single celu(Single x, double alpha) {
  return select(x > 0, x, alpha * left_expm1(unless_lost(x / alpha, x)));
}
OPSWEEP_LANES Single selu(Single x) {
  return select(x > 0, times_constant(x, kSeluScale),
                times_constant(left_expm1(x), kSeluScale * kSeluAlpha));
}

/// grad * factor * e^x, for x <= 0. A very negative x falls back, since with a large factor the
/// result need not underflow to zero.
OPSWEEP_LANES Single left_gradient(Single grad, double factor, Single x) {
  return only_if(x >= -120, grad * lifted(reduce_exponent(x)).times(factor) * (1 / kLift));
}
OPSWEEP_LANES Single elu_gradient(Single grad, Single x, double alpha) {
  return select(x > 0, grad, left_gradient(grad, alpha, x));
}
OPSWEEP_LANES Single celu_gradient(Single grad, Single x, double alpha) {
  const Sum t = long_product(at_least(kFaded * alpha, x), 1 / alpha);
  return select(x > 0, grad, lowered(grad, lifted(reduce_exponent(t)).value()));
}
OPSWEEP_LANES Single selu_gradient(Single grad, Single x) {
  return select(x > 0, grad * kSeluScale, left_gradient(grad, kSeluScale * kSeluAlpha, x));
}

/// 1 + e^-x
OPSWEEP_LANES Single sigmoid_divisor(Single x) {
  return only_if(x >= -kReach, Exponential(at_least(-kReach, -x)).plus(1));
}
OPSWEEP_LANES Single sigmoid(Single x) { return 1 / sigmoid_divisor(x); }
OPSWEEP_LANES Single log_sigmoid(Single x) {
  return at_most(0, x) - log1p_of_fraction(exp(-abs(x)));
}
OPSWEEP_LANES Single log_sigmoid_gradient(Single grad, Single x) {
  return grad / sigmoid_divisor(-x);
}

/// Selects `straight` if t > limit and `curved` if t < limit. t is a rounded product, so at t ==
/// limit the exact one may be on either side, and the element falls back.
OPSWEEP_LANES Single unless_past(double limit, Single t, Single straight, Single curved) {
  return select(t > limit, straight, only_if((t < limit) & (abs(t) <= 64), curved));
}
OPSWEEP_LANES Single softplus(Single x, double beta, double limit) {
  const Sum t = exact_product(x, beta);
  const Single e = Exponential(Sum{-abs(t.high), times_sign(-t.low, t.high)}).value();
  return unless_past(limit, t.high, x, select(t.high > 0, x, 0) + log1p_of_fraction(e) / beta);
}
OPSWEEP_LANES Single softplus_gradient(Single grad, Single x, double beta, double limit) {
  const Sum t = exact_product(x, beta);
  return unless_past(limit, t.high, grad, grad / Exponential(-t).plus(1));
}

OPSWEEP_LANES Single softsign_gradient(Single grad, Single x) {
  return only_if(abs(x) < 0x1p62, grad / multiply_add(abs(x), abs(x) + 2, 1));
}

/// For x > 4 it is x - x e / (1 + e), with e = e^-x. There 1 + e would round the same way for all
/// nearby x, and so bias x / (1 + e).
OPSWEEP_LANES Single silu(Single x) {
  const Exponential e(at_least(-kReach, -x));
  const Single quotient = select(x > 4, x * e.value(), x) / e.plus(1);
  return only_if(x >= -kReach, select(x > 4, x - quotient, quotient));
}
/// (1 + x * (1 - s)) * s for s = sigmoid(x), with 1 - s taken in the way that does not cancel.
OPSWEEP_LANES Single silu_gradient(Single grad, Single x) {
  const Exponential e(-x);
  const Single s = 1 / e.plus(1);
  const Single rest = select(x < 0, 1 - s, e.value() * s);
  return only_if(abs(x) <= kReach, grad * (multiply_add(x, rest, 1) / e.plus(1)));
}

inline bool is_exact(double uses_tanh) { return uses_tanh == 0; }

/// The standard normal distribution at a = |x + low|. `height` is e^(-a^2 / 2) times kLift.
struct Bell {
  static constexpr double kEnd = kFadedRoot * std::numbers::sqrt2;
  Single a;
  Exponential height;
  Single divisor;

  OPSWEEP_LANES Bell(Single x, std::optional<Single> low)
      : a(at_most(kEnd, abs(x))),
        height(lifted(reduce_exponent(exponent(a, x, low)))),
        divisor(normal_tail_divisor(a)) {}

  static OPSWEEP_LANES Sum exponent(Single a, Single x, std::optional<Single> low) {
    const Sum t = exact_product(a, a * -0.5);
    return low ? Sum{t.high, t.low - select(a < kEnd, x * *low, 0)} : t;
  }

  [[nodiscard]] OPSWEEP_LANES Single gelu_gradient(Single grad, Single x,
                                                   std::optional<Single> low) const {
    Single rest = multiply_add(a, -low_part(kDensityAtZero), 1 / divisor);
    if (low) rest = multiply_add(select(a < kEnd, times_sign(*low, x), 0), -kDensityAtZero, rest);
    const Single left = height.times(multiply_add(a, -kDensityAtZero, rest));
    const Single far = select(x < 0, left, kLift - left);
    // Near zero, a Taylor series: there `left` and the slope are of similar size, so their errors
    // would add.
    constexpr double kPeak = kDensityAtZero * kLift;
    const Single series = polynomial(x * x, 2 * kPeak, -2 * kPeak / 3, 0.15 * kPeak, -kPeak / 42);
    return lowered(grad, select(a < 0.25, multiply_add(x, series, 0.5 * kLift), far));
  }
};

OPSWEEP_LANES Single gelu(Single x) {
  const Bell bell(x, std::nullopt);
  return subtract_product(at_least(0, x), bell.height.times(bell.a / bell.divisor), 1 / kLift);
}
OPSWEEP_LANES Single gelu_gradient(Single grad, Single x) {
  return Bell(x, std::nullopt).gelu_gradient(grad, x, std::nullopt);
}
OPSWEEP_LANES Single bias_gelu(Single a, Single b) {
  const auto [x, low] = exact_sum(a, b);
  const Bell bell(x, low);
  // Also corrects a / divisor for the rounding error of a + b. Where that matters, the derivative
  // of a / divisor is near 0.4.
  const Single moved = select(bell.a < 0.5, times_sign(low, x), 0);
  const Single tail = bell.height.times(multiply_add(moved, 0.4, bell.a / bell.divisor));
  return at_least(0, x) + subtract_product(select(x > 0, low, 0), tail, 1 / kLift);
}
OPSWEEP_LANES Two<Single> bias_gelu_gradient(Single grad, Single a, Single b) {
  const auto [x, low] = exact_sum(a, b);
  const Single both = Bell(x, low).gelu_gradient(grad, x, low);
  return {both, both};
}

inline constexpr std::array kActivations{
    whole<elu>("elu"),
    whole<elu_gradient>("elu_bw"),
    whole<celu>("celu", is_positive),
    whole<celu_gradient>("celu_bw", is_positive),
    whole<selu>("selu"),
    whole<selu_gradient>("selu_bw"),
    whole<sigmoid>("sigmoid"),
    slope<sigmoid_slope>("sigmoid_bw"),
    whole<log_sigmoid>("log_sigmoid"),
    whole<log_sigmoid_gradient>("log_sigmoid_bw"),
    whole<softplus>("softplus"),
    whole<softplus_gradient>("softplus_bw"),
    whole<softsign_gradient>("softsign_bw"),
    whole<silu>("silu"),
    whole<silu_gradient>("silu_bw"),
    whole<gelu>("gelu", is_exact),
    whole<gelu_gradient>("gelu_bw", is_exact),
    whole<bias_gelu>("bias_gelu", is_exact),
    whole<bias_gelu_gradient>("bias_gelu_bw", is_exact),
};
