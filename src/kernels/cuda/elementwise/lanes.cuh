#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/cuda/launch.cuh"

// These functions are also compiled for the host, since host code takes their addresses.
#define OPSWEEP_LANES __host__ __device__ __forceinline__
#define OPSWEEP_SHARED_LANES OPSWEEP_LANES

/// The primitives of kernels/cpu/lanes-inl.h and kernels/cpu/fast/lanes-inl.h, with one lane. Those
/// files document them.
namespace opsweep::cuda::maths {

template <class Real>
struct Lanes {
  Real raw;

  OPSWEEP_LANES Lanes(double value) : raw(static_cast<Real>(value)) {}

  struct Mask {
    bool raw;

    OPSWEEP_LANES Mask operator&(Mask other) const { return {raw && other.raw}; }
    OPSWEEP_LANES Mask operator|(Mask other) const { return {raw || other.raw}; }
    OPSWEEP_LANES Mask operator!() const { return {!raw}; }
    [[nodiscard]] OPSWEEP_LANES bool any() const { return raw; }
  };

  /// Constructs from a Real directly, without the constructor's conversion to double and back.
  static OPSWEEP_LANES Lanes of(Real value) {
    Lanes lanes = 0;
    lanes.raw = value;
    return lanes;
  }

  OPSWEEP_LANES Lanes operator-() const { return of(-raw); }
  OPSWEEP_LANES Lanes operator+(Lanes other) const { return of(raw + other.raw); }
  OPSWEEP_LANES Lanes operator-(Lanes other) const { return of(raw - other.raw); }
  OPSWEEP_LANES Lanes operator*(Lanes other) const { return of(raw * other.raw); }
  OPSWEEP_LANES Lanes operator/(Lanes other) const { return of(raw / other.raw); }
  OPSWEEP_LANES Mask operator<(Lanes other) const { return {raw < other.raw}; }
  OPSWEEP_LANES Mask operator>(Lanes other) const { return {raw > other.raw}; }
  OPSWEEP_LANES Mask operator<=(Lanes other) const { return {raw <= other.raw}; }
  OPSWEEP_LANES Mask operator>=(Lanes other) const { return {raw >= other.raw}; }
  OPSWEEP_LANES Mask operator==(Lanes other) const { return {raw == other.raw}; }
};

template <class To, class From>
OPSWEEP_LANES To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

#include "kernels/maths/lanes_common-inl.h"

OPSWEEP_LANES Single select(Single::Mask mask, Single yes, Single no) {
  return Single::of(mask.raw ? yes.raw : no.raw);
}

OPSWEEP_LANES Wide select(Wide::Mask mask, Wide yes, Wide no) {
  return mask.raw ? yes.raw : no.raw;
}

template <class Real>
OPSWEEP_LANES Lanes<Real> multiply_add(Lanes<Real> a, LanesOrNumber<Real> b,
                                       LanesOrNumber<Real> c) {
  return Lanes<Real>::of(std::fma(a.raw, b.raw, c.raw));
}

template <class Real>
OPSWEEP_LANES Lanes<Real> abs(Lanes<Real> x) {
  return Lanes<Real>::of(std::fabs(x.raw));
}

template <class Real>
OPSWEEP_LANES Lanes<Real> sqrt(Lanes<Real> x) {
  return Lanes<Real>::of(std::sqrt(x.raw));
}

template <class Real>
OPSWEEP_LANES Lanes<Real> copysign(LanesOrNumber<Real> size, Lanes<Real> sign) {
  return Lanes<Real>::of(std::copysign(size.raw, sign.raw));
}

template <class Real>
OPSWEEP_LANES typename Lanes<Real>::Mask is_nan(Lanes<Real> x) {
  return {std::isnan(x.raw)};
}

template <class Real>
OPSWEEP_LANES Lanes<Real> floor(Lanes<Real> x) {
  return Lanes<Real>::of(std::floor(x.raw));
}

template <class Real>
OPSWEEP_LANES Lanes<Real> round_to_even(Lanes<Real> x) {
  return Lanes<Real>::of(std::rint(x.raw));
}

template <class Real>
OPSWEEP_LANES Lanes<Real> clamp(Lanes<Real> x, LanesOrNumber<Real> low, LanesOrNumber<Real> high) {
  return select(x < low, low, select(x > high, high, x));
}

template <class Real>
OPSWEEP_LANES Lanes<Real> power_of_two(Lanes<Real> k) {
  using Limits = std::numeric_limits<Real>;
  using Bits = std::conditional_t<std::is_same_v<Real, float>, std::uint32_t, std::uint64_t>;
  const Lanes<Real> biased = k + (kIntegerAnchor<Real> + Limits::max_exponent - 1);
  return Lanes<Real>::of(same_bits<Real>(same_bits<Bits>(biased.raw) << (Limits::digits - 1)));
}

OPSWEEP_LANES Wide exponent_of(Wide x) {
  return static_cast<int>(same_bits<std::uint64_t>(x.raw) >> 52) - 1023;
}

OPSWEEP_LANES Wide leading_bits(Wide x) {
  return same_bits<double>(same_bits<std::uint64_t>(x.raw) & ~std::uint64_t{0} << 27);
}

OPSWEEP_LANES Single at_least(Single low, Single x) { return select(x < low, low, x); }
OPSWEEP_LANES Single at_most(Single high, Single x) { return select(x > high, high, x); }

OPSWEEP_LANES Single multiply_subtract(Single a, Single b, Single c) {
  return multiply_add(a, b, -c);
}
OPSWEEP_LANES Single subtract_product(Single c, Single a, Single b) {
  return multiply_add(-a, b, c);
}

OPSWEEP_LANES std::uint32_t bits_of(Single x) { return same_bits<std::uint32_t>(x.raw); }
OPSWEEP_LANES Single from_bits(std::uint32_t bits) { return Single::of(same_bits<float>(bits)); }

template <int kBits>
OPSWEEP_LANES Single shifted_left(Single x) {
  return from_bits(bits_of(x) << kBits);
}

OPSWEEP_LANES Single exclusive_or(Single a, Single b) { return from_bits(bits_of(a) ^ bits_of(b)); }

OPSWEEP_LANES Single times_sign(Single x, Single sign) {
  return from_bits(bits_of(x) ^ (bits_of(sign) & 1U << 31));
}

OPSWEEP_LANES std::array<Single, 2> exponent_and_mantissa(Single x, std::int32_t least_bits) {
  const std::int32_t k = static_cast<std::int32_t>(bits_of(x) - least_bits) >> 23;
  return {Single::of(static_cast<float>(k)),
          from_bits(bits_of(x) - (static_cast<std::uint32_t>(k) << 23))};
}

}  // namespace opsweep::cuda::maths
