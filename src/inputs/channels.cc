#include "inputs/channels.h"

#include <algorithm>
#include <cmath>

namespace opsweep {
namespace {

// One value of a channel: a standard normal draw, and its place among the channel's `count`.
struct Draw {
  double normal;
  std::int64_t channel;
  std::int64_t index;
  std::int64_t count;
};

// Unlike neighbours, so that one channel's statistics do not fit the next.
double ordinary(const Draw& draw) {
  const auto mean = static_cast<double>(draw.channel % 7 - 3) * 1.25;
  return mean + draw.normal * static_cast<double>(1 << draw.channel % 5) / 4;
}

// Ill-conditioned, each in another way. The largest ratio of mean to deviation is one at which the
// type still tells values apart.
double hard(const Draw& draw, const FloatFormat& format) {
  const double far = std::min(1e4, 1 / format.epsilon());
  switch (draw.channel % 10) {
    case 0: return far + draw.normal;
    case 1: return 0.3;
    case 2: return draw.normal * 1e-3;  // a variance below the usual epsilon
    case 3: return -far / 8 + draw.normal;
    case 4: return 0;
    case 5: return draw.index == 0 ? 1000 : draw.normal / 64;  // a bad value to shift the rest by
    case 6: return 100 * static_cast<double>(draw.index) / static_cast<double>(draw.count);
    case 7: return draw.index == draw.count - 1 ? 50 : 0;
    case 8: return draw.normal > 0 ? 258 : 256;
    default: return draw.normal * 100;
  }
}

// Squares, sums or differences leave the type's range.
double extreme(const Draw& draw, const FloatFormat& format) {
  switch (draw.channel % 7) {
    case 0: return draw.normal * 4 * std::sqrt(format.max_finite);
    case 1: return (6 + draw.normal) * format.max_finite / 16;
    case 2: return draw.normal * std::sqrt(format.min_normal) / 1024;
    case 3: return std::copysign(format.max_finite, draw.normal);
    case 4: return draw.normal * format.min_normal * 8;
    case 5: return draw.normal * std::sqrt(format.max_finite) / 8;
    default: return draw.normal;
  }
}

// Every second channel is ordinary, and must stay so.
double non_finite(const Draw& draw) {
  const std::int64_t kind = draw.channel % 8;
  if (kind == 1 && draw.index == draw.count / 2) return NAN;
  if (kind == 3 && draw.index == 0) return HUGE_VAL;
  if (kind == 5 && draw.index == draw.count - 1) return -HUGE_VAL;
  return kind == 7 ? NAN : ordinary(draw);
}

}  // namespace

void shape_channels(const Operand& operand, std::int64_t first, std::span<float> values) {
  const Shape& shape = operand.geometry.shape();
  const DType dtype = operand.geometry.dtype();
  const FloatFormat format = float_format(is_floating(dtype) ? dtype : DType::f32);
  const std::int64_t channels = shape.size() < 2 ? 1 : shape[1];
  const std::int64_t count = operand.geometry.size() / channels;
  const std::int64_t plane = shape.size() < 2 ? 1 : count / shape[0];
  for (std::int64_t position = first; float& value : values) {
    const std::int64_t row = position / plane;
    const Draw draw{value, row % channels, row / channels * plane + position % plane, count};
    switch (operand.source.distribution) {
      case Distribution::hard_channels: value = static_cast<float>(hard(draw, format)); break;
      case Distribution::extreme_channels: value = static_cast<float>(extreme(draw, format)); break;
      case Distribution::non_finite_channels: value = static_cast<float>(non_finite(draw)); break;
      default: value = static_cast<float>(ordinary(draw));
    }
    ++position;
  }
}

}  // namespace opsweep
