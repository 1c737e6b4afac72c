// The gradient of the exponential linear units, in f32 lanes. See all-inl.h for how it is included.

/// y * 2^k in f32 lanes, for |k| <= 126. A multiply with a subnormal result is many times slower on
/// CPUs, so such a result is computed with the smallest normal added, which rounds it correctly,
/// and then subtracted.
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
    // unit * log(2) is split into three pieces. k has 10 bits and the first two pieces 14 each, so
    // their products are exact without FMA.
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
    const V mantissa = (1 + expm1_reduced(r * inverse_)) * mantissa_;
    // 2^exponent is applied as three factors. The first is as large or small as the slope can take
    // and stay normal, and the other two apply the rest.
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
