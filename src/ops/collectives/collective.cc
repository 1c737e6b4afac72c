#include "ops/collectives/collective.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ops/collectives/signatures.h"
#include "opsweep/error.h"

namespace opsweep::collectives {
namespace {

std::size_t dimension_of(const Attributes& values, std::string_view name, const Shape& shape) {
  const double given = number(values, name);
  const auto rank = static_cast<double>(shape.size());
  if (shape.empty()) throw InvalidError(fmt::format("x is a scalar, which has no {}", name));
  if (given < -rank || given >= rank) {
    throw InvalidError(fmt::format("{} must be from {} to {} for shape {}, not {}", name, -rank,
                                   rank - 1, format_dims(shape), given));
  }
  return static_cast<std::size_t>(given < 0 ? given + rank : given);
}

MeshSpec mesh_of(Operation operation, const Attributes& values) {
  return opsweep::mesh_of(signatures().at(static_cast<std::size_t>(operation)), values).value();
}

void divide_dimension(Shape& shape, std::size_t dim, std::int64_t ranks) {
  if (shape[dim] % ranks != 0) {
    throw InvalidError(fmt::format("dimension {} has size {}, which {} ranks cannot share evenly",
                                   dim, shape[dim], ranks));
  }
  shape[dim] /= ranks;
}

}  // namespace

Collective::Collective(const Call& call)
    : Collective(operation_of(*call.signature), call.inputs.at(0).value().shape(),
                 call.attributes) {}

Collective::Collective(Operation kind, Shape shape, const Attributes& values)
    : MeshSpec(mesh_of(kind, values)), operation(kind), input_shape(std::move(shape)) {
  element_count(input_shape);
  switch (operation) {
    case Operation::mesh_shard: read_sharding(values); break;
    case Operation::all_gather: concat_dim = dimension_of(values, "dim", input_shape); break;
    case Operation::reduce_scatter:
      split_dim = dimension_of(values, "dim", input_shape);
      read_reduction(values);
      break;
    case Operation::all_reduce: read_reduction(values); break;
    case Operation::all_to_all:
      split_dim = dimension_of(values, "split_dim", input_shape);
      concat_dim = dimension_of(values, "concat_dim", input_shape);
      break;
    case Operation::broadcast: read_root(values); break;
    case Operation::collective_permute: read_pairs(values); break;
  }
  derive_shapes();
}

void Collective::read_reduction(const Attributes& values) {
  reduction = Reduction::sum;
  if (has_choice(values, "reduce_type", "min")) reduction = Reduction::min;
  if (has_choice(values, "reduce_type", "max")) reduction = Reduction::max;
}

void Collective::read_root(const Attributes& values) {
  const double given = number(values, "root");
  if (given < 0 || given >= static_cast<double>(group_size())) {
    throw InvalidError(fmt::format("root is a position in the group, from 0 to {}, not {}",
                                   group_size() - 1, given));
  }
  root = static_cast<std::int64_t>(given);
}

void Collective::read_pairs(const Attributes& values) {
  const std::vector<std::int64_t> ends = integers(values, "source_target_pairs");
  std::set<std::pair<bool, std::int64_t>> seen;
  for (std::size_t i = 0; i < ends.size(); ++i) {
    const bool is_target = i % 2 == 1;
    if (ends[i] < 0 || ends[i] >= group_size()) {
      throw InvalidError(
          fmt::format("source_target_pairs holds positions in the group, from 0 to {}, not {}",
                      group_size() - 1, ends[i]));
    }
    if (!seen.emplace(is_target, ends[i]).second) {
      throw InvalidError(fmt::format("source_target_pairs has {} as a {} twice", ends[i],
                                     is_target ? "target" : "source"));
    }
    if (is_target) source_target_pairs.emplace_back(ends[i - 1], ends[i]);
  }
}

void Collective::read_sharding(const Attributes& values) {
  to_full = has_choice(values, "shard_direction", "shard_to_full");
  is_maximal = has_choice(values, "shard_type", "maximal");
  is_manual = has_choice(values, "shard_type", "manual");
  shard_dims.assign(mesh.shape().size(), kReplicated);
  if (!has_choice(values, "shard_type", "devices")) return;
  // A `dim` that could be turned into shard_dims has been.
  if (values.contains("dim")) {
    dimension_of(values, "dim", input_shape);
    throw InvalidError("dim is short for shard_dims; give one of them");
  }
  shard_dims = integers(values, "shard_dims");
  if (shard_dims.size() != mesh.shape().size()) {
    throw InvalidError(fmt::format("shard_dims {} needs one entry for each axis of mesh {}",
                                   format_dims(shard_dims), format_dims(mesh.shape())));
  }
  for (const std::int64_t dim : shard_dims) {
    if (dim >= kReplicated && dim < std::ssize(input_shape)) continue;
    throw InvalidError(
        fmt::format("shard_dims holds dimensions of shape {}, or -1 to replicate, not {}",
                    format_dims(input_shape), dim));
  }
}

void Collective::derive_shapes() {
  Shape pieces(input_shape.size(), 1);
  for (std::size_t axis = 0; axis < shard_dims.size(); ++axis) {
    if (shard_dims[axis] != kReplicated) pieces[shard_dims[axis]] *= mesh.shape()[axis];
  }
  piece = input_shape;
  if (split_dim) divide_dimension(piece, *split_dim, group_size());
  for (std::size_t d = 0; d < piece.size() && !to_full; ++d) divide_dimension(piece, d, pieces[d]);
  output_shape = piece;
  if (concat_dim) output_shape[*concat_dim] *= group_size();
  for (std::size_t d = 0; d < piece.size() && to_full; ++d) output_shape[d] *= pieces[d];
  element_count(output_shape);
}

std::int64_t Collective::first_replica(std::int64_t rank) const {
  Shape coordinates = mesh.coordinates(rank);
  for (std::size_t axis = 0; axis < shard_dims.size(); ++axis) {
    if (shard_dims[axis] == kReplicated) coordinates[axis] = 0;
  }
  return mesh.rank_at(coordinates);
}

std::int64_t Collective::first_with_input_of(std::int64_t rank) const {
  if (operation != Operation::mesh_shard || is_manual) return rank;
  if (!to_full) return 0;
  return is_maximal ? rank : first_replica(rank);
}

std::int64_t Collective::first_with_result_of(std::int64_t rank) const {
  switch (operation) {
    case Operation::all_gather:
    case Operation::all_reduce:
    case Operation::broadcast: return group(rank).front();
    case Operation::mesh_shard:
      if (is_manual || (is_maximal && !to_full)) return rank;
      return to_full ? 0 : first_replica(rank);
    default: return rank;
  }
}

bool Collective::regroups_blocks() const {
  if (piece.empty() || piece.back() % kBlockElements == 0) return false;
  return piece.back() != input_shape.back() || piece.back() != output_shape.back();
}

}  // namespace opsweep::collectives
