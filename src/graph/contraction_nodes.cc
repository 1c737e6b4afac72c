// A contraction, as a stack of matrix products for its values, variances and samples.

#include <cblas.h>

#include <algorithm>
#include <cmath>

#include "graph/nodes.h"
#include "support/openblas.h"

namespace opsweep::graph {
namespace {

// The left operand has the axes of the rows, and the right one those of the columns.
struct Matrices {
  std::size_t left = 0;
  Axes row_axes;
  Axes column_axes;
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t terms = 1;
  // Whether an operand is stored with its terms outermost.
  std::array<bool, 2> is_transposed{};

  explicit Matrices(const Step& step) {
    std::array<Axes, 2> own;
    for (std::size_t d = 0; d < step.work.rank; ++d) {
      const auto has_it = [&](int i) { return step.graph[step.node.operands[i]].shape[d] != 1; };
      if (std::ranges::count(step.node.axes, d) > 0) {
        terms *= step.work.size[d];
      } else if (has_it(0) == has_it(1)) {
        batch *= step.work.size[d];
      } else {
        // The result's last axis is along its rows.
        left = has_it(0) ? 1 : 0;
        own[1 - left].push_back(static_cast<std::int64_t>(d));
      }
    }
    row_axes = own[left];
    column_axes = own[1 - left];
    for (const std::int64_t axis : row_axes) rows *= step.work.size[axis];
    for (const std::int64_t axis : column_axes) columns *= step.work.size[axis];
  }

  template <class Real>
  void multiply(const Real* a, const Real* b, Real* products, Real kept = 0) const {
    using Gemm =
        std::conditional_t<sizeof(Real) == 8, decltype(cblas_dgemm), decltype(cblas_sgemm)>;
    static auto* const gemm =
        openblas_function<Gemm>(sizeof(Real) == 8 ? "cblas_dgemm" : "cblas_sgemm");
    for (std::int64_t i = 0; i < batch; ++i) {
      gemm(CblasRowMajor, is_transposed[0] ? CblasTrans : CblasNoTrans,
           is_transposed[1] ? CblasNoTrans : CblasTrans, rows, columns, terms, 1,
           a + i * rows * terms, is_transposed[0] ? rows : terms, b + i * columns * terms,
           is_transposed[1] ? columns : terms, kept, products + i * rows * columns, columns);
    }
  }
};

Order order_of(std::size_t rank, Axes outer, const Axes& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return Order(rank, outer);
}

// How long a run the copy would find, with these axes innermost.
std::int64_t run_length(const Block& block, const Axes& axes) {
  std::int64_t length = 0;
  for (const std::int64_t axis : axes) {
    if (std::abs(block.strides[axis]) <= 2) length = std::max(length, block.box.size[axis]);
  }
  return length;
}

// A copy is kept for as long as tiles have the same part of the operand.
Packed& pack(const Step& step, std::size_t operand, const Axes& own_axes) {
  const Block& block = step.operands[operand];
  Packed& packed = step.memory.packed[operand];
  if (packed.box == block.box && packed.planes->is_copy()) return packed;
  packed.box = block.box;
  packed.is_transposed = run_length(block, own_axes) > run_length(block, step.node.axes);
  packed.memory.reset();
  const Order order = packed.is_transposed ? order_of(block.box.rank, step.node.axes, own_axes)
                                           : order_of(block.box.rank, own_axes, step.node.axes);
  packed.planes.emplace(block, order, std::min(step.planes, block.planes), packed.memory);
  packed.squares = packed.variances = {};
  return packed;
}

const double* plane_of(const Packed& packed, int plane) {
  return (*packed.planes)[packed.planes->is_exact() ? 0 : plane];
}

// The variances plus `share` of the squares; or with no share, the squares alone.
std::pair<const float*, double> narrowed(Packed& packed, std::optional<double> share) {
  std::pair<const float*, double>& kept = share ? packed.variances : packed.squares;
  if (kept.first != nullptr) return kept;
  const std::int64_t count = packed.box->count();
  auto* const scaled = reinterpret_cast<float*>(packed.memory.take(count / 2 + 1));
  const Uncertain x{plane_of(packed, 0), share ? plane_of(packed, kVariancePlane) : nullptr};
  return kept = {scaled, narrow_scaled(x, count, share.value_or(1), scaled)};
}

// Two digits are enough, so the products are in f32. Each shortcut only makes the bound tighter.
void add_quick_errors(const Step& step, const Matrices& matrices, Packed& a, Packed& b,
                      const Planes& totals) {
  auto* const products = reinterpret_cast<float*>(step.scratch.take(totals.count / 2 + 1));
  const auto add = [&](std::optional<double> of_a, std::optional<double> of_b, double* sums) {
    const auto [left, left_factor] = narrowed(a, of_a);
    const auto [right, right_factor] = narrowed(b, of_b);
    matrices.multiply(left, right, products);
    const double factor = left_factor * right_factor;
    for (std::int64_t i = 0; i < totals.count; ++i) sums[i] += factor * products[i];
  };
  std::fill(totals[kVariancePlane], totals[totals.planes], 0.0);
  if (a.planes->is_exact() && b.planes->is_exact()) {
    // M is taken as its upper bound, the root of n Q.
    double* const squares = totals[step.planes + 1];
    add({}, {}, squares);
    totals.for_each_part([&](const Planes& part, std::int64_t first) {
      double* const magnitudes = part[step.planes];
      for (std::int64_t i = 0; i < part.count; ++i) {
        magnitudes[i] = squares[first + i] * static_cast<double>(matrices.terms);
      }
      compute({Primitive::sqrt, part.count}, magnitudes, nullptr, nullptr, magnitudes);
    });
    return;
  }
  // The part of the sum's own variance that goes with Q joins an operand's, and M is left out.
  const Rounding& own = step.rounding;
  const auto terms = static_cast<double>(term_count(step.graph, step.node));
  const double share = std::pow(own.unit * own.sum.spread(terms, 0, 1), 2) / 3 +
                       std::pow(own.unit * own.sum.drift(terms, 0, 0, 1) / 6, 2);
  if (!a.planes->is_exact()) add(share, {}, totals[kVariancePlane]);
  if (!b.planes->is_exact()) add({}, a.planes->is_exact() ? share : 0, totals[kVariancePlane]);
}

void add_full_errors(const Step& step, const Matrices& matrices, const Packed& a, const Packed& b,
                     const Planes& totals) {
  const auto of = [&](Primitive primitive, const Packed& operand) {
    double* const values = step.scratch.take(operand.box->count());
    compute({primitive, operand.box->count()}, plane_of(operand, 0), nullptr, nullptr, values);
    return values;
  };
  const double* const a_squares = of(Primitive::square, a);
  const double* const b_squares = of(Primitive::square, b);
  matrices.multiply<double>(of(Primitive::abs, a), of(Primitive::abs, b), totals[step.planes]);
  matrices.multiply(a_squares, b_squares, totals[step.planes + 1]);
  double* const variances = totals[kVariancePlane];
  std::fill_n(variances, totals.count, 0.0);
  if (!a.planes->is_exact())
    matrices.multiply(plane_of(a, kVariancePlane), b_squares, variances, 1.0);
  if (!b.planes->is_exact())
    matrices.multiply(a_squares, plane_of(b, kVariancePlane), variances, 1.0);
}

// Kernels skip the terms that a mask or padding makes zero, so zero times an infinity or a NaN may
// count as zero. A sum that depends on such a term is left open.
void settle_non_finite(const Matrices& matrices, const Packed& a, const Packed& b,
                       const Planes& totals) {
  const std::int64_t a_step = a.is_transposed ? matrices.rows : 1;
  const std::int64_t b_step = b.is_transposed ? matrices.columns : 1;
  const auto variance = [](const Packed& operand, std::int64_t at) {
    return operand.planes->is_exact() ? 0 : plane_of(operand, kVariancePlane)[at];
  };
  for (std::int64_t i = 0; i < totals.count; ++i) {
    if (std::isfinite(totals[0][i])) continue;
    const std::int64_t matrix = i / (matrices.rows * matrices.columns);
    std::int64_t left =
        matrix * matrices.rows * matrices.terms +
        i / matrices.columns % matrices.rows * (a.is_transposed ? 1 : matrices.terms);
    std::int64_t right = matrix * matrices.columns * matrices.terms +
                         i % matrices.columns * (b.is_transposed ? 1 : matrices.terms);
    double sure = 0;
    for (std::int64_t k = 0; k < matrices.terms && !std::isnan(sure);
         ++k, left += a_step, right += b_step) {
      const double x = plane_of(a, 0)[left];
      const double y = plane_of(b, 0)[right];
      if (x * x <= kDeviations * kDeviations * variance(a, left) && !std::isfinite(y)) continue;
      if (y * y <= kDeviations * kDeviations * variance(b, right) && !std::isfinite(x)) continue;
      if (std::isfinite(variance(a, left) + variance(b, right))) sure += x * y;
    }
    const bool is_sure = sure == totals[0][i] || std::isnan(sure);
    totals[kVariancePlane][i] = is_sure ? 0 : HUGE_VAL;
  }
}

}  // namespace

Totals contract(const Step& step) {
  Matrices matrices(step);
  const Order order = order_of(step.work.rank, matrices.row_axes, matrices.column_axes);
  const Planes totals = step.result(matrices.batch * matrices.rows * matrices.columns,
                                    total_planes(step.node, step.planes) - step.planes);
  if (matrices.terms == 0) {
    std::fill(totals[0], totals[totals.planes], 0.0);
    return {totals, order};
  }
  Packed& a = pack(step, matrices.left, matrices.row_axes);
  Packed& b = pack(step, 1 - matrices.left, matrices.column_axes);
  matrices.is_transposed = {a.is_transposed, b.is_transposed};
  for_each_value_plane(step.planes, [&](int plane) {
    if (plane > 0 && a.planes->is_exact() && b.planes->is_exact()) {
      std::copy_n(totals[0], totals.count, totals[plane]);
    } else {
      matrices.multiply(plane_of(a, plane), plane_of(b, plane), totals[plane]);
    }
  });
  if (step.planes == 1) return {totals, order};
  if (step.detail == Detail::variances) {
    add_quick_errors(step, matrices, a, b, totals);
  } else {
    add_full_errors(step, matrices, a, b, totals);
  }
  if (!std::isfinite(dot(totals[0], totals[0], totals.count)))
    settle_non_finite(matrices, a, b, totals);
  return {totals, order};
}

}  // namespace opsweep::graph
