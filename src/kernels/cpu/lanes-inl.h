// The SIMD primitives in which the kernels' maths is written, on Highway vectors. Included once for
// each instruction set, inside that set's namespace.

#undef OPSWEEP_LANES
#define OPSWEEP_LANES HWY_INLINE
// For long functions that several kernels use.
#undef OPSWEEP_SHARED_LANES
#define OPSWEEP_SHARED_LANES [[maybe_unused]] HWY_NOINLINE

/// A vector of floats or doubles. A scalar converts implicitly, by broadcast to every lane.
template <class Real>
struct Lanes {
  using Tag = hn::ScalableTag<Real>;
  static constexpr Tag kTag{};
  static constexpr std::int64_t kCount = hn::MaxLanes(kTag);
  hn::Vec<Tag> raw;

  HWY_INLINE Lanes(hn::Vec<Tag> vector) : raw(vector) {}
  HWY_INLINE Lanes(double value) : raw(hn::Set(kTag, static_cast<Real>(value))) {}

  static HWY_INLINE Lanes load(const float* values) {
    const auto floats = hn::LoadU(hn::Rebind<float, Tag>(), values);
    if constexpr (std::is_same_v<Real, float>) {
      return floats;
    } else {
      return hn::PromoteTo(kTag, floats);
    }
  }

  HWY_INLINE void store(float* values) const {
    const hn::Rebind<float, Tag> narrow;
    if constexpr (std::is_same_v<Real, float>) {
      hn::StoreU(raw, narrow, values);
    } else if constexpr (kCount == 1) {
      // Highway's one-lane demotion saturates where it should overflow.
      *values = static_cast<float>(hn::GetLane(raw));
    } else {
      hn::StoreU(hn::DemoteTo(narrow, raw), narrow, values);
    }
  }

  struct Mask {
    hn::Mask<Tag> raw;

    HWY_INLINE Mask operator&(Mask other) const { return {hn::And(raw, other.raw)}; }
    HWY_INLINE Mask operator|(Mask other) const { return {hn::Or(raw, other.raw)}; }
    HWY_INLINE Mask operator!() const { return {hn::Not(raw)}; }
    /// Only for skipping work that no lane needs. No lane's result may depend on the answer.
    [[nodiscard]] HWY_INLINE bool any() const { return !hn::AllFalse(kTag, raw); }
  };

  HWY_INLINE Lanes operator-() const { return hn::Neg(raw); }
  HWY_INLINE Lanes operator+(Lanes other) const { return raw + other.raw; }
  HWY_INLINE Lanes operator-(Lanes other) const { return raw - other.raw; }
  HWY_INLINE Lanes operator*(Lanes other) const { return raw * other.raw; }
  HWY_INLINE Lanes operator/(Lanes other) const { return raw / other.raw; }
  HWY_INLINE Mask operator<(Lanes other) const { return {raw < other.raw}; }
  HWY_INLINE Mask operator>(Lanes other) const { return {raw > other.raw}; }
  HWY_INLINE Mask operator<=(Lanes other) const { return {raw <= other.raw}; }
  HWY_INLINE Mask operator>=(Lanes other) const { return {raw >= other.raw}; }
  HWY_INLINE Mask operator==(Lanes other) const { return {raw == other.raw}; }
};

#include "kernels/maths/lanes_common-inl.h"

HWY_INLINE Lanes<float> select(Lanes<float>::Mask mask, Lanes<float> yes, Lanes<float> no) {
  return hn::IfThenElse(mask.raw, yes.raw, no.raw);
}

HWY_INLINE Lanes<double> select(Lanes<double>::Mask mask, Lanes<double> yes, Lanes<double> no) {
  return hn::IfThenElse(mask.raw, yes.raw, no.raw);
}

/// a * b + c. It is fused only on processors with FMA, so kernels/maths must not rely on fusion.
template <class Real>
HWY_INLINE Lanes<Real> multiply_add(Lanes<Real> a, LanesOrNumber<Real> b, LanesOrNumber<Real> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}

template <class Real>
HWY_INLINE Lanes<Real> abs(Lanes<Real> x) {
  return hn::Abs(x.raw);
}

template <class Real>
HWY_INLINE Lanes<Real> sqrt(Lanes<Real> x) {
  return hn::Sqrt(x.raw);
}

template <class Real>
HWY_INLINE Lanes<Real> copysign(LanesOrNumber<Real> size, Lanes<Real> sign) {
  return hn::CopySign(size.raw, sign.raw);
}

template <class Real>
HWY_INLINE typename Lanes<Real>::Mask is_nan(Lanes<Real> x) {
  return {hn::IsNaN(x.raw)};
}

template <class Real>
HWY_INLINE Lanes<Real> floor(Lanes<Real> x) {
  return hn::Floor(x.raw);
}

template <class Real>
HWY_INLINE Lanes<Real> round_to_even(Lanes<Real> x) {
  return hn::Round(x.raw);
}

/// NaN stays NaN.
template <class Real>
HWY_INLINE Lanes<Real> clamp(Lanes<Real> x, LanesOrNumber<Real> low, LanesOrNumber<Real> high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(high.raw, hn::Max(low.raw, x.raw));  // these return their second operand for NaN
#else
  return select(x < low, low, select(x > high, high, x));
#endif
}

/// 2^k, for an integer k in the exponent range of normal numbers.
template <class Real>
HWY_INLINE Lanes<Real> power_of_two(Lanes<Real> k) {
  using Limits = std::numeric_limits<Real>;
  const hn::RebindToUnsigned<typename Lanes<Real>::Tag> bits;
  const Lanes<Real> biased = k + (kIntegerAnchor<Real> + Limits::max_exponent - 1);
  return hn::BitCast(Lanes<Real>::kTag,
                     hn::ShiftLeft<Limits::digits - 1>(hn::BitCast(bits, biased.raw)));
}

/// The k for which 2^k <= x < 2^(k + 1), for a positive normal x.
HWY_INLINE Wide exponent_of(Wide x) {
  const hn::RebindToUnsigned<Wide::Tag> bits;
  const auto field = hn::BitCast(Wide::kTag, hn::ShiftRight<52>(hn::BitCast(bits, x.raw)));
  return Wide(hn::Or(field, Wide(0x1p52).raw)) - (0x1p52 + 1023);
}

/// x truncated to 26 significant bits.
HWY_INLINE Wide leading_bits(Wide x) {
  const hn::RebindToUnsigned<Wide::Tag> bits;
  return hn::And(x.raw, hn::BitCast(Wide::kTag, hn::Set(bits, ~std::uint64_t{0} << 27)));
}
