#pragma once

#include <optional>
#include <span>

#include "graph/block.h"
#include "graph/loops.h"

/// The evaluation of one node within one box.
namespace opsweep::graph {

enum class Detail : std::uint8_t {
  /// Variances alone. Those of products may come out lower, which spares time.
  variances,
  samples,
  /// Samples, which also rein in the variances wherever those have outgrown them.
  deep,
};

/// An operand of a contraction, as a stack of matrices.
struct Packed {
  std::optional<Box> box;
  bool is_transposed = false;
  Scratch memory;
  std::optional<Dense> planes;
  // In f32, each with the factor that restores it.
  std::pair<const float*, double> squares;
  std::pair<const float*, double> variances;
};

/// What one thread keeps of a node from tile to tile.
struct NodeMemory {
  Scratch result;
  std::array<Packed, 2> packed;
};

struct Step {
  const Graph& graph;
  NodeId id;
  const Node& node;
  const Rounding& rounding;
  /// Of the first operand.
  double lowest;
  Detail detail;
  /// Of the result.
  int planes;
  const Box& work;
  std::span<const Block> operands;
  NodeMemory& memory;
  Scratch& scratch;

  [[nodiscard]] Dense dense(std::size_t operand, const Order& order) const {
    return {operands[operand], order, planes, scratch};
  }
  [[nodiscard]] Planes result(std::int64_t count, int more_planes = 0) const {
    return Planes::take(memory.result, count, planes + more_planes);
  }
  [[nodiscard]] std::uint64_t seed(int plane) const {
    return mix(mix(static_cast<std::uint64_t>(id) + 1) + plane);
  }
  /// Adds the node's own errors to variances and samples that have those of its operands.
  void add_errors(const Planes& result, OwnErrors errors) const;
};

/// The planes of values and samples, which are computed alike.
template <class Visit>
void for_each_value_plane(int planes, const Visit& visit) {
  for (int plane = 0; plane < planes; ++plane) {
    if (plane != kVariancePlane) visit(plane);
  }
}

Block evaluate_leaf(const Step& step);
Block evaluate_move(const Step& step);
Block evaluate_elementwise(const Step& step);
Block evaluate_scan(const Step& step);
Block evaluate_is_max(const Step& step);
Block evaluate_sort(const Step& step);
Block evaluate_gather(const Step& step);
Block evaluate_scatter(const Step& step);

/// A reduction over some of its terms. Unless it is exact, a sum has two more planes: M and Q.
struct Totals {
  Planes planes;
  Order order;
};

int total_planes(const Node& node, int planes);
Totals reduce_rows(const Step& step);
Totals contract(const Step& step);
/// Adds the totals of further terms, which are in the same order.
void add_totals(const Node& node, const Planes& totals, const Planes& more);
/// Once they have all terms. The step's operands are not read.
void finish_totals(const Step& step, const Planes& totals);

}  // namespace opsweep::graph
