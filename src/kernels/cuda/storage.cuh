#pragma once

#include <algorithm>

#include "kernels/cuda/index_map.cuh"
#include "kernels/cuda/storage.h"

namespace opsweep::cuda {

/// An element's location. `run` counts the elements from it that are consecutive both in memory and
/// in position.
struct Place {
  std::byte* buffer;
  std::int64_t offset;
  std::int64_t run;
};

/// Locates a row and column of the padded tensor, folded to two dimensions. Not for strided
/// tensors. The run may include padding.
OPSWEEP_DEVICE Place locate_folded(const Storage& storage, std::int64_t row, std::int64_t column) {
  std::byte* buffer = storage.data;
  if (storage.sharding >= Sharding::height) {
    const Division down = divide(row, storage.shard_height);
    const Division across = divide(column, storage.shard_width);
    buffer = storage.buffers[down.quotient * storage.shards_across + across.quotient];
    row = down.remainder;
    column = across.remainder;
  }
  // A page is a row or a tile. Neither index is negative, so the divisions are shifts.
  const std::int64_t width = storage.shard_width.value;
  const auto y = static_cast<std::uint64_t>(row);
  const auto x = static_cast<std::uint64_t>(column);
  const bool is_tiled = storage.layout == Layout::tile;
  std::int64_t page = is_tiled ? y / kTileSide * (width / kTileSide) + x / kTileSide : y;
  if (storage.sharding == Sharding::interleaved) {
    const Division dealt = divide(page, storage.banks);
    buffer = storage.buffers[dealt.remainder];
    page = dealt.quotient;
  }
  if (!is_tiled) return {buffer, page * width + column, width - column};
  return {buffer, page * kTileElements + offset_in_tile(y % kTileSide, x % kTileSide),
          kFaceSide - static_cast<std::int64_t>(x % kFaceSide)};
}

OPSWEEP_DEVICE Place locate(const Storage& storage, std::int64_t position) {
  const std::int64_t mapped = storage.start + offset_of(position, storage.map);
  const std::int64_t run = run_length(position, storage.map);
  if (storage.is_strided()) return {storage.data, mapped, run};
  const auto [row, column] = divide(mapped, storage.width);
  const auto [matrix, matrix_row] = divide(row, storage.height);
  Place place = locate_folded(storage, matrix * storage.padded_height + matrix_row, column);
  place.run = std::min(std::min(place.run, run), storage.width.value - column);
  return place;
}

}  // namespace opsweep::cuda
