// f16 and bf16 to and from f32. Compiled once for each instruction set.
//
// Highway 1.0.3 truncates when it demotes to bf16, and its f16 conversions are right only where the
// processor has them, so the rounding is written out here.
#if defined(OPSWEEP_HALF_FLOAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSWEEP_HALF_FLOAT_INL_H
#undef OPSWEEP_HALF_FLOAT_INL_H
#else
#define OPSWEEP_HALF_FLOAT_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace opsweep::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

struct HalfLanes {
  static constexpr hn::ScalableTag<float> kFloat{};
  static constexpr hn::RebindToSigned<hn::ScalableTag<float>> kInt{};
  static constexpr hn::RebindToUnsigned<hn::ScalableTag<float>> kWord{};
  static constexpr hn::Rebind<std::uint16_t, hn::ScalableTag<float>> kHalf{};
  static constexpr std::int64_t kCount = hn::MaxLanes(kFloat);
  using Floats = hn::Vec<hn::ScalableTag<float>>;
  using Halves = hn::Vec<hn::Rebind<std::uint16_t, hn::ScalableTag<float>>>;
};

struct BrainFloat16 : HalfLanes {
  static HWY_INLINE Floats widen(Halves halves) {
    return hn::BitCast(kFloat, hn::ShiftLeft<16>(hn::PromoteTo(kWord, halves)));
  }

  static HWY_INLINE Halves narrow(Floats values) {
    const auto bits = hn::BitCast(kWord, values);
    const auto odd = hn::ShiftRight<16>(bits) & hn::Set(kWord, 1);
    const auto rounded = bits + hn::Set(kWord, 0x7FFF) + odd;
    const auto quiet = bits | hn::Set(kWord, 0x400000);
    const auto chosen = hn::IfThenElse(hn::RebindMask(kWord, values == values), rounded, quiet);
    return hn::DemoteTo(kHalf, hn::BitCast(kInt, hn::ShiftRight<16>(chosen)));
  }
};

struct Float16 : HalfLanes {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  static constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kNative{};

  static HWY_INLINE Floats widen(Halves halves) {
    return hn::PromoteTo(kFloat, hn::BitCast(kNative, halves));
  }
  static HWY_INLINE Halves narrow(Floats values) {
    return hn::BitCast(kHalf, hn::DemoteTo(kNative, values));
  }
#else
  static constexpr std::int32_t kRebias = (127 - 15) << 23;
  static constexpr std::int32_t kInfinity = 0x7C00;

  static HWY_INLINE Floats widen(Halves halves) {
    const auto bits = hn::PromoteTo(kInt, halves);
    const auto magnitude = bits & hn::Set(kInt, 0x7FFF);
    const auto shifted = hn::ShiftLeft<13>(magnitude);
    const auto subnormal = hn::ConvertTo(kFloat, magnitude) * hn::Set(kFloat, 0x1p-24F);
    auto wide = hn::IfThenElse(magnitude < hn::Set(kInt, 0x400), hn::BitCast(kInt, subnormal),
                               shifted + hn::Set(kInt, kRebias));
    wide = hn::IfThenElse(magnitude == hn::Set(kInt, kInfinity), hn::Set(kInt, 0x7F800000), wide);
    wide = hn::IfThenElse(magnitude > hn::Set(kInt, kInfinity), shifted | hn::Set(kInt, 0x7FC00000),
                          wide);
    return hn::BitCast(kFloat, wide | hn::ShiftLeft<16>(bits ^ magnitude));
  }

  static HWY_INLINE Halves narrow(Floats values) {
    const auto bits = hn::BitCast(kInt, values);
    const auto magnitude = bits & hn::Set(kInt, 0x7FFFFFFF);
    const auto upper = hn::ShiftRight<13>(magnitude);
    const auto rounded = magnitude + hn::Set(kInt, 0xFFF - kRebias) + (upper & hn::Set(kInt, 1));
    const auto normal = hn::Min(hn::ShiftRight<13>(rounded), hn::Set(kInt, kInfinity));
    // Floats from 0.5 to 1 lie 2^-24 apart, as subnormal halves do, so the addition rounds for us.
    const auto anchor = hn::Set(kFloat, 0.5F);
    const auto subnormal =
        hn::BitCast(kInt, hn::BitCast(kFloat, magnitude) + anchor) - hn::BitCast(kInt, anchor);
    const auto nan = (upper & hn::Set(kInt, 0x3FF)) | hn::Set(kInt, 0x7E00);
    auto half = hn::IfThenElse(magnitude < hn::Set(kInt, 0x38800000), subnormal, normal);
    half = hn::IfThenElse(magnitude > hn::Set(kInt, 0x7F800000), nan, half);
    return hn::DemoteTo(kHalf, half | (hn::ShiftRight<16>(bits) & hn::Set(kInt, 0x8000)));
  }
#endif
};

template <class Format>
void decode_halves(const std::byte* buffer, std::int64_t offset, std::int64_t count,
                   float* values) {
  const auto* halves = reinterpret_cast<const std::uint16_t*>(buffer) + offset;
  std::int64_t i = 0;
  for (; i + Format::kCount <= count; i += Format::kCount) {
    hn::StoreU(Format::widen(hn::LoadU(Format::kHalf, halves + i)), Format::kFloat, values + i);
  }
  if (i == count) return;
  std::array<std::uint16_t, Format::kCount> from{};
  std::array<float, Format::kCount> to{};
  std::memcpy(from.data(), halves + i, (count - i) * sizeof(from[0]));
  hn::StoreU(Format::widen(hn::LoadU(Format::kHalf, from.data())), Format::kFloat, to.data());
  std::memcpy(values + i, to.data(), (count - i) * sizeof(to[0]));
}

template <class Format>
void encode_halves(const float* values, std::int64_t count, std::byte* buffer,
                   std::int64_t offset) {
  auto* halves = reinterpret_cast<std::uint16_t*>(buffer) + offset;
  std::int64_t i = 0;
  for (; i + Format::kCount <= count; i += Format::kCount) {
    hn::StoreU(Format::narrow(hn::LoadU(Format::kFloat, values + i)), Format::kHalf, halves + i);
  }
  if (i == count) return;
  std::array<float, Format::kCount> from{};
  std::array<std::uint16_t, Format::kCount> to{};
  std::memcpy(from.data(), values + i, (count - i) * sizeof(from[0]));
  hn::StoreU(Format::narrow(hn::LoadU(Format::kFloat, from.data())), Format::kHalf, to.data());
  std::memcpy(halves + i, to.data(), (count - i) * sizeof(to[0]));
}

}  // namespace opsweep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
