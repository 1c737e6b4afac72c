// Vectors of doubles. Included once for each instruction set, inside its namespace.

constexpr hn::ScalableTag<double> kDouble{};
constexpr std::int64_t kLanes = hn::MaxLanes(kDouble);
constexpr double kInfinity = std::numeric_limits<double>::infinity();

HWY_INLINE bool is_finite(double x) { return std::abs(x) < kInfinity; }

// For a vector of which only `count` elements may exist. The others read as zero.
HWY_INLINE auto load_some(const double* from, std::int64_t count) {
  if (count >= kLanes) [[likely]]
    return hn::LoadU(kDouble, from);
  std::array<double, kLanes> lanes{};
  for (std::int64_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0;
  return hn::LoadU(kDouble, lanes.data());
}

HWY_INLINE void store_some(hn::Vec<decltype(kDouble)> vector, double* to, std::int64_t count) {
  if (count >= kLanes) [[likely]]
    return hn::StoreU(vector, kDouble, to);
  std::array<double, kLanes> lanes;
  hn::StoreU(vector, kDouble, lanes.data());
  for (std::int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}
