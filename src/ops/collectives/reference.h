#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "judge/rank_inputs.h"
#include "ops/collectives/bounds.h"
#include "ops/collectives/collective.h"

namespace opsweep::collectives {

/// The source of a contiguous run of y.
struct Origin {
  /// Empty if the run is zeros. For a reduction, the group's first rank.
  std::optional<std::int64_t> rank;
  /// In that rank's x, in row-major order.
  std::int64_t position = 0;
  std::int64_t length = 0;
};

/// The reference y of one rank. It maps each position back to its source, independently of the
/// boxes that the transports send.
class Reference {
 public:
  /// The arguments must outlive it.
  Reference(const Collective& collective, std::int64_t rank, RankInputs& inputs);

  [[nodiscard]] Origin origin_of(std::int64_t position) const;

  /// Whether y has exactly one right value. False for a reduction of floats.
  [[nodiscard]] bool is_unique() const;
  /// Reads elements of y in their plain type. Requires is_unique(). A block float's values are
  /// those of x, not repacked.
  void read(std::int64_t first, std::int64_t count, std::byte* plain);
  /// For a reduction, collects the group's terms at consecutive positions of x. A complex element
  /// takes two entries.
  void read_terms(std::int64_t first_in_x, std::span<Terms> terms);

  /// All of y: in its plain type if is_unique(), and otherwise in f64 or c128.
  [[nodiscard]] Tensor tensor();

 private:
  // Undoes one join or one split, of `count` runs of `run` elements each.
  struct Step {
    bool is_join = false;
    std::int64_t run = 1;
    std::int64_t count = 1;
    /// For a join, the rank stride between runs. For a split, the index of the run that is kept.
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
