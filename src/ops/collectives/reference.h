#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/collectives/bounds.h"
#include "ops/collectives/collective.h"
#include "ops/collectives/rank_inputs.h"

namespace opsweep::collectives {

/// Where a stretch of a y comes from.
struct Origin {
  /// Nothing for zeros. For a reduction, the first of the group.
  std::optional<std::int64_t> rank;
  /// In that rank's x, in row-major order.
  std::int64_t position = 0;
  std::int64_t length = 0;
};

/// The true y of one rank. It follows each position back to its origin, and knows nothing of the
/// boxes that transports send.
class Reference {
 public:
  /// The arguments must outlive it.
  Reference(const Collective& collective, std::int64_t rank, RankInputs& inputs);

  [[nodiscard]] Origin origin_of(std::int64_t position) const;

  /// False for a reduction of floats.
  [[nodiscard]] bool is_unique() const;
  /// Plain elements, where they are unique. A block float's are as they were in x.
  void read(std::int64_t first, std::int64_t count, std::byte* plain);
  /// For a reduction, what the group holds at positions of x: one entry for each real part.
  void read_terms(std::int64_t first_in_x, std::span<Terms> terms);

  /// All of y: plain elements where they are unique, and otherwise f64 or c128.
  [[nodiscard]] Tensor tensor();

 private:
  // Undoes one join or one split, of `count` runs of `run` elements each.
  struct Step {
    bool is_join = false;
    std::int64_t run = 1;
    std::int64_t count = 1;
    /// For a join, the ranks from one run to the next. For a split, the run that is kept.
    std::int64_t choice = 0;
  };

  void add_step(bool is_join, std::size_t dim, std::int64_t count, std::int64_t choice);
  void plan_shards(std::int64_t rank);
  void reduce_integers(const Origin& origin, std::byte* plain);

  const Collective& collective_;
  RankInputs& inputs_;
  DType dtype_;
  std::vector<std::int64_t> group_;
  std::optional<std::int64_t> first_source_;
  std::vector<Step> steps_;
  Shape shape_;  // once the steps so far are undone
  std::int64_t size_;
  std::vector<std::byte> plain_;
  std::vector<double> parts_;
};

}  // namespace opsweep::collectives
