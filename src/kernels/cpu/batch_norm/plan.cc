#include "kernels/cpu/batch_norm/plan.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace opsweep::cpu::batch_norm {
namespace {

// Shorter rows are folded, several into one, to amortise the per-row loop overhead.
constexpr std::int64_t kLeastWidth = 512;
// Narrow enough that a staged tile has the rows to use whole cache lines of a transposed operand.
constexpr std::int64_t kStagedWidth = 256;
// Adjacent whole planes are joined into rows of up to this width, for long contiguous accesses.
constexpr std::int64_t kPlanesWidth = 1024;
// Each column has a fixed cost, to set its terms and reduce its sums. This many rows amortise it.
constexpr std::int64_t kLeastRows = 8;
// Up to this plane size, that beats a panel per plane even with fewer rows.
constexpr std::int64_t kSmallPlane = 256;

constexpr std::int64_t kMaxParts = 64;
constexpr std::int64_t kLeastPartElements = 1 << 15;
constexpr std::int64_t kLeastPartRows = 256;

// A broadcast dimension counts as the outermost.
std::int64_t distance(std::int64_t stride) {
  return stride == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(stride);
}

void append_outer(Axes& axes, const Axis& outer) {
  if (outer.size == 1) return;
  const auto continues = [&](std::int64_t inner_stride, std::int64_t outer_stride) {
    return inner_stride * axes.back().size == outer_stride;
  };
  if (!axes.empty() && std::ranges::equal(axes.back().strides, outer.strides, continues)) {
    axes.back().size *= outer.size;
  } else {
    axes.push_back(outer);
  }
}

Axis take_innermost(Axes& axes) {
  if (axes.empty()) return {};
  const Axis innermost = axes.front();
  axes.erase(axes.begin());
  return innermost;
}

// How many pieces of `length` columns to put in a row: about `wanted` columns in all, rounded up to
// a multiple of kColumnStep if that fits in kMaxWidth.
std::int64_t pieces_in_row(std::int64_t length, std::int64_t wanted) {
  const std::int64_t whole = kColumnStep / std::gcd(length, kColumnStep);
  const std::int64_t pieces = round_up(std::max<std::int64_t>(wanted / length, 1), whole);
  return std::min(pieces, kMaxWidth / length);
}

}  // namespace

std::int64_t offset_in(const Axes& axes, Operand operand, std::int64_t index) {
  if (axes.size() == 1) return index * axes[0].strides[operand];
  std::int64_t offset = 0;
  for (const Axis& axis : axes) {
    offset += index % axis.size * axis.strides[operand];
    index /= axis.size;
  }
  return offset;
}

Plan::Plan(const Arguments& args) : statistic_count(args.statistics) {
  const PerOperand<std::optional<Tensor>> tensors{args.x, args.grad, args.y ? args.y : args.dx};
  const Shape& shape = args.x->shape();
  std::vector<Axis> dimensions(shape.size());
  for (std::size_t i = 0; i < kOperandCount; ++i) {
    if (!tensors[i]) continue;
    const Geometry& geometry = tensors[i]->geometry();
    storage[i] = {tensors[i]->address({0, geometry.origin()}), geometry.dtype(),
                  element_bits(geometry.dtype()) / 8};
    for (std::size_t d = 0; d < shape.size(); ++d) {
      dimensions[d].size = shape[d];
      dimensions[d].strides[i] = geometry.strides()[d];
    }
  }

  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t d) {
    return std::pair(distance(dimensions[d].strides[kX]), shape.size() - d);
  });
  Axes covered;
  for (const std::size_t d : order) {
    const bool is_statistic = d >= 1 && d <= args.scale->shape().size();
    append_outer(is_statistic ? statistics : covered, dimensions[d]);
    if (is_statistic) parameter_order.insert(parameter_order.begin(), d - 1);
  }

  choose_columns(std::move(covered));
  choose_fold();
  for (const Operand operand : {kX, kGrad, kOut}) {
    storage[operand].has_dense_rows = is_dense(operand);
  }
  const std::int64_t most =
      std::min(values_per_statistic() * pattern.statistics / kLeastPartElements,
               line_count * rows_per_line() / kLeastPartRows);
  parts = std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(most, 1, kMaxParts));
}

Panel Plan::panel(std::int64_t index) const {
  const std::int64_t first = index * pattern.statistics;
  return {first,
          {pattern.fold, std::min(pattern.statistics, statistic_count - first), pattern.repeat}};
}

void Plan::choose_columns(Axes covered) {
  // Rows run along the planes only if, in every operand, a plane's inner stride is no larger than
  // the stride between statistics.
  bool has_planes = !covered.empty();
  for (std::size_t i = 0; has_planes && !statistics.empty() && i < kOperandCount; ++i) {
    const std::int64_t stride = covered[0].strides[i];
    has_planes = stride == 0 || distance(stride) <= distance(statistics[0].strides[i]);
  }
  const bool is_one_axis = statistics.size() == 1;
  if (has_planes) {
    const std::int64_t plane = covered[0].size;
    const std::int64_t rows = covered.size() > 1 ? covered[1].size : 1;
    if (plane <= (rows >= kLeastRows ? kMaxWidth : kSmallPlane)) {
      repeated = take_innermost(covered);
      const bool are_adjacent = is_one_axis && steps_by(statistics[0], plane);
      if (are_adjacent || plane < kColumnStep) {
        pattern.statistics = pieces_in_row(plane, kPlanesWidth);
      }
    }
  } else {
    pattern.statistics = is_one_axis && steps_by(statistics[0], 1) ? kMaxWidth : kStagedWidth;
  }
  pattern.statistics = std::min(pattern.statistics, statistic_count);
  pattern.repeat = repeated.size;
  run = take_innermost(covered);
  lines = std::move(covered);
  for (const Axis& axis : lines) line_count *= axis.size;
}

bool Plan::is_read_in_order() const {
  constexpr std::int64_t kWidth = 2 * kColumnStep;
  return storage[kGrad].origin != nullptr && storage[kX].dtype == DType::f32 &&
         pattern.period() == kWidth && steps_by(run, kWidth);
}

void Plan::choose_fold() {
  if (is_read_in_order()) return;
  const std::int64_t period = pattern.period();
  const bool divides_evenly = pattern.statistics == 1 || pattern.statistics == statistic_count;
  // Folding rows with gaps between them needs a staging copy, which pays only for very short rows.
  if (!divides_evenly || (period >= kColumnStep && !steps_by(run, period))) return;
  pattern.fold = std::min(pieces_in_row(period, kLeastWidth), run.size);
}

bool Plan::steps_by(const Axis& axis, std::int64_t stride) const {
  return std::ranges::equal(axis.strides, storage,
                            [&](std::int64_t actual, const Storage& operand) {
                              return operand.origin == nullptr || actual == stride;
                            });
}

bool Plan::is_dense(Operand operand) const {
  return (pattern.repeat == 1 || repeated.strides[operand] == 1) &&
         (pattern.statistics == 1 ||
          (statistics.size() == 1 && statistics[0].strides[operand] == pattern.repeat)) &&
         (pattern.fold == 1 || run.strides[operand] == pattern.period());
}

}  // namespace opsweep::cpu::batch_norm
