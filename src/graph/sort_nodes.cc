// The nodes that depend on the order of elements, which rounding may change.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/nodes.h"

namespace opsweep::graph {
namespace {

// The first `count` elements of a row, in falling order.
class Ranking {
 public:
  Ranking(const Node& node, std::int64_t length)
      : node_(node), count_(node.shape[node.axes[0]]), order_(length) {}

  void rank(const double* values, const double* variances) {
    values_ = values;
    variances_ = variances;
    std::iota(order_.begin(), order_.end(), 0);
    const auto is_before = [this](std::int64_t a, std::int64_t b) { return precedes(a, b); };
    if (count_ < std::ssize(order_)) {
      std::ranges::partial_sort(order_, order_.begin() + count_, is_before);
    } else {
      std::ranges::sort(order_, is_before);
    }
  }

  [[nodiscard]] std::int64_t operator[](std::int64_t place) const { return order_[place]; }

  // A place may hold any of its close neighbours.
  void bound_values(double* variances) const {
    constexpr std::int64_t kNeighbours = 4;
    for (std::int64_t place = 0; place < count_; ++place) {
      const std::int64_t end =
          place + 1 == count_ ? std::ssize(order_) : std::min(place + kNeighbours + 1, count_);
      variances[place] = variances_[order_[place]];
      for (std::int64_t other = std::max<std::int64_t>(place - kNeighbours, 0); other < end;
           ++other) {
        if (!may_swap(order_[place], order_[other])) continue;
        variances[place] = std::max(variances[place], variances_[order_[other]]);
      }
    }
  }

  // Three deviations of an index reach the farthest one that could take its place.
  void bound_indices(double* variances) const {
    for (std::int64_t first = 0, end = 0; first < count_; first = end) {
      for (end = first + 1; end < count_ && may_swap(order_[end - 1], order_[end]);) ++end;
      auto [low, high] = std::ranges::minmax(std::span(order_).subspan(first, end - first));
      for (std::int64_t rest = count_; end == count_ && rest < std::ssize(order_); ++rest) {
        if (!may_swap(order_[end - 1], order_[rest])) continue;
        low = std::min(low, order_[rest]);
        high = std::max(high, order_[rest]);
      }
      for (std::int64_t place = first; place < end; ++place) {
        const auto reach = static_cast<double>(std::max(order_[place] - low, high - order_[place]));
        variances[place] = reach * reach / 9;
      }
    }
  }

  // Takes each of these indices that is as right as its own.
  void prefer(const double* given) {
    std::vector<std::int64_t> indices(count_, -1);
    is_taken_.assign(order_.size(), false);
    for (std::int64_t place = 0; place < count_; ++place) {
      if (!(given[place] >= 0 && given[place] < static_cast<double>(order_.size()))) continue;
      const auto index = static_cast<std::int64_t>(given[place]);
      if (!is_taken_[index]) indices[place] = index;
      is_taken_[index] = true;
    }
    std::vector<std::int64_t> places(count_);
    std::iota(places.begin(), places.end(), 0);
    if (node_.name == "unsorted" && std::ranges::count(indices, -1) == 0) {
      std::ranges::sort(places, [&](auto a, auto b) { return precedes(indices[a], indices[b]); });
    }
    std::vector<std::int64_t> chosen(count_);
    for (std::int64_t rank = 0; rank < count_; ++rank) {
      const std::int64_t index = indices[places[rank]];
      chosen[places[rank]] = index >= 0 && may_swap(index, order_[rank]) ? index : order_[rank];
    }
    // A repeated index must not pass for the one that it displaced.
    for (std::int64_t place = 0; place < count_; ++place) {
      if (indices[place] >= 0 || static_cast<double>(chosen[place]) != given[place]) continue;
      chosen[place] = *std::ranges::find_if(order_, [&](auto index) { return !is_taken_[index]; });
    }
    std::ranges::copy(chosen, order_.begin());
  }

 private:
  [[nodiscard]] bool precedes(std::int64_t a, std::int64_t b) const {
    const double x = values_[a];
    const double y = values_[b];
    if (std::isnan(x) != std::isnan(y)) return std::isnan(x) == (node_.number > 0);
    return x > y || (!(x < y) && a < b);
  }

  [[nodiscard]] bool may_swap(std::int64_t a, std::int64_t b) const {
    const double x = values_[a];
    const double y = values_[b];
    const double variance = variances_ == nullptr ? 0 : variances_[a] + variances_[b];
    if (variance == 0 && (node_.name == "stable" || node_.name == "first")) return a == b;
    return x == y || (std::isnan(x) && std::isnan(y)) || std::isinf(variance) ||
           (x - y) * (x - y) <= kDeviations * kDeviations * variance;
  }

  const Node& node_;
  std::int64_t count_;
  std::vector<std::int64_t> order_;
  std::vector<bool> is_taken_;
  const double* values_ = nullptr;
  const double* variances_ = nullptr;
};

}  // namespace

Block evaluate_sort(const Step& step) {
  const std::int64_t axis = step.node.axes[0];
  const Order order(step.work.rank, step.node.axes);
  const Dense x = step.dense(0, order);
  const Planes result = step.result(step.work.count());
  const std::int64_t count = step.work.size[axis];
  const std::int64_t length = step.operands[0].box.size[axis];
  const bool gives_values = step.node.primitive == Primitive::sort;
  const bool has_preferred = step.operands.size() > 1;
  const double* const preferred = has_preferred ? step.dense(1, order)[0] : nullptr;
  Ranking ranking(step.node, length);
  for (std::int64_t to = 0, from = 0; to < result.count; to += count, from += length) {
    for_each_value_plane(result.planes, [&](int plane) {
      if (plane == 0 || !(x.is_exact() || has_preferred)) {
        ranking.rank(x[plane] + from, result.planes > 1 ? x[kVariancePlane] + from : nullptr);
      }
      if (plane == 0 && has_preferred) ranking.prefer(preferred + to);
      for (std::int64_t i = 0; i < count; ++i) {
        result[plane][to + i] =
            gives_values ? x[plane][from + ranking[i]] : static_cast<double>(ranking[i]);
      }
      if (plane > 0 || result.planes == 1) return;
      double* const variances = result[kVariancePlane] + to;
      if (has_preferred) {
        std::fill_n(variances, count, 0.0);
      } else {
        gives_values ? ranking.bound_values(variances) : ranking.bound_indices(variances);
      }
    });
  }
  return result.as_block(step.work, order);
}

Block evaluate_is_max(const Step& step) {
  const Order order(step.work.rank, step.node.axes);
  const Dense x = step.dense(0, order);
  const Planes result = step.result(step.work.count());
  const std::int64_t rows = step.work.collapsed(step.node.axes).count();
  const std::int64_t length = result.count / rows;
  double* const largest = step.scratch.take(rows);
  double* const of_largest = step.scratch.take(rows);
  for_each_value_plane(result.planes, [&](int plane) {
    const bool has_errors = plane == 0 && result.planes > 1;
    max_rows({x[plane], x[kVariancePlane]}, rows, length, largest,
             has_errors ? of_largest : nullptr);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t first = row * length;
      for (std::int64_t i = first; i < first + length; ++i) {
        result[plane][i] = x[plane][i] == largest[row] ? 1 : 0;
      }
      if (!has_errors) continue;
      const std::span flags(result[kVariancePlane] + first, length);
      for (std::int64_t i = 0; i < length; ++i) {
        const double gap = largest[row] - x[0][first + i];
        const double variance = of_largest[row] + x[kVariancePlane][first + i];
        flags[i] = variance > 0 && gap * gap <= kDeviations * kDeviations * variance ? 1.0 / 9 : 0;
      }
      if (std::ranges::count(flags, 0.0) + 1 == length) std::ranges::fill(flags, 0.0);
    }
  });
  return result.as_block(step.work, order);
}

}  // namespace opsweep::graph
