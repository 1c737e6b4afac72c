#include <algorithm>
#include <cmath>

#include "graph/nodes.h"

namespace opsweep::graph {
namespace {

// The error of a long sum is near to normal, so samples estimate it well. Twice their deviation
// leaves a chance of 3e-11 that 16 samples put the bound too low.
void rein_in_variances(const Planes& sums, int planes) {
  constexpr double kMargin = 2;
  double* const variances = sums[kVariancePlane];
  for (std::int64_t i = 0; i < sums.count; ++i) {
    double squares = 0;
    for (int plane = kFirstSamplePlane; plane < planes; ++plane) {
      squares += std::pow(sums[plane][i] - sums[0][i], 2);
    }
    // Where no sample differs, the variance is that of a rare event.
    if (squares > 0) variances[i] = std::min(variances[i], kMargin * kMargin * squares / kSamples);
  }
}

void finish_sums(const Step& step, const Planes& totals) {
  const int planes = step.planes;
  const std::int64_t terms = term_count(step.graph, step.node);
  if (planes > 1) {
    constexpr std::int64_t kLeastNormalTerms = 16;
    if (step.detail == Detail::deep && terms >= kLeastNormalTerms)
      rein_in_variances(totals, planes);
    double* const variances = totals[kVariancePlane];
    for (std::int64_t i = 0; i < totals.count; ++i) {
      const double known = std::isfinite(totals[0][i]) ? variances[i] : 0;
      variances[i] = variances[i] < HUGE_VAL ? known : HUGE_VAL;
    }
    sum_errors(step.rounding.sum, totals.count, static_cast<double>(terms), totals[0],
               totals[planes], totals[planes + 1]);
  }
  const double scale = step.node.number;
  for (int plane = 0; plane < totals.planes && scale != 1; ++plane) {
    const double factor = plane != kVariancePlane ? scale : terms == 0 ? 0 : scale * scale;
    for (std::int64_t i = 0; i < totals.count; ++i) totals[plane][i] *= factor;
  }
  if (planes > 1) step.add_errors(totals, {totals[planes + 1], totals[planes]});
}

}  // namespace

int total_planes(const Node& node, int planes) {
  return node.primitive == Primitive::max || planes == 1 ? planes : planes + 2;
}

Totals reduce_rows(const Step& step) {
  const Order order(step.work.rank, step.node.axes);
  const Dense x = step.dense(0, order);
  const std::int64_t rows = step.work.collapsed(step.node.axes).count();
  const std::int64_t length = step.work.count() / rows;
  const int planes = step.planes;
  const Planes totals = step.result(rows, total_planes(step.node, planes) - planes);
  for (int plane = 0; plane < planes; ++plane) {
    const bool has_errors = plane == 0 && planes > 1;
    if (step.node.primitive == Primitive::sum) {
      sum_rows(x[plane], rows, length, totals[plane], has_errors ? totals[planes] : nullptr,
               has_errors ? totals[planes + 1] : nullptr);
    } else if (plane != kVariancePlane) {
      max_rows({x[plane], x[kVariancePlane]}, rows, length, totals[plane],
               has_errors ? totals[kVariancePlane] : nullptr);
    }
  }
  return {totals, order};
}

void add_totals(const Node& node, const Planes& totals, const Planes& more) {
  const bool is_max = node.primitive == Primitive::max;
  const Operation operation{is_max ? Primitive::maximum : Primitive::add, totals.count};
  if (is_max && totals.planes > 1) {
    propagate(operation, {totals[0], totals[kVariancePlane]}, {more[0], more[kVariancePlane]}, {},
              nullptr, totals[kVariancePlane], nullptr);
  }
  for (int plane = 0; plane < totals.planes; ++plane) {
    if (is_max && plane == kVariancePlane) continue;
    compute(operation, totals[plane], more[plane], nullptr, totals[plane]);
  }
}

void finish_totals(const Step& step, const Planes& totals) {
  if (step.node.primitive == Primitive::max) return;
  totals.for_each_part(
      [&](const Planes& part, std::int64_t /*first*/) { finish_sums(step, part); });
}

}  // namespace opsweep::graph
