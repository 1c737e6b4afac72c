#pragma once

#include <map>

#include "graph/evaluate.h"
#include "graph/reference.h"

namespace opsweep::graph {

/// One judgement of a call, by one model.
struct Attempt {
  Comparison comparison;
  Detail detail = Detail::variances;
  /// The largest error of any check, as a share of its limit.
  double worst_share = 0;
  /// Set if an output is wrong by a factor alone: that factor, less one.
  std::optional<double> pure_scale;

  [[nodiscard]] bool has_passed() const { return !comparison.kind && comparison.reason.empty(); }
  [[nodiscard]] bool is_open() const { return !comparison.kind && !comparison.reason.empty(); }
};

/// Judges one call by one reference, profile and arithmetic, in any detail.
class Trial {
 public:
  /// The reference and the call must outlive it.
  Trial(const BoundReference& reference, const Call& call, Criteria criteria);

  [[nodiscard]] const Criteria& criteria() const { return criteria_; }
  [[nodiscard]] const Model& model() const { return model_; }
  const Schedule& schedule(Detail detail);

  [[nodiscard]] bool fits_in_memory(Detail detail);

  /// Throws std::bad_alloc unless it fits. `wants` leaves tiles out, and `error_map` records every
  /// element.
  Attempt run(Detail detail, const std::function<bool(const Tile&)>& wants = {},
              ErrorMap* error_map = nullptr);
  /// For about one in `step` of each output's tiles, and at least one.
  Attempt run_part(Detail detail, std::int64_t step);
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
