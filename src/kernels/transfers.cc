#include "kernels/transfers.h"

#include <map>

namespace opsweep {
namespace {

using collectives::Collective;
using collectives::kReplicated;
using collectives::Operation;

// Where a rank's piece lies in the full tensor. Of two axes on one dimension, the first is major.
Shape shard_corner(const Collective& collective, std::int64_t rank) {
  const Shape coordinates = collective.mesh.coordinates(rank);
  Shape corner(collective.piece.size());
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    const std::int64_t dim = collective.shard_dims[axis];
    if (dim == kReplicated) continue;
    corner[dim] =
        corner[dim] * collective.mesh.shape()[axis] + coordinates[axis] * collective.piece[dim];
  }
  return corner;
}

bool holds_same_replica(const Collective& collective, std::int64_t rank, std::int64_t other) {
  for (std::size_t axis = 0; axis < collective.shard_dims.size(); ++axis) {
    if (collective.shard_dims[axis] != kReplicated) continue;
    if (collective.mesh.position(rank, axis) != collective.mesh.position(other, axis)) return false;
  }
  return true;
}

std::vector<Transfer> shard_transfers(const Collective& collective, std::int64_t rank) {
  const Shape origin(collective.piece.size());
  if (collective.is_maximal) {
    if (!collective.to_full && rank != 0) return {};
    return {{0, origin, origin}};
  }
  if (!collective.to_full) return {{rank, shard_corner(collective, rank), origin}};
  std::vector<Transfer> transfers;
  for (std::int64_t source = 0; source < collective.mesh.size(); ++source) {
    if (!holds_same_replica(collective, rank, source)) continue;
    transfers.push_back({source, origin, shard_corner(collective, source)});
  }
  return transfers;
}

Shape corner_along(const Shape& piece, std::optional<std::size_t> dim, std::int64_t turn) {
  Shape corner(piece.size());
  if (dim) corner[*dim] = turn * piece[*dim];
  return corner;
}

}  // namespace

std::vector<Transfer> transfers_to(const Collective& collective, std::int64_t rank) {
  if (collective.operation == Operation::mesh_shard) return shard_transfers(collective, rank);
  const std::vector<std::int64_t> group = collective.group(rank);
  const std::int64_t position = collective.position(rank);
  std::vector<Transfer> transfers;
  const auto receive_from = [&](std::int64_t source) {
    transfers.push_back({group[source],
                         corner_along(collective.piece, collective.split_dim, position),
                         corner_along(collective.piece, collective.concat_dim, source)});
  };
  if (collective.operation == Operation::broadcast) {
    receive_from(collective.root);
  } else if (collective.operation == Operation::collective_permute) {
    for (const auto& [source, target] : collective.source_target_pairs) {
      if (target == position) receive_from(source);
    }
  } else {
    for (std::int64_t source = 0; source < std::ssize(group); ++source) receive_from(source);
  }
  return transfers;
}

void for_each_result(const Collective& collective, const Call& call,
                     const std::function<void(const std::vector<Part>&, const Tensor&)>& assemble,
                     const std::function<void(const Tensor&, const Tensor&)>& copy) {
  if (element_count(collective.output_shape) == 0) return;
  std::map<std::int64_t, Tensor> finished;
  for (std::int64_t rank = 0; rank < collective.mesh.size(); ++rank) {
    const std::optional<Tensor>& y = call.outputs[rank];
    if (!y) continue;
    const auto [twin, is_new] = finished.emplace(collective.first_with_result_of(rank), *y);
    if (!is_new) {
      copy(twin->second, *y);
      continue;
    }
    std::vector<Part> parts;
    for (Transfer& transfer : transfers_to(collective, rank)) {
      parts.push_back(
          {*call.inputs[transfer.source], std::move(transfer.from), std::move(transfer.to)});
    }
    assemble(parts, *y);
  }
}

Geometry message_geometry(const Collective& collective, DType dtype) {
  if (!is_block_float(dtype)) return {collective.piece, dtype};
  if (collective.regroups_blocks()) return {collective.piece, DType::f32};
  return {collective.piece, dtype, {.layout = Layout::tile}};
}

}  // namespace opsweep
