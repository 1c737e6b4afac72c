// The maths of the gradients of unary functions. See exponential-inl.h for how it is included.
//
// Each kernel names its lane type. Double lanes are for formulas whose terms would overflow f32 or
// lose accuracy in it.

struct EluGradient {
  static constexpr std::string_view kName = "elu_bw";
  using Real = float;
  ScaledExponential left;

  explicit EluGradient(const Attributes& attributes) : left(number(attributes, "alpha"), 1) {}

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    return {select(x > 0, grad, left(grad, x))};
  }
};

struct CeluGradient {
  static constexpr std::string_view kName = "celu_bw";
  using Real = float;
  ScaledExponential left;

  explicit CeluGradient(const Attributes& attributes) : left(1, number(attributes, "alpha")) {}

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    return {select(x > 0, grad, left(grad, x))};
  }
};

struct FloorGradient {
  static constexpr std::string_view kName = "floor_bw";
  using Real = float;

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(Unread<V> /*grad*/, Unread<V> /*x*/) const {
    return {V(0)};
  }
};

struct RoundGradient : FloorGradient {
  static constexpr std::string_view kName = "round_bw";
};

struct HardtanhGradient {
  static constexpr std::string_view kName = "hardtanh_bw";
  using Real = float;
  float low;
  float high;

  // Rounding the limits outward makes comparisons in f32 agree with exact ones.
  explicit HardtanhGradient(const Attributes& attributes)
      : low(rounded_down(number(attributes, "min_val"))),
        high(-rounded_down(-number(attributes, "max_val"))) {}

  static float rounded_down(double limit) {
    const auto nearest = static_cast<float>(limit);
    return nearest <= limit ? nearest : std::nextafter(nearest, -HUGE_VALF);
  }

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    return {select(x > low, select(x < high, grad, 0), 0)};
  }
};

struct HardswishGradient {
  static constexpr std::string_view kName = "hardswish_bw";
  using Real = float;

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    // x + 1.5 is exact near the slope's root, so the slope's sign is always right.
    return {select(x <= -3, 0, select(x >= 3, grad, grad * ((x + 1.5) * (1.0 / 3))))};
  }
};

struct AsinhGradient {
  static constexpr std::string_view kName = "asinh_bw";
  using Real = double;

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    return {grad / sqrt(multiply_add(x, x, 1))};
  }
};

/// The slope of x * sigmoid(u), given x * du/dx. It needs only e^-|u|, which cannot overflow.
template <class V>
OPSWEEP_LANES V sigmoid_gate_slope(V u, V x_times_du) {
  const V e = exp_bounded(0 - abs(u));
  const V inverse = 1 / (1 + e);
  return inverse * multiply_add(x_times_du * e, inverse, select(u < 0, e, 1));
}

/// A gate's slope is zero only at minus infinity, and its tail is lost in f32 long before 500.
inline constexpr double kGateLimit = 500;

struct SiluGradient {
  static constexpr std::string_view kName = "silu_bw";
  using Real = double;

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    const V near = clamp(x, -kGateLimit, kGateLimit);
    return {select(x == -HUGE_VAL, 0, grad * sigmoid_gate_slope(near, near))};
  }
};

struct GeluGradient {
  static constexpr std::string_view kName = "gelu_bw";
  using Real = double;
  static constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  bool uses_tanh;

  explicit GeluGradient(const Attributes& attributes)
      : uses_tanh(attributes.at("approximate") == AttributeValue("tanh")) {}

  // With m the Mills ratio, cdf(-a) = pdf(a) * m(a), and slope(a) = 1 - slope(-a). The coefficients
  // are the Chebyshev fit of degree 10 to m(a) / t in t = 1 / (1 + a / 4), for a up to 24; its
  // relative error is 9e-9.
  template <class V>
  static OPSWEEP_LANES V exact_slope(V x) {
    const V a = clamp(abs(x), 0, 24);
    const V t = 4 / (4 + a);
    const V mills = t * polynomial(t, 0.2499919276429401, 0.25023375146992405, 0.23146457279534724,
                                   0.22367592686367793, 0.06785575806703997, 0.3756906915433134,
                                   -0.46283782198855, 0.6829306259633485, -0.5239560024253362,
                                   0.18186739379066308, -0.023602684875035498);
    const V left = exp_bounded(a * a * -0.5) * kDensityAtZero * (mills - a);
    return select(x < 0, left, 1 - left);
  }

  template <class V>
  static OPSWEEP_LANES V tanh_slope(V x) {
    const V near = clamp(x, -kGateLimit, kGateLimit);
    const V linear = near * (4 * kDensityAtZero);
    const V cubic = linear * near * near * 0.044715;
    return sigmoid_gate_slope(linear + cubic, multiply_add(cubic, 3, linear));
  }

  template <class V>
  OPSWEEP_LANES std::array<V, 1> operator()(V grad, V x) const {
    return {select(x == -HUGE_VAL, 0, grad * (uses_tanh ? tanh_slope(x) : exact_slope(x)))};
  }
};

using UnaryGradients =
    KernelList<EluGradient, CeluGradient, FloorGradient, RoundGradient, HardtanhGradient,
               HardswishGradient, AsinhGradient, SiluGradient, GeluGradient>;
