#include "graph/error_sums.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/error_sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::graph::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#include "graph/lanes-inl.h"

// Raises each lane to `value / bound`. That is seldom needed, which saves most divisions.
template <class Vector>
HWY_INLINE void raise_to_share(Vector& largest, Vector value, Vector bound) {
  const auto exceeds = value > largest * bound * hn::Set(kDouble, 1 - 0x1p-50);
  if (!hn::AllFalse(kDouble, exceeds)) [[unlikely]]
    largest = hn::Max(largest, hn::IfThenElseZero(exceeds, value / bound));
}

ErrorSums measure_lanes(const Tolerance& tolerance, std::int64_t count, Uncertain truth,
                        const double* results, double* bounds, double* precisions) {
  const auto set = [](double value) { return hn::Set(kDouble, value); };
  const auto zero = set(0);
  const auto one = set(1);
  const auto infinity = set(kInfinity);
  const auto deviations = set(tolerance.deviations);
  const auto floor = set(tolerance.floor);
  // The bits of infinity are the exponent field.
  const auto ulp = [&, least = set(tolerance.min_normal), unit = set(tolerance.epsilon)](auto of) {
    return hn::Max(hn::And(of, infinity), least) * unit;
  };
  struct {
    hn::Vec<decltype(kDouble)> plain, x, y, xx, yy, xy, counted, rr, rs, ss, vague, vague_squares,
        worst, sharpest, clearest, widest;
  } all{};
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const auto is_inside = hn::FirstN(kDouble, std::min(count - i, kLanes));
    const auto load = [&](const double* from) { return load_some(from + i, count - i); };
    const auto variance = load(truth.variance);
    auto value = load(truth.value);
    auto got = load(results);
    const auto reach = deviations * hn::Sqrt(variance);
    const auto farthest = hn::Abs(value) + reach;
    // A power of two has the finer spacing of the values below it.
    auto bound = reach + ulp(farthest * set(1 - 0x1p-52)) * set(0.5) + floor;
    const auto spread = variance + ulp(value) * ulp(value) * set(1.0 / 12) + floor * floor;
    const auto is_finite = hn::And(is_inside, farthest + hn::Abs(got) < infinity);
    const auto precision = hn::IfThenElseZero(is_finite, one / spread);
    store_some(bound, bounds + i, count - i);
    store_some(precision, precisions + i, count - i);
    value = hn::IfThenElseZero(is_finite, value);
    got = hn::IfThenElseZero(is_finite, got);
    all.plain += hn::IfThenElseZero(is_finite, one);
    all.x += got;
    all.y += value;
    all.xx += got * got;
    all.yy += value * value;
    all.xy += got * value;

    const auto is_weighed = precision > zero;
    value = hn::IfThenElseZero(is_weighed, value);
    bound = hn::IfThenElseZero(is_weighed, bound);
    const auto error = hn::IfThenElseZero(is_weighed, got) - value;
    const auto is_counted = hn::And(is_weighed, hn::Or(hn::Abs(value) > zero, variance > zero));
    const auto is_vague = hn::And(is_counted, bound > set(4) * hn::Abs(value));
    all.counted += hn::IfThenElseZero(is_counted, one);
    all.rr += error * precision * error;
    all.rs += error * precision * value;
    all.ss += value * precision * value;
    all.vague += hn::IfThenElseZero(is_vague, one);
    all.vague_squares += hn::IfThenElseZero(is_vague, bound * bound);
    raise_to_share(all.worst, hn::Abs(error), bound);
    raise_to_share(all.sharpest, hn::Abs(value), bound);
    all.clearest = hn::Max(all.clearest, value * precision * value);
    all.widest = hn::Max(all.widest, bound);
  }
  const auto sum = [](auto lanes) { return hn::GetLane(hn::SumOfLanes(kDouble, lanes)); };
  const auto most = [](auto lanes) { return hn::GetLane(hn::MaxOfLanes(kDouble, lanes)); };
  const auto elements = static_cast<double>(count);
  return {.count = sum(all.counted),
          .rr = sum(all.rr),
          .rx = sum(all.rs),
          .xx = sum(all.ss),
          .worst = most(all.worst),
          .sharpest = most(all.sharpest),
          .clearest = std::sqrt(most(all.clearest)),
          .widest = most(all.widest),
          .vague = sum(all.vague),
          .vague_squares = sum(all.vague_squares),
          .non_finite = elements - sum(all.plain),
          .moments = {elements, sum(all.x), sum(all.y), sum(all.xx), sum(all.yy), sum(all.xy)}};
}

std::int64_t find_suspect_lanes(const double* got, const double* values, const double* bounds,
                                double share, std::int64_t first, std::int64_t count) {
  for (; first + kLanes <= count; first += kLanes) {
    const auto error =
        hn::Abs(hn::LoadU(kDouble, got + first) - hn::LoadU(kDouble, values + first));
    const auto most = hn::Set(kDouble, share) * hn::LoadU(kDouble, bounds + first);
    if (!hn::AllTrue(kDouble, hn::And(error <= most, most < hn::Set(kDouble, kInfinity)))) break;
  }
  for (; first < count; ++first) {
    if (!(std::abs(got[first] - values[first]) <= share * bounds[first] &&
          is_finite(bounds[first])))
      break;
  }
  return first;
}

}  // namespace opsweep::graph::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::graph {

HWY_EXPORT(measure_lanes);
HWY_EXPORT(find_suspect_lanes);

ErrorSums measure(const Tolerance& tolerance, std::int64_t count, Uncertain truth,
                  const double* got, double* bounds, double* precisions) {
  return HWY_DYNAMIC_DISPATCH(measure_lanes)(tolerance, count, truth, got, bounds, precisions);
}

std::int64_t find_suspect(const double* got, const double* values, const double* bounds,
                          double share, std::int64_t first, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(find_suspect_lanes)(got, values, bounds, share, first, count);
}

void ErrorSums::add(const ErrorSums& other) {
  count += other.count;
  rr += other.rr;
  rx += other.rx;
  xx += other.xx;
  worst = std::max(worst, other.worst);
  sharpest = std::max(sharpest, other.sharpest);
  clearest = std::max(clearest, other.clearest);
  widest = std::max(widest, other.widest);
  vague += other.vague;
  vague_squares += other.vague_squares;
  non_finite += other.non_finite;
  moments.add(other.moments);
}

}  // namespace opsweep::graph
#endif
