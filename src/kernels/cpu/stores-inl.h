// Included once for each instruction set, inside its namespace.

template <class Tag>
HWY_INLINE void put(hn::Vec<Tag> vector, Tag tag, hn::TFromD<Tag>* to,
                    [[maybe_unused]] Stores stores) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  if constexpr (sizeof(vector) > kMallocAlignment) {
    if (stores == Stores::streamed_pieces) {
      constexpr hn::Half<Tag> kHalf;
      put(hn::LowerHalf(kHalf, vector), kHalf, to, stores);
      put(hn::UpperHalf(kHalf, vector), kHalf, to + hn::MaxLanes(kHalf), stores);
      return;
    }
  }
  if (stores != Stores::cached) return hn::Stream(vector, tag, to);
#endif
  hn::StoreU(vector, tag, to);
}
