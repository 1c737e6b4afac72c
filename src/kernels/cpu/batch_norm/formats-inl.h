// How the tile kernels load and store each type, two vectors at a time. Included once for each
// instruction set, inside its namespace.

template <class RealType, class StoredType>
struct FormatBase {
  using Real = RealType;
  using Stored = StoredType;
  using Vector = hn::Vec<hn::ScalableTag<Real>>;
  using Pair = std::array<Vector, 2>;
  static constexpr hn::ScalableTag<Real> kTag{};
  static constexpr std::int64_t kLanes = hn::MaxLanes(kTag);
  static constexpr std::int64_t kStep = 2 * kLanes;
};

template <class Tag>
HWY_INLINE void put(hn::Vec<Tag> vector, Tag tag, hn::TFromD<Tag>* to, bool streams) {
  // Highway streams whole registers only.
  if constexpr (HWY_ARCH_X86 && hn::MaxLanes(Tag{}) * sizeof(*to) >= 16) {
    if (streams) return hn::Stream(vector, tag, to);
  }
  hn::StoreU(vector, tag, to);
}

struct SingleFormat : FormatBase<float, float> {
  static HWY_INLINE Vector load(const float* from) { return hn::LoadU(kTag, from); }

  static HWY_INLINE void store(const Pair& pair, float* to, bool streams) {
    put(pair[0], kTag, to, streams);
    put(pair[1], kTag, to + kLanes, streams);
  }
};

struct WideFormat : FormatBase<double, float> {
  static constexpr hn::Rebind<float, hn::ScalableTag<double>> kNarrow{};

  static HWY_INLINE Vector load(const float* from) {
    return hn::PromoteTo(kTag, hn::LoadU(kNarrow, from));
  }

  // Not DemoteTo, which on some targets turns an overflow into the largest finite value.
  static HWY_INLINE void store(const Pair& pair, float* to, bool /*streams*/) {
    std::array<double, kStep> values;
    hn::StoreU(pair[0], kTag, values.data());
    hn::StoreU(pair[1], kTag, values.data() + kLanes);
    for (std::int64_t i = 0; i < kStep; ++i) to[i] = static_cast<float>(values[i]);
  }
};

template <class Half>
struct HalfFormat : FormatBase<float, std::uint16_t> {
  static HWY_INLINE Vector load(const Stored* from) {
    return Half::widen(hn::LoadU(Half::kHalf, from));
  }

  static HWY_INLINE void store(const Pair& pair, Stored* to, [[maybe_unused]] bool streams) {
#if HWY_TARGET == HWY_SCALAR
    hn::StoreU(Half::narrow(pair[0]), Half::kHalf, to);
    hn::StoreU(Half::narrow(pair[1]), Half::kHalf, to + kLanes);
#else
    constexpr hn::ScalableTag<Stored> kWhole;
    if constexpr (std::is_same_v<Half, halves::BrainFloat16>) {
      // Finite terms and bf16 inputs make only NaNs whose low half is zero, which rounding keeps.
      const auto round = [&](Vector values) HWY_ATTR {
        const auto bits = hn::BitCast(Half::kWord, values);
        const auto is_odd = hn::TestBit(bits, hn::Set(Half::kWord, 0x10000));
        return hn::BitCast(kWhole, bits + hn::IfThenElse(is_odd, hn::Set(Half::kWord, 0x8000),
                                                         hn::Set(Half::kWord, 0x7FFF)));
      };
      put(hn::ConcatOdd(kWhole, round(pair[1]), round(pair[0])), kWhole, to, streams);
    } else {
      put(hn::Combine(kWhole, Half::narrow(pair[1]), Half::narrow(pair[0])), kWhole, to, streams);
    }
#endif
  }
};

/// The first `count` elements of a step. Memory past them is not touched.
template <class Format>
HWY_INLINE typename Format::Pair load_step(const std::byte* from, std::int64_t count) {
  const auto* stored = reinterpret_cast<const typename Format::Stored*>(from);
  if (count == Format::kStep) return {Format::load(stored), Format::load(stored + Format::kLanes)};
  std::array<typename Format::Stored, Format::kStep> padded{};
  std::memcpy(padded.data(), stored, count * sizeof(*stored));
  return {Format::load(padded.data()), Format::load(padded.data() + Format::kLanes)};
}

template <class Format>
HWY_INLINE void store_step(const typename Format::Pair& pair, std::byte* to, std::int64_t count,
                           bool streams) {
  auto* stored = reinterpret_cast<typename Format::Stored*>(to);
  if (count == Format::kStep) return Format::store(pair, stored, streams);
  std::array<typename Format::Stored, Format::kStep> padded;
  Format::store(pair, padded.data(), false);
  std::memcpy(stored, padded.data(), count * sizeof(*stored));
}
