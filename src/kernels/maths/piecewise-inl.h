// Functions that round, select, or are piecewise linear. See all-inl.h for how it is included.

OPSWEEP_LANES Single zero() { return 0; }
OPSWEEP_LANES Single same(Single x) { return x; }
OPSWEEP_LANES Single ceil(Single x) { return -floor(-x); }
OPSWEEP_LANES Single frac(Single x) { return x - trunc(x); }
OPSWEEP_LANES Single fill(double value) { return value; }

OPSWEEP_LANES Single abs_gradient(Single grad, Single x) {
  return select(x > 0, grad, select(x < 0, -grad, 0));
}
OPSWEEP_LANES Single sign(Single x) { return abs_gradient(1, x); }

OPSWEEP_LANES Single threshold(Single x, double limit, double value) {
  return select(x <= limit, value, x);
}
OPSWEEP_LANES Single threshold_gradient(Single grad, Single x, double limit) {
  return select(x <= limit, 0, grad);
}
OPSWEEP_LANES Single relu(Single x) { return threshold(x, 0, 0); }
OPSWEEP_LANES Single relu_gradient(Single grad, Single x) { return threshold_gradient(grad, x, 0); }

OPSWEEP_LANES Single hardtanh(Single x, double low, double high) { return clamp(x, low, high); }
OPSWEEP_LANES Single hardtanh_gradient(Single grad, Single x, double low, double high) {
  return select((x > low) & (x < high), grad, 0);
}
OPSWEEP_LANES Single relu6(Single x) { return hardtanh(x, 0, 6); }
OPSWEEP_LANES Single relu6_gradient(Single grad, Single x) {
  return hardtanh_gradient(grad, x, 0, 6);
}

OPSWEEP_LANES Single hardshrink(Single x, double lambd) { return select(abs(x) <= lambd, 0, x); }
OPSWEEP_LANES Single softshrink(Single x, double lambd) {
  return select(abs(x) <= lambd, 0, x - copysign(lambd, x));
}
OPSWEEP_LANES Single shrink_gradient(Single grad, Single x, double lambd) {
  return threshold_gradient(grad, abs(x), lambd);
}

OPSWEEP_LANES Single maximum(Single a, Single b) { return select((a > b) | is_nan(a), a, b); }
OPSWEEP_LANES Single minimum(Single a, Single b) { return select((a < b) | is_nan(a), a, b); }
OPSWEEP_LANES Two<Single> maximum_gradient(Single grad, Single a, Single b) {
  const Single share = select(a == b, grad * 0.5, grad);
  return {select(a < b, 0, share), select(a > b, 0, share)};
}
OPSWEEP_LANES Two<Single> minimum_gradient(Single grad, Single a, Single b) {
  return maximum_gradient(grad, b, a);
}

OPSWEEP_LANES Single clip(Single x, Single low, Single high) {
  return minimum(maximum(x, low), high);
}
OPSWEEP_LANES Single clip_gradient(Single grad, Single x, Single low, Single high) {
  return select((x >= low) & (x <= high), grad, 0);
}

OPSWEEP_LANES Single where(Single cond, Single a, Single b) { return select(cond == 0, b, a); }
OPSWEEP_LANES Two<Single> where_gradient(Single grad, Single cond) {
  return {where(cond, grad, 0), where(cond, 0, grad)};
}

OPSWEEP_LANES Two<Single> assign_gradient(Single grad) { return {grad, 0}; }

inline constexpr std::array kPiecewise{
    with_gradient<floor<float>, zero>("floor"),
    with_gradient<ceil, zero>("ceil"),
    with_gradient<trunc<Single>, zero>("trunc"),
    with_gradient<round_to_even<float>, zero>("round"),
    with_gradient<frac, same>("frac"),
    with_gradient<sign, zero>("sign"),
    with_gradient<fill, zero>("fill"),
    with_gradient<zero, zero>("fill_zero"),
    with_gradient<abs<float>, abs_gradient>("abs"),
    with_gradient<relu, relu_gradient>("relu"),
    with_gradient<relu6, relu6_gradient>("relu6"),
    with_gradient<hardtanh, hardtanh_gradient>("hardtanh"),
    with_gradient<clip, clip_gradient>("clamp"),
    with_gradient<clip, clip_gradient>("clip"),
    with_gradient<threshold, threshold_gradient>("threshold"),
    with_gradient<hardshrink, shrink_gradient>("hardshrink"),
    with_gradient<softshrink, shrink_gradient>("softshrink"),
    with_gradient<maximum, maximum_gradient>("max"),
    with_gradient<minimum, minimum_gradient>("min"),
    with_gradient<where, where_gradient>("where"),
    with_gradient<same, assign_gradient>("assign"),
};
