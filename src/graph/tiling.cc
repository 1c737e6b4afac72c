#include "graph/tiling.h"

#include <algorithm>
#include <cmath>

#include "support/integers.h"

namespace opsweep::graph {
namespace {

// For all tiles. Memory is that of one tile, in doubles.
struct Estimate {
  double work = 0;
  double product_work = 0;
  /// What each tile writes and reads again.
  double cached = 0;
  /// The operands of products, which OpenBLAS takes through the cache by itself.
  double packed = 0;
  double tiles = 1;
  /// For each member, without the copies of its operands.
  std::vector<double> own_work;

  [[nodiscard]] double memory() const { return cached + packed; }
};

bool is_heavy(const Node& node) { return node.primitive >= Primitive::sum; }

// In units of about a nanosecond, as measured on one core with AVX-512.
double work_per_element(const Node& node) {
  using enum Primitive;
  switch (node.primitive) {
    case view: return 0;
    case merge: return 0.2;
    case contraction: return 1.0 / 24;
    case function:
    case sort:
    case argsort: return 20;
    case gather:
    case scatter: return 5;
    default: return 1;
  }
}

// A divisor keeps tiles from straddling the axes that a reshape has joined.
std::int64_t divided(std::int64_t size) {
  for (const std::int64_t factor : {2, 3}) {
    if (size % factor == 0) return size / factor;
  }
  return divide_up(size, 2);
}

class Tiler {
 public:
  Tiler(const Model& model, Detail detail, Stage& stage)
      : model_(model), detail_(detail), stage_(stage), room_(detail == Detail::variances ? 1 : 4) {}

  // Divides one axis after another, and keeps the best tile on that way.
  std::optional<NodeId> choose() {
    constexpr int kMostStepsWithoutGain = 2;
    Shape best_tile = stage_.tile = stage_.space;
    const Estimate whole = estimate();
    Estimate best = whole;
    for (int steps = 0; best.cached > kCache * room_ || best.work > kWorthThreads * best.tiles;) {
      std::optional<Estimate> next = divide();
      if (!next) break;
      if (score(*next) < score(best)) {
        best = std::move(*next);
        best_tile = stage_.tile;
        steps = 0;
      } else if (++steps == kMostStepsWithoutGain) {
        break;
      }
    }
    stage_.tile = best_tile;
    stage_.work = best.work;
    stage_.bytes_per_thread = best.memory() * sizeof(double);
    return excess(best) > 1 ? largest_member() : repeated_member(whole, best);
  }

 private:
  static constexpr double kWorthThreads = 1e5;
  static constexpr double kCache = 64 << 10;
  static constexpr double kMostCached = 1 << 20;
  static constexpr double kMostPacked = 1 << 24;

  [[nodiscard]] const Node& member(std::size_t i) const { return model_.graph[stage_.members[i]]; }
  [[nodiscard]] double planes(NodeId id) const { return planes_of(model_.roundings[id], detail_); }
  // Its memory over the limit.
  [[nodiscard]] double excess(const Estimate& cost) const {
    return std::max(cost.cached / kMostCached, cost.packed / kMostPacked) / room_;
  }
  // The work, weighted for leaving the cache, for idle threads and for memory past the limit.
  [[nodiscard]] double score(const Estimate& cost) const {
    const double spilled = std::clamp(std::log2(cost.cached / (kCache * room_)), 0.0, 4.0);
    const double idle = cost.work > kWorthThreads * cost.tiles ? 1 / cost.tiles : 0;
    return (cost.work + 0.1 * spilled * (cost.work - cost.product_work)) * (1 + idle) *
           (excess(cost) > 1 ? 2 * excess(cost) : 1);
  }
  [[nodiscard]] bool may_be_stored(std::size_t i) const {
    if (is_leaf(member(i).primitive) || member(i).primitive == Primitive::view) return false;
    return stage_.members[i] != stage_.root || (stage_.output && is_reduction(member(i).primitive));
  }

  Estimate estimate() {
    constexpr double kWorkPerCall = 300;
    const Graph& graph = model_.graph;
    Estimate cost{.tiles = static_cast<double>(stage_.tile_count())};
    stage_.find_work(graph, stage_.tile_at(0), boxes_);
    stage_.find_work(graph, stage_.tile_at(cost.tiles > 1 ? 1 : 0), next_boxes_);
    // What two tiles share is kept for as many as lie along the innermost axis that is divided.
    double run = 1;
    for (std::size_t d = 0; d < stage_.space.size(); ++d) {
      if (stage_.tile[d] < stage_.space[d])
        run = static_cast<double>(divide_up(stage_.space[d], stage_.tile[d]));
    }
    // The last tile along an axis may be smaller.
    const auto tile = static_cast<double>(element_count(stage_.tile));
    const double whole_tiles = static_cast<double>(element_count(stage_.space)) / tile;
    double most_scratch = 0;
    cost.own_work.resize(boxes_.size());
    for (std::size_t i = 0; i < boxes_.size(); ++i) {
      const std::optional<Box>& box = boxes_[i] ? boxes_[i] : next_boxes_[i];
      const Node& node = member(i);
      if (!box || node.primitive == Primitive::view) continue;
      const double times = whole_tiles / (boxes_[i] == next_boxes_[i] ? run : 1);
      const auto results = static_cast<double>(
          is_reduction(node.primitive) ? box->collapsed(node.axes).count() : box->count());
      double elements = static_cast<double>(box->count());
      double scratch = 0;
      for (std::size_t k = node.primitive == Primitive::gather ? 1 : 0; k < node.operands.size();
           ++k) {
        const Box read = operand_box(graph, node, *box, k);
        const auto count = static_cast<double>(read.count());
        if (node.primitive == Primitive::contraction) {
          const bool is_kept =
              next_boxes_[i] && read == operand_box(graph, node, *next_boxes_[i], k);
          // OpenBLAS copies even an operand that is kept, which is slow unless it is in the cache.
          const double packing =
              times * count * ((count > 4 * kCache ? 1.5 : 1) + (is_kept ? 1 / run : 1));
          cost.work += packing;
          cost.product_work += packing;
          cost.packed += count * (planes(node.operands[k]) + 1);
        } else {
          elements = std::max(elements, count);
          scratch += count * planes(stage_.members[i]);
        }
      }
      cost.own_work[i] =
          times * (elements * work_per_element(node) + (is_heavy(node) ? results : 0));
      cost.work += cost.own_work[i] + times * kWorkPerCall;
      if (node.primitive == Primitive::contraction)
        cost.product_work += times * elements * work_per_element(node);
      if (node.primitive == Primitive::merge) {
        cost.packed += scratch;
      } else {
        cost.cached += results * planes(stage_.members[i]) * (is_heavy(node) ? 2 : 1);
        most_scratch = std::max(most_scratch, scratch / 2);
      }
    }
    if (stage_.output) {
      // The checks.
      cost.work += whole_tiles * (2 * tile + kWorkPerCall);
      most_scratch = std::max(most_scratch, tile * (planes(stage_.root) + 2));
    }
    cost.cached += most_scratch;
    // Short rows waste cache lines.
    if (!stage_.tile.empty() && stage_.tile.back() < stage_.space.back()) {
      cost.work *= 1 + 2 / static_cast<double>(stage_.tile.back());
    }
    return cost;
  }

  // Along the axis that scores best, and the outermost of equals.
  std::optional<Estimate> divide() {
    std::optional<Estimate> best;
    std::size_t axis = 0;
    for (std::size_t d = 0; d < stage_.tile.size(); ++d) {
      if (stage_.tile[d] == 1) continue;
      const std::int64_t size = std::exchange(stage_.tile[d], divided(stage_.tile[d]));
      Estimate cost = estimate();
      stage_.tile[d] = size;
      if (best && score(cost) > 0.99 * score(*best)) continue;
      best = std::move(cost);
      axis = d;
    }
    if (best) stage_.tile[axis] = divided(stage_.tile[axis]);
    return best;
  }

  // That which reads the most even for a single result. A reduction goes before all others.
  std::optional<NodeId> largest_member() {
    constexpr double kLeastRead = 1 << 12;
    const Box one = Box::whole(Shape(stage_.space.size(), 1));
    stage_.find_work(model_.graph, one, boxes_);
    std::optional<NodeId> chosen;
    std::pair<bool, double> most{false, 0};
    for (std::size_t i = 0; i < boxes_.size(); ++i) {
      if (!boxes_[i] || !may_be_stored(i)) continue;
      double read = 0;
      for (std::size_t k = 0; k < member(i).operands.size(); ++k) {
        read += static_cast<double>(operand_box(model_.graph, member(i), *boxes_[i], k).count());
      }
      const std::pair merit(is_reduction(member(i).primitive), read);
      if (read < kLeastRead || merit < most) continue;
      chosen = stage_.members[i];
      most = merit;
    }
    return chosen;
  }

  [[nodiscard]] std::optional<NodeId> repeated_member(const Estimate& whole,
                                                      const Estimate& now) const {
    double repeated = 0;
    std::optional<NodeId> last;
    for (std::size_t i = 0; i < now.own_work.size(); ++i) {
      if (!may_be_stored(i) || now.own_work[i] < 1.5 * whole.own_work[i]) continue;
      repeated += now.own_work[i] - whole.own_work[i];
      last = stage_.members[i];
    }
    return repeated > whole.work / 2 ? last : std::nullopt;
  }

  const Model& model_;
  Detail detail_;
  Stage& stage_;
  // Samples take so many planes that tiles of the usual size would have too few elements.
  double room_;
  std::vector<std::optional<Box>> boxes_;
  std::vector<std::optional<Box>> next_boxes_;
};

}  // namespace

std::optional<NodeId> choose_tile(const Model& model, Detail detail, Stage& stage) {
  return Tiler(model, detail, stage).choose();
}

}  // namespace opsweep::graph
