// Building blocks for the other fast paths. See forms-inl.h.

using Mask = Single::Mask;

OPSWEEP_LANES Single only_if(Mask is_covered, Single result) {
  return select(is_covered, result, NAN);
}

/// Returns NaN, to fall back, if `result` has underflowed. A result whose `factor` is zero is kept.
OPSWEEP_LANES Single unless_lost(Single result, Single factor) {
  return only_if((abs(result) >= 0x1p-126) | (factor == 0), result);
}

/// A double-float value, high + low, with about twice the digits of f32. It is used for exponents
/// t, whose rounding error e^t would magnify.
struct Sum {
  Single high;
  Single low;

  OPSWEEP_LANES Sum operator-() const { return {-high, -low}; }
};

OPSWEEP_LANES Sum exact_sum(Single a, Single b) {
  const Single sum = a + b;
  const Single from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

OPSWEEP_LANES Sum exact_product(Single a, Single b) {
  const Single product = a * b;
  return {product, multiply_subtract(a, b, product)};
}

/// The error of rounding a constant to f32.
constexpr double low_part(double value) { return value - static_cast<float>(value); }

/// x * constant, with the constant split in two so that its rounding does not bias the result.
OPSWEEP_LANES Single times_constant(Single x, double constant) {
  return multiply_add(x, constant, x * low_part(constant));
}

OPSWEEP_LANES Sum long_product(Single x, double constant) {
  const auto [high, low] = exact_product(x, constant);
  return {high, multiply_add(x, low_part(constant), low)};
}

/// For |t| up to this, both e^t and e^-t are normal f32 values.
inline constexpr double kReach = 86;
/// Adding this to k rounds it to an integer, and leaves the exponent field of 2^k in the low bits.
inline constexpr double kExponentAnchor = kIntegerAnchor<float> + 127;

/// An exponent as k * log(2) + rest. `biased` is k + kExponentAnchor.
struct Reduced {
  Single biased;
  Single rest;
};

OPSWEEP_LANES Reduced reduce_exponent(Sum t) {
  const Single biased = multiply_add(t.high, std::numbers::log2e, kExponentAnchor);
  const Single k = biased - kExponentAnchor;
  return {biased, multiply_add(k, -ln2, t.high) + multiply_add(k, -low_part(ln2), t.low)};
}

OPSWEEP_LANES Reduced reduce_exponent(Single t) {
  const Single biased = multiply_add(t, std::numbers::log2e, kExponentAnchor);
  const Single k = biased - kExponentAnchor;
  return {biased, multiply_add(k, -low_part(ln2), multiply_add(k, -ln2, t))};
}

/// e^t as power * (1 + excess). Each member function adds only one more rounding.
struct Exponential {
  Single power;
  Single excess;

  OPSWEEP_LANES explicit Exponential(Reduced t)
      : power(shifted_left<23>(t.biased)),
        excess(multiply_add(
            t.rest * t.rest,
            polynomial(t.rest, 0.49999997, 0.16666542, 0.0416675247, 0.00836667418, 0.00138624059),
            t.rest)) {}
  OPSWEEP_LANES explicit Exponential(Single t) : Exponential(reduce_exponent(t)) {}
  OPSWEEP_LANES explicit Exponential(Sum t) : Exponential(reduce_exponent(t)) {}

  [[nodiscard]] OPSWEEP_LANES Single value() const { return multiply_add(power, excess, power); }
  [[nodiscard]] OPSWEEP_LANES Single plus(Single term) const {
    return multiply_add(power, excess, power + term);
  }
  [[nodiscard]] OPSWEEP_LANES Single times(Single factor) const {
    return multiply_add(power * factor, excess, power * factor);
  }
};

/// Reduces t for use with `times(factor)`. It folds the error of rounding `factor` to f32 into the
/// exponent, since that error would bias every result.
OPSWEEP_LANES Reduced reduce_for(double factor, Sum t) {
  return reduce_exponent(Sum{t.high, t.low + (factor == 0 ? 0 : low_part(factor) / factor)});
}

/// A tiny e^t is scaled up by this (`lifted`) until its last product, so that it stays normal.
inline constexpr double kLift = 0x1p80;
/// For t at or below this, e^t rounds to zero in f32, even times a small factor and any grad that
/// `lowered` accepts.
inline constexpr double kFaded = -135;

OPSWEEP_LANES Exponential lifted(Reduced t) { return Exponential(Reduced{t.biased + 80, t.rest}); }

OPSWEEP_LANES Single lowered(Single grad, Single lifted_slope) {
  return only_if(abs(grad) < 0x1p36, grad * lifted_slope * (1 / kLift));
}

/// 2^x
OPSWEEP_LANES Exponential binary_exponential(Single x) {
  const Single biased = x + kExponentAnchor;
  return Exponential(Reduced{biased, (x - (biased - kExponentAnchor)) * ln2});
}

/// log(x) + small, for a positive normal x = 2^k * (1 + f) with 1 + f within sqrt(2) of 1.
OPSWEEP_LANES Single log_plus(Single x, std::optional<Single> small) {
  constexpr std::int32_t kBitsOfRootHalf = 0x3F3504F3;
  const auto [k, mantissa] = exponent_and_mantissa(x, kBitsOfRootHalf);
  const Single f = mantissa - 1;
  const Single tail =
      polynomial(f, -0.499999881, 0.333333373, -0.250016034, 0.200012431, -0.166080862, 0.141951591,
                 -0.132642165, 0.128295928, -0.0748055875);
  const Single near = small ? f + multiply_add(f * f, tail, *small) : multiply_add(f * f, tail, f);
  return multiply_add(k, ln2, near);
}

OPSWEEP_LANES Single log(Single x) {
  return only_if((x >= 0x1p-126) & (x < HUGE_VAL), log_plus(x, std::nullopt));
}

/// An infinite x makes the correction term NaN, and so falls back.
OPSWEEP_LANES Single log1p(Single x) {
  const Single sum = 1 + x;
  return only_if(sum > 0, log_plus(sum, (x - (sum - 1)) / sum));
}

/// For x from 0 to 1.
OPSWEEP_LANES Single log1p_of_fraction(Single x) {
  return multiply_add(
      x * x,
      polynomial(x, -0.499999225, 0.333302051, -0.249553755, 0.196788713, -0.153079122, 0.10600581,
                 -0.0568797179, 0.0197892711, -0.00322684762),
      x);
}
