// The SIMD primitives that fast paths need beyond kernels/cpu/lanes-inl.h, on Highway vectors.

inline constexpr hn::RebindToSigned<Single::Tag> kIntegers{};

// A maximum and a minimum that return NaN if x is NaN.
#if HWY_ARCH_X86
HWY_INLINE Single at_least(Single low, Single x) { return hn::Max(low.raw, x.raw); }
HWY_INLINE Single at_most(Single high, Single x) { return hn::Min(high.raw, x.raw); }
#else
HWY_INLINE Single at_least(Single low, Single x) { return select(x < low, low, x); }
HWY_INLINE Single at_most(Single high, Single x) { return select(x > high, high, x); }
#endif

/// a * b - c, and c - a * b.
HWY_INLINE Single multiply_subtract(Single a, Single b, Single c) {
  return hn::MulSub(a.raw, b.raw, c.raw);
}
HWY_INLINE Single subtract_product(Single c, Single a, Single b) {
  return hn::NegMulAdd(a.raw, b.raw, c.raw);
}

template <int kBits>
HWY_INLINE Single shifted_left(Single x) {
  return hn::BitCast(Single::kTag, hn::ShiftLeft<kBits>(hn::BitCast(kIntegers, x.raw)));
}

HWY_INLINE Single exclusive_or(Single a, Single b) { return hn::Xor(a.raw, b.raw); }

/// -x where `sign` has its sign bit set.
HWY_INLINE Single times_sign(Single x, Single sign) {
  return hn::Xor(x.raw, hn::And(sign.raw, hn::SignBit(Single::kTag)));
}

/// Splits a positive normal x into k and m with x = 2^k * m. m lies in [c, 2c), where c is the f32
/// whose bits are `least_bits`.
HWY_INLINE std::array<Single, 2> exponent_and_mantissa(Single x, std::int32_t least_bits) {
  const auto bits = hn::BitCast(kIntegers, x.raw);
  const auto k = hn::ShiftRight<23>(bits - hn::Set(kIntegers, least_bits));
  return {hn::ConvertTo(Single::kTag, k), hn::BitCast(Single::kTag, bits - hn::ShiftLeft<23>(k))};
}
