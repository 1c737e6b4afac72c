#pragma once

#include <map>

#include "graph/compare.h"
#include "graph/evaluate.h"

namespace opsweep::graph {

/// One judgement of a call, by one model.
struct Attempt {
  Comparison comparison;
  Detail detail = Detail::variances;
  /// The largest error of any check, as a share of its limit.
  double worst_share = 0;

  [[nodiscard]] bool has_passed() const { return !comparison.kind && comparison.reason.empty(); }
  [[nodiscard]] bool is_open() const { return !comparison.kind && !comparison.reason.empty(); }
};

/// A reference with its tensors, in the form that the evaluator takes.
struct BoundReference {
  /// With the wanted outputs alone, and the types of the call's inputs.
  Graph graph;
  /// The call's inputs, the constants, and the wanted results.
  std::vector<Tensor> tensors;
  std::size_t first_result = 0;
  /// The call's output for each of the graph's.
  std::vector<std::size_t> outputs;

  /// Without results, all outputs are wanted. Throws InvalidError if a shape does not fit.
  BoundReference(const Reference& reference, const Operands& inputs, const Operands* results);
};

/// Judges one call by one reference, profile and arithmetic, in any detail.
class Trial {
 public:
  /// The reference and the call must outlive it.
  Trial(const BoundReference& reference, const Call& call, Criteria criteria);

  [[nodiscard]] const Criteria& criteria() const { return criteria_; }
  [[nodiscard]] const Model& model() const { return model_; }
  const Schedule& schedule(Detail detail);

  /// `wants` leaves tiles out, and `error_map` records every element.
  Attempt run(Detail detail, const std::function<bool(const Tile&)>& wants = {},
              ErrorMap* error_map = nullptr);
  /// For the tile that holds this element alone.
  Attempt run_around(const Element& element, Detail detail);

 private:
  [[nodiscard]] double largest_input() const;

  const BoundReference& reference_;
  const Call& call_;
  Criteria criteria_;
  Model model_;
  std::map<Detail, Schedule> schedules_;
};

}  // namespace opsweep::graph
