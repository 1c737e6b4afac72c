// The maths of the gradients of functions of three operands. See exponential-inl.h for how it is
// included. Double lanes hold every product of f32 values, so no intermediate overflows.

struct AddcmulGradient {
  static constexpr std::string_view kName = "addcmul_bw";
  using Real = double;
  double value;

  explicit AddcmulGradient(const Attributes& attributes) : value(number(attributes, "value")) {}

  template <class V>
  OPSWEEP_LANES std::array<V, 3> operator()(V grad, Unread<V> /*a*/, V b, V c) const {
    const V scaled = grad * value;
    return {grad, scaled * c, scaled * b};
  }
};

struct AddcdivGradient {
  static constexpr std::string_view kName = "addcdiv_bw";
  using Real = double;
  double value;

  explicit AddcdivGradient(const Attributes& attributes) : value(number(attributes, "value")) {}

  template <class V>
  OPSWEEP_LANES std::array<V, 3> operator()(V grad, Unread<V> /*a*/, V b, V c) const {
    const V inverse = 1 / c;
    const V db = grad * value * inverse;
    return {grad, db, db * (b * inverse * -1)};
  }
};

struct WhereGradient {
  static constexpr std::string_view kName = "where_bw";
  using Real = float;

  template <class V>
  OPSWEEP_LANES std::array<V, 2> operator()(V grad, V cond, Unread<V> /*a*/,
                                            Unread<V> /*b*/) const {
    return {select(cond == 0, 0, grad), select(cond == 0, grad, 0)};
  }
};

struct LerpGradient {
  static constexpr std::string_view kName = "lerp_bw";
  using Real = double;
  bool is_scalar;
  double scalar;

  explicit LerpGradient(const Attributes& attributes)
      : is_scalar(attributes.contains("weight")),
        scalar(is_scalar ? number(attributes, "weight") : 0) {}

  template <class V>
  OPSWEEP_LANES std::array<V, 3> operator()(V grad, V a, V b, V tensor_weight) const {
    const V weight = is_scalar ? V(scalar) : tensor_weight;
    return {grad * (1 - weight), grad * weight, grad * (b - a)};
  }
};

using TernaryGradients = KernelList<AddcmulGradient, AddcdivGradient, WhereGradient, LerpGradient>;
