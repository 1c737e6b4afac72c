// Exponentials for the kernels' maths. Like every file in this folder it has no include guard and
// no includes: a platform includes it in a namespace that defines the vocabulary of lanes-inl.h.

/// e^r for |r| <= 0.35, with a relative error of 3e-10 before rounding. The coefficients are the
/// Chebyshev fit of degree 5 to (e^r - 1 - r) / r^2.
template <class V>
OPSWEEP_LANES V exp_reduced(V r) {
  const V tail = polynomial(r, 0.5000000014286223, 0.16666666682534356, 0.04166645680967788,
                            0.008333310024225292, 0.0013934541928270264, 0.0001989198131397769);
  return 1 + multiply_add(tail * r, r, r);
}

/// e^x in double lanes, as accurate as f32 needs. Arguments are held within 600 of zero, so that
/// the result is finite and not zero.
template <class V>
OPSWEEP_LANES V exp_bounded(V x) {
  x = clamp(x, -600, 600);
  const V k = round(x * std::numbers::log2e);
  return exp_reduced(multiply_add(k, -std::numbers::ln2, x)) * power_of_two(k);
}

/// y * 2^k in f32 lanes, for |k| <= 126. A product that is subnormal takes processors many times
/// longer, so such a result is rounded by adding the smallest normal, which is then taken off.
template <class V>
OPSWEEP_LANES V times_power_of_two(V y, V k) {
  const V power = power_of_two(k);
  const V least = power_of_two(clamp(-126 - k, -126, 0));
  const V offset = select(abs(y) < least, select(y < 0, 0 - least, least), 0);
  return (y + offset) * power - offset * power;
}

/// grad * factor * e^(x / divisor) in f32 lanes. No step overflows or underflows unless the result
/// does, and x / divisor is never rounded, since e^t would magnify that error t times.
class ScaledExponential {
 public:
  ScaledExponential(double factor, double divisor) {
    int exponent = 0;
    mantissa_ = std::frexp(factor, &exponent);
    factor_exponent_ = exponent;
    // Dividing x by a power of two first keeps the constants below in the middle of the range.
    const double unit = 2 * std::frexp(divisor, &exponent);
    prescale_ = std::ldexp(1.0, 1 - exponent);
    inverse_ = 1 / unit;
    // k has 10 bits and the first two pieces 14 each, so their products are exact without FMA.
    double rest = unit * std::numbers::ln2;
    for (double& piece : period_) {
      const double mantissa = std::frexp(rest, &exponent);
      piece = &piece == &period_.back() ? rest
                                        : std::ldexp(std::round(mantissa * 0x1p14), exponent - 14);
      rest -= piece;
    }
    limit_ = kLargestArgument * std::abs(unit);
  }

  template <class V>
  OPSWEEP_LANES V operator()(V grad, V x) const {
    const V t = clamp(x * prescale_, -limit_, limit_);
    const V k = round(t * (inverse_ * std::numbers::log2e));
    V r = t;
    for (const double piece : period_) r = multiply_add(k, -piece, r);
    const V mantissa = exp_reduced(r * inverse_) * mantissa_;
    // The slope takes as much of the exponent as keeps it normal; two more factors take the rest.
    const V exponent = k + factor_exponent_;
    const V near = clamp(exponent, -124, 126);
    const V rest = clamp(exponent - near, -250, 250);
    const V last = clamp(rest, -126, 126);
    const V result = times_power_of_two(
        grad * (mantissa * power_of_two(near)) * power_of_two(rest - last), last);
    // Only an infinite argument takes the slope all the way to zero or to infinity.
    const V limit = inverse_ > 0 ? grad * 0 : grad * HUGE_VAL;
    return select(x == -HUGE_VAL, limit, result);
  }

 private:
  // e^-300 is below 2^-432: times the largest gradient and factor, it still rounds to zero.
  static constexpr double kLargestArgument = 300;

  double mantissa_;
  double factor_exponent_;
  double prescale_;
  double inverse_;
  double limit_;
  std::array<double, 3> period_{};
};
