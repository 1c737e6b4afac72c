// Running sums, products and maxima.

#include <algorithm>
#include <cmath>

#include "graph/nodes.h"

namespace opsweep::graph {
namespace {

double combine(Primitive primitive, double so_far, double x) {
  if (primitive == Primitive::cumsum) return so_far + x;
  if (primitive == Primitive::cumprod) return so_far * x;
  return std::isnan(so_far) || so_far > x ? so_far : x;
}

// One row, whose running values are known.
struct ScanRow {
  std::int64_t length;
  Uncertain terms;
  const double* values;
  double* variances;
  double* spreads;
  double* drifts;

  void store(std::int64_t i, double variance) const {
    variances[i] = !(variance < HUGE_VAL) ? HUGE_VAL : std::isfinite(values[i]) ? variance : 0;
  }

  void bound_sums(const SumRounding& rounding) const {
    double variance = 0;
    double magnitudes = 0;
    double squares = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      store(i, variance += terms.variance[i]);
      magnitudes += std::abs(terms.value[i]);
      squares += terms.value[i] * terms.value[i];
      const auto count = static_cast<double>(i + 1);
      spreads[i] = rounding.spread(count, std::abs(values[i]), squares);
      drifts[i] = rounding.drift(count, std::abs(values[i]), magnitudes, squares);
    }
  }

  // Each factor rounds once. A partial product may underflow, or overflow.
  void bound_products(const Rounding& rounding) const {
    double variance = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      const double before = i == 0 ? 1 : values[i - 1];
      const double x = terms.value[i];
      const double vx = terms.variance[i];
      variance = std::isfinite(values[i]) ? variance * (x * x + 4 * vx) + before * before * vx
                                          : variance + vx;
      if (before != 0 && x != 0) variance += rounding.flushed * rounding.flushed;
      if (std::isfinite(x) && std::isfinite(before) && std::abs(values[i]) * rounding.flushed > 4) {
        variance = HUGE_VAL;
      }
      store(i, variance);
      const auto count = static_cast<double>(i + 1);
      spreads[i] = std::sqrt(count) * std::abs(values[i]);
      drifts[i] = spreads[i];
    }
  }

  void bound_maxima() const {
    double variance = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      const double gap = terms.value[i] - (i == 0 ? -HUGE_VAL : values[i - 1]);
      const double vx = terms.variance[i];
      const bool is_close = !(gap * gap > kDeviations * kDeviations * (variance + vx));
      store(i, variance = is_close ? std::max(variance, vx) : gap > 0 ? vx : variance);
    }
  }
};

}  // namespace

Block evaluate_scan(const Step& step) {
  const Primitive primitive = step.node.primitive;
  const Order order(step.work.rank, step.node.axes);
  const Dense x = step.dense(0, order);
  const Planes result = step.result(step.work.count());
  const std::int64_t length = step.work.size[step.node.axes[0]];
  for_each_value_plane(result.planes, [&](int plane) {
    for (std::int64_t first = 0; first < result.count; first += length) {
      double so_far = result[plane][first] = x[plane][first];
      for (std::int64_t i = first + 1; i < first + length; ++i) {
        result[plane][i] = so_far = combine(primitive, so_far, x[plane][i]);
      }
    }
  });
  if (result.planes == 1) return result.as_block(step.work, order);

  double* const spreads = step.scratch.take(result.count);
  double* const drifts = step.scratch.take(result.count);
  for (std::int64_t i = 0; i < result.count; i += length) {
    const ScanRow row{length,        {x[0] + i, x[kVariancePlane] + i},
                      result[0] + i, result[kVariancePlane] + i,
                      spreads + i,   drifts + i};
    if (primitive == Primitive::cumsum) row.bound_sums(step.rounding.sum);
    if (primitive == Primitive::cumprod) row.bound_products(step.rounding);
    if (primitive == Primitive::cummax) row.bound_maxima();
  }
  step.add_errors(result, {spreads, drifts});
  return result.as_block(step.work, order);
}

}  // namespace opsweep::graph
