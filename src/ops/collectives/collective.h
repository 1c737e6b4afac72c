#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ops/call.h"
#include "ops/problem.h"

/// Operators over a mesh. Each rank has one input, x, and one output, y, of the same dtype.
namespace opsweep::collectives {

enum class Operation : std::uint8_t {
  mesh_shard,
  all_gather,
  reduce_scatter,
  all_reduce,
  all_to_all,
  broadcast,
  collective_permute,
};

enum class Reduction : std::uint8_t { sum, min, max };

/// In `shard_dims`, an axis of the mesh along which all ranks hold the same piece.
inline constexpr std::int64_t kReplicated = -1;

/// What a call asks for, with its attributes resolved.
struct Collective : MeshSpec {
  /// `shape` is that of one rank's x. Throws InvalidError, with the reason, if there is no such
  /// call.
  Collective(Operation kind, Shape shape, const Attributes& values);
  explicit Collective(const Call& call);

  [[nodiscard]] std::int64_t position(std::int64_t rank) const {
    return mesh.position(rank, cluster_axis);
  }
  [[nodiscard]] std::vector<std::int64_t> group(std::int64_t rank) const {
    return mesh.group(rank, cluster_axis);
  }

  /// The lowest rank whose x must equal this rank's. Only mesh_shard asks for equal inputs.
  [[nodiscard]] std::int64_t first_with_input_of(std::int64_t rank) const;
  /// The lowest rank whose y must equal this rank's.
  [[nodiscard]] std::int64_t first_with_result_of(std::int64_t rank) const;

  /// Whether rows are cut or joined within a block of 16, so that block floats get new exponents.
  [[nodiscard]] bool regroups_blocks() const;

  Operation operation;
  Shape input_shape;
  Shape output_shape;
  /// The box that one rank's x gives to one rank's y.
  Shape piece;
  /// The dimension of x that is dealt out over the group, and that of y along which pieces join.
  std::optional<std::size_t> split_dim;
  std::optional<std::size_t> concat_dim;
  std::optional<Reduction> reduction;
  /// These count positions in a group.
  std::int64_t root = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> source_target_pairs;

  // For mesh_shard.
  bool to_full = false;
  /// The whole tensor belongs on rank 0.
  bool is_maximal = false;
  /// Each rank's x is its own, and stays where it is.
  bool is_manual = false;
  /// For each axis of the mesh, the dimension that it divides, or kReplicated.
  Shape shard_dims;

 private:
  void read_reduction(const Attributes& values);
  void read_root(const Attributes& values);
  void read_pairs(const Attributes& values);
  void read_sharding(const Attributes& values);
  void derive_shapes();
  [[nodiscard]] std::int64_t first_replica(std::int64_t rank) const;
};

}  // namespace opsweep::collectives
