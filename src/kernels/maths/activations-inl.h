// The activation functions that do arithmetic. See all-inl.h for how it is included.

OPSWEEP_LANES Single leaky_relu_gradient(Single grad, Single x, double slope) {
  return select(x > 0, grad, grad * slope);
}
OPSWEEP_LANES Single leaky_relu(Single x, double slope) { return leaky_relu_gradient(x, x, slope); }

inline constexpr double kSeluScale = 1.0507009873554804934;
inline constexpr double kSeluAlpha = 1.6732632423543772848;

OPSWEEP_LANES Wide elu(Wide x, double alpha) { return select(x > 0, x, alpha * expm1(x)); }
OPSWEEP_LANES Wide celu(Wide x, double alpha) {
  return select(x > 0, x, alpha * expm1(x * (1 / alpha)));
}
OPSWEEP_LANES Wide selu(Wide x) { return kSeluScale * elu(x, kSeluAlpha); }

struct EluBranch : ScaledExponential {
  explicit EluBranch(double alpha) : ScaledExponential(alpha, 1) {}
};
struct CeluBranch : ScaledExponential {
  explicit CeluBranch(double alpha) : ScaledExponential(1, alpha) {}
};
struct SeluBranch : ScaledExponential {
  SeluBranch() : ScaledExponential(kSeluScale * kSeluAlpha, 1) {}
};

template <class Branch>
OPSWEEP_LANES Single unit_gradient(Single grad, Single x, const Branch& left) {
  return select(x > 0, grad, left(grad, x));
}
OPSWEEP_LANES Single selu_gradient(Single grad, Single x, const SeluBranch& left) {
  return select(x > 0, grad * kSeluScale, left(grad, x));
}

OPSWEEP_LANES Wide log_sigmoid(Wide x) { return select(x < 0, x, 0) - log1p(exp_bounded(-abs(x))); }
OPSWEEP_LANES Wide log_sigmoid_slope(Wide x) { return sigmoid(-x); }
OPSWEEP_LANES Wide softplus(Wide x, double beta, double limit) {
  return select(beta * x > limit, x, log_sigmoid(-beta * x) * (-1 / beta));
}
OPSWEEP_LANES Wide softplus_slope(Wide x, double beta, double limit) {
  return select(beta * x > limit, 1, sigmoid(beta * x));
}

OPSWEEP_LANES Single softsign(Single x) {
  return select(is_infinite(x), copysign(1, x), x / (1 + abs(x)));
}
OPSWEEP_LANES Wide softsign_slope(Wide x) { return 1 / ((1 + abs(x)) * (1 + abs(x))); }

OPSWEEP_LANES Single hardsigmoid(Single x) { return clamp((x + 3) * (1.0 / 6), 0, 1); }
OPSWEEP_LANES Single hardsigmoid_gradient(Single grad, Single x) {
  return hardtanh_gradient(grad * (1.0 / 6), x, -3, 3);
}
OPSWEEP_LANES Single hardswish(Single x) { return select(x <= -3, 0, x * hardsigmoid(x)); }
OPSWEEP_LANES Single hardswish_gradient(Single grad, Single x) {
  // x + 1.5 is exact near the slope's root, so the slope's sign is always right.
  return select(x <= -3, 0, select(x >= 3, grad, grad * ((x + 1.5) * (1.0 / 3))));
}

/// Returns `value`, or 0 at x = -Inf. Only there do the tails of x * gate(x) and of its derivative
/// reach zero.
OPSWEEP_LANES Wide gated(Wide x, Wide value) { return select(x == -HUGE_VAL, 0, value); }

/// The slope of x * sigmoid(u), given x * du/dx. It needs only e^-|u|, which cannot overflow.
OPSWEEP_LANES Wide sigmoid_gate_slope(Wide u, Wide x_times_du) {
  const Wide e = exp_bounded(-abs(u));
  const Wide inverse = 1 / (1 + e);
  return inverse * multiply_add(x_times_du * e, inverse, select(u < 0, e, 1));
}

/// Clamps a gate's argument. The gate's tail underflows f32 long before |x| = 500.
OPSWEEP_LANES Wide near_gate(Wide x) { return clamp(x, -500, 500); }

OPSWEEP_LANES Wide silu(Wide x) { return gated(x, x * sigmoid(x)); }
OPSWEEP_LANES Wide silu_slope(Wide x) {
  return gated(x, sigmoid_gate_slope(near_gate(x), near_gate(x)));
}

/// In the tanh approximation of gelu, the gate is the sigmoid of the sum of these two terms.
OPSWEEP_LANES Two<Wide> tanh_gelu_terms(Wide x) {
  const Wide linear = x * (4 * kDensityAtZero);
  return {linear, linear * x * x * 0.044715};
}

OPSWEEP_LANES Wide gelu(Wide x, double uses_tanh) {
  if (uses_tanh == 0) return gated(x, x * normal_cdf(x));
  const auto [linear, cubic] = tanh_gelu_terms(x);
  return gated(x, x * sigmoid(linear + cubic));
}

OPSWEEP_LANES Wide gelu_slope(Wide x, double uses_tanh) {
  if (uses_tanh == 0) {
    const auto [a, density, mills_ratio] = normal_tail(x);
    const Wide left = density * (mills_ratio - a);
    return gated(x, select(x < 0, left, 1 - left));
  }
  const auto [linear, cubic] = tanh_gelu_terms(near_gate(x));
  return gated(x, sigmoid_gate_slope(linear + cubic, multiply_add(cubic, 3, linear)));
}

OPSWEEP_LANES Wide bias_gelu(Wide a, Wide b, double uses_tanh) { return gelu(a + b, uses_tanh); }
OPSWEEP_LANES Two<Wide> bias_gelu_slopes(Wide a, Wide b, double uses_tanh) {
  const Wide slope = gelu_slope(a + b, uses_tanh);
  return {slope, slope};
}

inline constexpr std::array kActivations{
    with_gradient<leaky_relu, leaky_relu_gradient>("leaky_relu"),
    with_gradient<elu, unit_gradient<EluBranch>>("elu"),
    with_gradient<celu, unit_gradient<CeluBranch>>("celu"),
    with_gradient<selu, selu_gradient>("selu"),
    with_slope<sigmoid, sigmoid_slope>("sigmoid"),
    with_slope<log_sigmoid, log_sigmoid_slope>("log_sigmoid"),
    with_slope<softplus, softplus_slope>("softplus"),
    with_slope<softsign, softsign_slope>("softsign"),
    with_gradient<hardsigmoid, hardsigmoid_gradient>("hardsigmoid"),
    with_gradient<hardswish, hardswish_gradient>("hardswish"),
    with_slope<silu, silu_slope>("silu"),
    with_slope<gelu, gelu_slope>("gelu"),
    with_slope<bias_gelu, bias_gelu_slopes>("bias_gelu"),
};
