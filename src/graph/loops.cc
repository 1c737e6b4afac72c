#include "graph/loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "tensor/narrow_float.h"
#include "tensor/plain_elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/loops.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// It must follow highway.h.
#include <hwy/contrib/math/math-inl.h>

// Most loops are plain, and the compiler vectorises them for each target.
HWY_BEFORE_NAMESPACE();
namespace opsweep::graph::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#include "graph/lanes-inl.h"

constexpr double kSquaredDeviations = kDeviations * kDeviations;
// That of a flag which may be either way.
constexpr double kUndecided = 1.0 / 9;

HWY_INLINE double larger(double a, double b) { return a > b ? a : b; }
HWY_INLINE double smaller(double a, double b) { return a < b ? a : b; }
HWY_INLINE double squared(double x) { return x * x; }
HWY_INLINE double or_infinite(double variance) {
  return variance < kInfinity ? variance : kInfinity;
}
// For a value that is not finite: it is certain, unless an operand could be anything.
HWY_INLINE double none_or_infinite(double variance) { return variance < kInfinity ? 0 : kInfinity; }
HWY_INLINE bool may_meet(double x, double y, double variance) {
  return (x == y ? 0 : squared(x - y)) <= kSquaredDeviations * variance;
}

template <class Body>
HWY_INLINE void each(std::int64_t count, const Body& body) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) body(i);
}

template <class Stored, class Widen>
HWY_INLINE void widen_as(const std::byte* bytes, double* to, CopyLoop inner, CopyLoop outer,
                         const Widen& widen) {
  const auto* from = reinterpret_cast<const Stored*>(bytes);
  for (std::int64_t row = 0; row < outer.size; ++row, from += outer.from, to += outer.to) {
    if (inner.from == 1 && inner.to == 1) {
      each(inner.size, [&](auto i) { to[i] = widen(from[i]); });
    } else if (inner.from == 0 && inner.to == 1) {
      const double value = widen(*from);
      each(inner.size, [&](auto i) { to[i] = value; });
    } else {
      for (std::int64_t i = 0; i < inner.size; ++i) to[i * inner.to] = widen(from[i * inner.from]);
    }
  }
}

HWY_INLINE float widen_f16(std::uint16_t half) {
  const std::uint32_t bits = (half & 0x7FFFU) << 13;
  const float subnormal = std::bit_cast<float>(bits | 0x38800000) - 0x1p-14F;
  const float normal = std::bit_cast<float>(bits + (bits >= 0xF800000 ? 0x70000000 : 0x38000000));
  const float magnitude = bits < 0x800000 ? subnormal : normal;
  return (half & 0x8000) == 0 ? magnitude : -magnitude;
}

void widen_rows_lanes(DType dtype, const std::byte* from, double* to, CopyLoop inner,
                      CopyLoop outer) {
  switch (dtype) {
    case DType::f64: return widen_as<double>(from, to, inner, outer, [](double x) { return x; });
    case DType::f32: return widen_as<float>(from, to, inner, outer, [](float x) { return x; });
    case DType::f16:
      return widen_as<std::uint16_t>(from, to, inner, outer, [](auto x) { return widen_f16(x); });
    case DType::bf16:
      return widen_as<std::uint16_t>(from, to, inner, outer,
                                     [](std::uint32_t x) { return std::bit_cast<float>(x << 16); });
    default:
      if (is_byte_float(dtype)) {
        const float* const values = byte_values(dtype).data();
        return widen_as<std::uint8_t>(from, to, inner, outer, [=](auto x) { return values[x]; });
      }
      const std::int64_t bytes = element_bits(dtype) / 8;
      for (std::int64_t row = 0; row < outer.size; ++row) {
        for (std::int64_t i = 0; i < inner.size; ++i) {
          const std::byte* element = from + (row * outer.from + i * inner.from) * bytes;
          to[row * outer.to + i * inner.to] = static_cast<double>(load_integer(dtype, element));
        }
      }
  }
}

// Infinities and NaN give what they should. It may work in place.
HWY_NOINLINE void exponentiate(const double* values, std::int64_t count, double limit,
                               double* powers) {
  const auto bound = hn::Set(kDouble, limit);
  const auto infinity = hn::Set(kDouble, kInfinity);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const auto x = load_some(values + i, count - i);
    const auto power = hn::Exp(kDouble, hn::Min(hn::Max(x, hn::Neg(bound)), bound));
    const auto special = hn::IfThenZeroElse(x == hn::Neg(infinity), x);
    store_some(hn::IfThenElse(hn::Abs(x) < infinity, power, special), powers + i, count - i);
  }
}

// Replaces each step by e^(x + step) - e^x, given e^x. Most steps are so short that five terms of
// the series have the accuracy of float64.
HWY_NOINLINE void exponential_rises(const double* x, const double* powers, std::int64_t count,
                                    double limit, double* steps) {
  const auto set = [](double value) { return hn::Set(kDouble, value); };
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const auto step = load_some(steps + i, count - i);
    const auto start = load_some(x + i, count - i);
    const auto power = load_some(powers + i, count - i);
    auto series = set(1.0 / 120);
    for (const double term : {1.0 / 24, 1.0 / 6, 0.5, 1.0}) series = series * step + set(term);
    auto rise = power * step * series;
    const auto is_short = hn::And(step < set(0x1p-9), hn::Abs(start) < set(limit - 1));
    if (!hn::AllTrue(kDouble, is_short)) {
      std::array<double, kLanes> ends;
      hn::StoreU(start + step, kDouble, ends.data());
      exponentiate(ends.data(), kLanes, limit, ends.data());
      rise = hn::IfThenElse(is_short, rise, hn::LoadU(kDouble, ends.data()) - power);
    }
    store_some(rise, steps + i, count - i);
  }
}

void compute_lanes(const Operation& operation, const double* x, const double* y, const double* z,
                   double* result) {
  using enum Primitive;
  const std::int64_t count = operation.count;
  const auto store = [&](const auto& value) { each(count, [&](auto i) { result[i] = value(i); }); };
  switch (operation.primitive) {
    case negate: return store([&](auto i) { return -x[i]; });
    case abs: return store([&](auto i) { return std::abs(x[i]); });
    case maximum:
      return store([&](auto i) { return std::isnan(x[i]) ? x[i] : larger(x[i], y[i]); });
    case select:
      return store([&](auto i) {
        const double if_true = y[i];
        const double if_false = z[i];
        return x[i] != 0 ? if_true : if_false;
      });
    case less: return store([&](auto i) { return x[i] < y[i] ? 1.0 : 0.0; });
    case less_equal: return store([&](auto i) { return x[i] <= y[i] ? 1.0 : 0.0; });
    case equal: return store([&](auto i) { return x[i] == y[i] ? 1.0 : 0.0; });
    case add: return store([&](auto i) { return x[i] + y[i]; });
    case subtract: return store([&](auto i) { return x[i] - y[i]; });
    case multiply: return store([&](auto i) { return x[i] * y[i]; });
    case square: return store([&](auto i) { return x[i] * x[i]; });
    case divide: return store([&](auto i) { return x[i] / y[i]; });
    case sqrt: return store([&](auto i) { return std::sqrt(x[i]); });
    case rsqrt: return store([&](auto i) { return 1 / std::sqrt(x[i]); });
    case sigmoid:
      store([&](auto i) { return -x[i]; });
      exponentiate(result, count, operation.exponent_limit, result);
      return store([&](auto i) { return 1 / (1 + result[i]); });
    case exp: return exponentiate(x, count, operation.exponent_limit, result);
    default: std::copy_n(x, count, result);
  }
}

// For the primitives that only pick among their operands.
void propagate_choice(Primitive primitive, std::int64_t count, Uncertain a, Uncertain b,
                      Uncertain c, double* variance) {
  const auto [x, vx] = a;
  const auto [y, vy] = b;
  if (primitive == Primitive::maximum) {
    each(count, [&, x = x, y = y, vx = vx, vy = vy](auto i) {
      const double first = vx[i];
      const double second = vy[i];
      const double chosen = may_meet(x[i], y[i], first + second) ? larger(first, second)
                            : x[i] > y[i]                        ? first
                                                                 : second;
      variance[i] = std::isunordered(x[i], y[i]) ? none_or_infinite(first + second) : chosen;
    });
  } else if (primitive == Primitive::select) {
    each(count, [&](auto i) {
      const double if_true = b.variance[i];
      const double if_false = c.variance[i];
      const double gap = b.value[i] == c.value[i] ? 0 : std::abs(b.value[i] - c.value[i]);
      const double either = or_infinite(squared(std::sqrt(larger(if_true, if_false)) + gap / 3));
      variance[i] = a.variance[i] > 0 ? either : a.value[i] != 0 ? if_true : if_false;
    });
  } else {
    each(count, [&](auto i) {
      const double both = a.variance[i] + b.variance[i];
      const bool is_undecided = (both > 0) & may_meet(a.value[i], b.value[i], both);
      variance[i] = (is_undecided | (both == kInfinity)) ? kUndecided : 0;
    });
  }
}

void propagate_lanes(const Operation& operation, Uncertain a, Uncertain b, Uncertain c,
                     const double* v, double* variance, double* size) {
  using enum Primitive;
  const std::int64_t count = operation.count;
  const double reach = operation.reach;
  const double* const x = a.value;
  const double* const y = b.value;
  const double* const vx = a.variance;
  const double* const vy = b.variance;
  // `doubt` is infinite if a result that is not finite could be another.
  const auto store = [&](auto i, double from_operands, double doubt, double own_size) {
    variance[i] = is_finite(v[i]) ? or_infinite(from_operands) : none_or_infinite(doubt);
    size[i] = own_size;
  };
  const auto may_be_zero = [](double value, double of_value) {
    return ((of_value > 0) & may_meet(value, 0, of_value)) ? kInfinity : of_value;
  };
  const auto secant = [&](double change) { return squared(change * (1 / reach)); };
  const auto step = [&](auto i) { return reach * std::sqrt(vx[i]); };
  const double limit = operation.exponent_limit;
  switch (operation.primitive) {
    case maximum:
    case select:
    case less:
    case less_equal:
    case equal: return propagate_choice(operation.primitive, count, a, b, c, variance);
    case add:
    case subtract:
      // Kernels scale before they subtract, so the error follows the operands.
      return each(count, [&](auto i) {
        store(i, vx[i] + vy[i], vx[i] + vy[i], std::abs(x[i]) + std::abs(y[i]));
      });
    case multiply:
      return each(count, [&](auto i) {
        store(i, squared(y[i]) * vx[i] + squared(x[i]) * vy[i] + 4 * vx[i] * vy[i],
              may_be_zero(x[i], vx[i]) + may_be_zero(y[i], vy[i]), std::abs(v[i]));
      });
    case square:
      return each(count, [&](auto i) {
        store(i, squared(2 * std::abs(x[i]) * std::sqrt(vx[i]) + reach * vx[i]), vx[i], v[i]);
      });
    case divide:
      return each(count, [&](auto i) {
        const double least = larger(std::abs(y[i]) - reach * std::sqrt(vy[i]), 0);
        store(i, (vx[i] + squared(v[i]) * vy[i]) / squared(least),
              may_be_zero(x[i], vx[i]) + may_be_zero(y[i], vy[i]), 4 * std::abs(v[i]));
      });
    case exp:
      each(count, [&](auto i) { size[i] = step(i); });
      exponential_rises(x, v, count, limit, size);
      // It is exp2 of a rounded product.
      return each(count, [&](auto i) {
        store(i, secant(size[i]), vx[i], v[i] * (4 + smaller(std::abs(x[i]), limit)));
      });
    case sigmoid:
      // The steeper side is that towards zero.
      each(count, [&](auto i) { size[i] = -x[i] + std::copysign(step(i), x[i]); });
      exponentiate(size, count, limit, size);
      return each(count, [&](auto i) {
        store(i, secant(1 / (1 + size[i]) - v[i]), vx[i],
              v[i] * (4 + smaller(std::abs(x[i]), limit) * (1 - v[i])));
      });
    case sqrt:
    case rsqrt:
      return each(
          count, [&, is_inverse = operation.primitive == rsqrt, lowest = operation.lowest](auto i) {
            const double low = std::sqrt(larger(x[i] - step(i), smaller(lowest, x[i])));
            const double change =
                is_inverse ? 1 / low - v[i] : larger(std::sqrt(x[i] + step(i)) - v[i], v[i] - low);
            store(i, vx[i] == 0 ? 0 : secant(change), may_be_zero(x[i], vx[i]), 4 * v[i]);
          });
    case noise: return each(count, [&](auto i) { store(i, vx[i] + y[i], vx[i], 0); });
    default: return each(count, [&](auto i) { store(i, vx[i], vx[i], 0); });
  }
}

void add_own_variance_lanes(const Rounding& rounding, std::int64_t count, const double* values,
                            OwnErrors errors, double* variance) {
  const double unit = rounding.unit;
  const double flushed = rounding.flushed;
  const double overflow = rounding.overflow;
  const double storage_unit = rounding.format.epsilon() / 2;
  const double min_normal = rounding.format.min_normal;
  each(count, [&](auto i) {
    const double magnitude = std::abs(values[i]);
    const double stored = magnitude == 0 ? 0 : storage_unit * larger(magnitude, min_normal);
    const double bias = unit / 6 * errors.drift[i] + (magnitude == 0 ? 0 : flushed);
    const double own =
        (squared(stored) + squared(unit * errors.spread[i])) * (1.0 / 3) + squared(bias);
    const double total = magnitude < overflow ? or_infinite(variance[i] + own) : kInfinity;
    variance[i] = magnitude < kInfinity ? total : variance[i];
  });
}

void perturb_lanes(const Rounding& rounding, std::int64_t count, int plane, std::uint64_t seed,
                   const double* values, OwnErrors errors, double* sample) {
  const double unit = rounding.unit;
  const double lean = (mix(seed) >> 63 == 0 ? unit : -unit) / 6;
  // Rounding on a grid that is scaled at random gives nearby values like errors. All nodes of a
  // sample have one grid, so that sums of rounded values with one addend get like errors too.
  const double scale = std::exp2(-(signed_unit(mix(mix(plane) + 1)) + 1) / 2);
  const double inverse = 1 / scale;
  const double splitter = std::ldexp(1, 53 - rounding.format.precision) + 1;
  const double min_normal = rounding.format.min_normal;
  const double subnormal_rounder = 0x1.8p52 * min_normal * rounding.format.epsilon();
  each(count, [&](auto i) {
    const double draw = signed_unit(mix(std::bit_cast<std::uint64_t>(values[i]) ^ seed));
    const double bias = lean * std::copysign(errors.drift[i], values[i]);
    const double x = scale * (sample[i] + unit * errors.spread[i] * draw + bias);
    const double split = x * splitter;
    const double rounded = std::abs(x) < min_normal ? (x + subnormal_rounder) - subnormal_rounder
                                                    : split - (split - x);
    sample[i] = is_finite(split) ? rounded * inverse : sample[i];
  });
}

void sum_rows_lanes(const double* terms, std::int64_t rows, std::int64_t length, double* sums,
                    double* magnitudes, double* squares) {
  for (std::int64_t row = 0; row < rows; ++row, terms += length) {
    double s = 0;
    double m = 0;
    double q = 0;
    if (squares == nullptr) {
#pragma omp simd reduction(+ : s) simdlen(16)
      for (std::int64_t i = 0; i < length; ++i) s += terms[i];
    } else {
#pragma omp simd reduction(+ : s, m, q)
      for (std::int64_t i = 0; i < length; ++i) {
        s += terms[i];
        m += std::abs(terms[i]);
        q += squared(terms[i]);
      }
      magnitudes[row] = m;
      squares[row] = q;
    }
    sums[row] = s;
  }
}

void sum_errors_lanes(const SumRounding& given, std::int64_t count, double terms,
                      const double* sums, double* magnitudes, double* squares) {
  const SumRounding rounding = given;
  each(count, [&](auto i) {
    magnitudes[i] = rounding.drift(terms, std::abs(sums[i]), magnitudes[i], squares[i]);
    squares[i] = rounding.spread(terms, std::abs(sums[i]), squares[i]);
  });
}

void max_rows_lanes(Uncertain all, std::int64_t rows, std::int64_t length, double* largest,
                    double* variance) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const double* const x = all.value + row * length;
    double top = -kInfinity;
    double has_nan = 0;
#pragma omp simd reduction(max : top, has_nan)
    for (std::int64_t i = 0; i < length; ++i) {
      top = larger(x[i], top);
      has_nan = larger(std::isnan(x[i]) ? 1 : 0, has_nan);
    }
    // Clang starts such a reduction from the lowest finite value.
    if (top == std::numeric_limits<double>::lowest() && std::count(x, x + length, top) == 0)
      top = -kInfinity;
    largest[row] = has_nan > 0 ? NAN : top;
    if (variance == nullptr) continue;
    const double* const vx = all.variance + row * length;
    double of_top = 0;
#pragma omp simd reduction(max : of_top)
    for (std::int64_t i = 0; i < length; ++i) {
      const double own = vx[i];
      of_top = larger(x[i] == top ? own : 0, of_top);
    }
    double widest = 0;
#pragma omp simd reduction(max : widest)
    for (std::int64_t i = 0; i < length; ++i) {
      const double own = vx[i];
      widest = larger((may_meet(x[i], top, own + of_top) | (own == kInfinity)) ? own : 0, widest);
    }
    variance[row] = has_nan > 0 ? none_or_infinite(widest) : widest;
  }
}

template <class Value>
HWY_INLINE double narrow_as(std::int64_t count, float* scaled, const Value& value_at) {
  // Products of two such values are still normal in f32, and so are quick.
  constexpr double kLeast = 0x1p-60;
  double top = 0;
#pragma omp simd reduction(max : top)
  for (std::int64_t i = 0; i < count; ++i) {
    const double value = value_at(i);
    top = larger(value < kInfinity ? value : 0, top);
  }
  const double unit = std::ldexp(1, std::clamp(std::ilogb(top), -500, 500));
  const double factor = 1 / unit;
  each(count, [&](auto i) {
    const double value = value_at(i) * factor;
    scaled[i] = static_cast<float>(value < kLeast ? 0 : value);
  });
  return unit;
}

double narrow_scaled_lanes(Uncertain x, std::int64_t count, double share, float* scaled) {
  const auto of_value = [&](auto i) { return share * squared(x.value[i]); };
  if (x.variance == nullptr) return narrow_as(count, scaled, of_value);
  return narrow_as(count, scaled, [&](auto i) { return of_value(i) + x.variance[i]; });
}

double dot_lanes(const double* a, const double* b, std::int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
  for (std::int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace opsweep::graph::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::graph {

HWY_EXPORT(widen_rows_lanes);
HWY_EXPORT(compute_lanes);
HWY_EXPORT(propagate_lanes);
HWY_EXPORT(add_own_variance_lanes);
HWY_EXPORT(perturb_lanes);
HWY_EXPORT(sum_rows_lanes);
HWY_EXPORT(sum_errors_lanes);
HWY_EXPORT(max_rows_lanes);
HWY_EXPORT(narrow_scaled_lanes);
HWY_EXPORT(dot_lanes);

void widen_rows(DType dtype, const std::byte* from, double* to, CopyLoop inner, CopyLoop outer) {
  HWY_DYNAMIC_DISPATCH(widen_rows_lanes)(dtype, from, to, inner, outer);
}

void compute(const Operation& operation, const double* x, const double* y, const double* z,
             double* result) {
  HWY_DYNAMIC_DISPATCH(compute_lanes)(operation, x, y, z, result);
}

void propagate(const Operation& operation, Uncertain x, Uncertain y, Uncertain z,
               const double* result, double* variance, double* size) {
  HWY_DYNAMIC_DISPATCH(propagate_lanes)(operation, x, y, z, result, variance, size);
}

void add_own_variance(const Rounding& rounding, std::int64_t count, const double* values,
                      OwnErrors errors, double* variance) {
  HWY_DYNAMIC_DISPATCH(add_own_variance_lanes)(rounding, count, values, errors, variance);
}

void perturb(const Rounding& rounding, std::int64_t count, int plane, std::uint64_t seed,
             const double* values, OwnErrors errors, double* sample) {
  HWY_DYNAMIC_DISPATCH(perturb_lanes)(rounding, count, plane, seed, values, errors, sample);
}

void sum_rows(const double* terms, std::int64_t rows, std::int64_t length, double* sums,
              double* magnitudes, double* squares) {
  HWY_DYNAMIC_DISPATCH(sum_rows_lanes)(terms, rows, length, sums, magnitudes, squares);
}

void sum_errors(const SumRounding& rounding, std::int64_t count, double terms, const double* sums,
                double* magnitudes_to_drift, double* squares_to_spread) {
  HWY_DYNAMIC_DISPATCH(sum_errors_lanes)
  (rounding, count, terms, sums, magnitudes_to_drift, squares_to_spread);
}

void max_rows(Uncertain x, std::int64_t rows, std::int64_t length, double* largest,
              double* variance) {
  HWY_DYNAMIC_DISPATCH(max_rows_lanes)(x, rows, length, largest, variance);
}

double narrow_scaled(Uncertain x, std::int64_t count, double share, float* scaled) {
  return HWY_DYNAMIC_DISPATCH(narrow_scaled_lanes)(x, count, share, scaled);
}

double dot(const double* a, const double* b, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_lanes)(a, b, count);
}

}  // namespace opsweep::graph
#endif
