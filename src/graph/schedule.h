#pragma once

#include <optional>
#include <vector>

#include "graph/nodes.h"

/// How a graph is cut into stages, and each stage into tiles. It depends on the graph alone, so
/// that a verdict does not depend on the number of threads.
namespace opsweep::graph {

/// Nodes that are evaluated together, a tile at a time, while that tile is in the cache.
struct Stage {
  static constexpr int kStored = -1;

  NodeId root = 0;
  /// If there is none, the root is stored whole for later stages.
  std::optional<std::size_t> output;
  /// In the graph's order. Empty for an output that is stored already.
  std::vector<NodeId> members;
  /// For each operand of each member: its place among them, or kStored for an input or an earlier
  /// stage's root.
  std::vector<std::vector<int>> operands;
  /// What is tiled. For a reduction that is stored, it includes the terms.
  Shape space;
  Shape tile;
  /// In units of about a nanosecond, without samples.
  double work = 0;
  double bytes_per_thread = 0;
  /// The stored nodes that no later stage reads.
  std::vector<NodeId> last_reads;

  [[nodiscard]] std::int64_t tile_count() const;
  [[nodiscard]] Box tile_at(std::int64_t number) const;
  /// Gives each member's work for a tile, or nothing if the tile does not need that member.
  void find_work(const Graph& graph, const Box& box, std::vector<std::optional<Box>>& boxes) const;
};

struct Schedule {
  Detail detail;
  std::vector<Stage> stages;
  double work = 0;
  /// The part of the work that comes before any output's tile.
  double stored_work = 0;
  double peak_stored_bytes = 0;
  double peak_bytes_per_thread = 0;
};

inline int planes_of(const Rounding& rounding, Detail detail) {
  return rounding.is_exact             ? 1
         : detail == Detail::variances ? kFirstSamplePlane
                                       : kPlanesWithSamples;
}

Schedule make_schedule(const Model& model, Detail detail);

}  // namespace opsweep::graph
