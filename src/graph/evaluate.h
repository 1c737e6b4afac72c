#pragma once

#include <functional>
#include <span>

#include "graph/schedule.h"

namespace opsweep::graph {

struct Tile {
  std::size_t output;
  Box box;
  std::int64_t number;
  /// Of this output.
  std::int64_t total;
};

/// Runs for one tile at a time, in their order. Returns whether to go on.
using Delivery = std::function<bool()>;

struct TileHandlers {
  /// Runs on any thread, while the block is valid.
  std::function<Delivery(const Tile&, const Block&, Scratch&)> visit;
  /// If set, the other tiles are left out.
  std::function<bool(const Tile&)> wants;
  /// If set, it is told the share that is done, on the calling thread. It may throw.
  std::function<void(double)> on_progress;
};

/// The inputs must be strided, and have the shapes of the input nodes. Throws InvalidError if the
/// graph takes an index that is out of range.
void evaluate(const Model& model, const Schedule& schedule, std::span<const Tensor> inputs,
              const TileHandlers& handlers);

}  // namespace opsweep::graph
