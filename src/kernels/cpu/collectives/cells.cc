#include "kernels/cpu/collectives/cells.h"

#include <algorithm>
#include <cstring>

namespace opsweep::cpu {
namespace {

// Rows that are not contiguous are copied in strips of this many columns, so that their cache lines
// survive from one row to the next.
constexpr std::int64_t kStripColumns = 64;
constexpr std::int64_t kExponentBytes = kTileElements / kBlockElements;

template <std::int64_t kBytes>
void copy_elements(const Cell& from, const Cell& to, Extent extent) {
  const std::byte* source = from.base + from.offset * kBytes;
  std::byte* target = to.base + to.offset * kBytes;
  const auto [height, width] = extent;
  const std::int64_t from_row = from.row_step * kBytes;
  const std::int64_t to_row = to.row_step * kBytes;
  if (from.column_step == 1 && to.column_step == 1 && width > 2) {
    if (from.row_step == width && to.row_step == width) {
      std::memcpy(target, source, height * width * kBytes);
      return;
    }
    for (std::int64_t row = 0; row < height; ++row) {
      std::memcpy(target + row * to_row, source + row * from_row, width * kBytes);
    }
    return;
  }
  const std::int64_t from_column = from.column_step * kBytes;
  const std::int64_t to_column = to.column_step * kBytes;
  for (std::int64_t strip = 0; strip < width; strip += kStripColumns) {
    const std::int64_t end = std::min(strip + kStripColumns, width);
    for (std::int64_t row = 0; row < height; ++row) {
      for (std::int64_t column = strip; column < end; ++column) {
        std::memcpy(target + row * to_row + column * to_column,
                    source + row * from_row + column * from_column, kBytes);
      }
    }
  }
}

void copy_blocks(int bits, const Cell& from, const Cell& to, Extent extent) {
  const std::int64_t whole_bytes = extent.width * bits / 8;
  for (std::int64_t row = 0; row < extent.height; ++row) {
    const std::int64_t from_offset = from.offset + row * kBlockElements;
    const std::int64_t to_offset = to.offset + row * kBlockElements;
    to.base[to_offset / kBlockElements] = from.base[from_offset / kBlockElements];
    const std::byte* source = from.base + kExponentBytes + from_offset * bits / 8;
    std::byte* target = to.base + kExponentBytes + to_offset * bits / 8;
    std::memcpy(target, source, whole_bytes);
    if (extent.width * bits % 8 != 0) target[whole_bytes] = source[whole_bytes] & std::byte{0xF};
  }
}

}  // namespace

Extent last_two(const Shape& dims, std::int64_t absent) {
  return {dims.size() < 2 ? absent : dims[dims.size() - 2], dims.empty() ? absent : dims.back()};
}

CellFinder::CellFinder(const Tensor& tensor, const Shape& corner, const Shape& extent)
    : tensor_(tensor), corner_(corner), extent_(extent), start_(last_two(corner, 0)) {}

void CellFinder::select_matrix(std::int64_t matrix) {
  const Extent size = tensor_.geometry().matrix();
  std::int64_t step = size.height * size.width;
  matrix_position_ = 0;
  for (std::int64_t d = std::ssize(extent_) - 3; d >= 0; --d) {
    std::int64_t index = corner_[d];
    if (extent_[d] > 1) {
      index += matrix % extent_[d];
      matrix /= extent_[d];
    }
    matrix_position_ += index * step;
    step *= tensor_.shape()[d];
  }
}

bool CellFinder::starts_at_tile() const {
  return tensor_.geometry().is_tiled() && start_.height % kTileSide == 0 &&
         start_.width % kTileSide == 0;
}

Cell CellFinder::at(std::int64_t row, std::int64_t column) {
  const Geometry& geometry = tensor_.geometry();
  const Extent size = geometry.matrix();
  row += start_.height;
  column += start_.width;
  const std::int64_t position = matrix_position_ + row * size.width + column;
  if (geometry.is_tiled()) {
    row %= kTileSide;
    column %= kTileSide;
    if (const std::int64_t corner = position - row * size.width - column;
        corner != tile_position_) {
      tile_position_ = corner;
      tile_ = tensor_.address(geometry.run_at(corner).start);
    }
    return {tile_,
            offset_in_tile(row, column),
            {kFaceSide - row % kFaceSide, kFaceSide - column % kFaceSide},
            kFaceSide};
  }
  const Run run = geometry.run_at(position);
  std::byte* const first = tensor_.address(run.start);
  if (geometry.placement().is_strided()) {
    const Extent steps = last_two(geometry.strides(), 1);
    return {first, 0, size, steps.height, steps.width};
  }
  if (!geometry.placement().is_sharded()) return {first, 0, {1, run.length}};
  const Extent shard = geometry.shard_shape();
  return {first, 0, {shard.height - position / size.width % shard.height, run.length}, shard.width};
}

void copy_cell(DType dtype, const Cell& from, const Cell& to, Extent extent) {
  if (is_block_float(dtype)) return copy_blocks(element_bits(dtype), from, to, extent);
  switch (element_bits(dtype) / 8) {
    case 1: return copy_elements<1>(from, to, extent);
    case 2: return copy_elements<2>(from, to, extent);
    case 4: return copy_elements<4>(from, to, extent);
    case 8: return copy_elements<8>(from, to, extent);
    default: return copy_elements<16>(from, to, extent);
  }
}

}  // namespace opsweep::cpu
