#include "graph/tiling.h"

#include <algorithm>

#include "support/integers.h"

namespace opsweep::graph {
namespace {

// For all tiles. Memory is that of one tile, in doubles.
struct Estimate {
  double work = 0;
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
  for (const std::int64_t factor : {2, 3, 5}) {
    if (size % factor == 0) return size / factor;
  }
  return divide_up(size, 2);
}

class Tiler {
 public:
  Tiler(const Model& model, Detail detail, Stage& stage)
      : model_(model), detail_(detail), stage_(stage), room_(detail == Detail::variances ? 1 : 4) {}

  std::optional<NodeId> choose() {
    stage_.tile = stage_.space;
    const Estimate whole = estimate();
    Estimate now = whole;
    while (now.cached > kCache * room_ || is_too_large(now)) {
      if (!divide(now)) break;
    }
    stage_.work = now.work;
    stage_.bytes_per_thread = now.memory() * sizeof(double);
    return is_too_large(now) ? largest_member() : repeated_member(whole, now);
  }

 private:
  static constexpr double kCache = 48 << 10;
  static constexpr double kMostCached = 1 << 20;
  static constexpr double kMostPacked = 1 << 23;

  [[nodiscard]] const Node& member(std::size_t i) const { return model_.graph[stage_.members[i]]; }
  [[nodiscard]] double planes(NodeId id) const { return planes_of(model_.roundings[id], detail_); }
  [[nodiscard]] bool is_too_large(const Estimate& cost) const {
    return cost.cached > kMostCached * room_ || cost.packed > kMostPacked * room_;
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
          cost.work += times * count * (is_kept ? 0.3 + 1.2 / run : 1.5);
          cost.packed += count * (planes(node.operands[k]) + 1);
        } else {
          elements = std::max(elements, count);
          scratch += count * planes(stage_.members[i]);
        }
      }
      cost.own_work[i] =
          times * (elements * work_per_element(node) + (is_heavy(node) ? results : 0));
      cost.work += cost.own_work[i] + times * kWorkPerCall;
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

  // Along the axis that adds the least work, and the outermost of equals.
  bool divide(Estimate& now) {
    constexpr double kWorthThreads = 3e5;
    const bool wants_threads = now.work > kWorthThreads * now.tiles && now.tiles < 16;
    const double growth = is_too_large(now) ? 1.7
                          : !wants_threads  ? 1.06
                          : now.tiles < 4   ? 1.3
                                            : 1.12;
    std::optional<std::pair<std::size_t, Estimate>> best;
    for (std::size_t d = 0; d < stage_.tile.size(); ++d) {
      if (stage_.tile[d] == 1) continue;
      const std::int64_t size = std::exchange(stage_.tile[d], divided(stage_.tile[d]));
      Estimate cost = estimate();
      stage_.tile[d] = size;
      const bool shrinks = cost.cached < 0.95 * now.cached || cost.memory() < 0.9 * now.memory();
      const double most = best ? 0.99 * best->second.work : growth * now.work;
      if (shrinks && cost.work < most) best.emplace(d, std::move(cost));
    }
    if (!best) return false;
    stage_.tile[best->first] = divided(stage_.tile[best->first]);
    now = std::move(best->second);
    return true;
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
