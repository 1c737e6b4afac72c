#pragma once

#include <cstddef>
#include <cstdint>

#include "opsweep/tensor.h"

namespace opsweep::cpu {

/// A rectangle of a matrix that has constant row and column strides: the rest of a face, of a shard
/// or of a page. Its height does not depend on its column. Steps are in elements.
struct Cell {
  /// The start of the tile, if tiled.
  std::byte* base = nullptr;
  std::int64_t offset = 0;
  Extent extent;
  std::int64_t row_step = 0;
  std::int64_t column_step = 1;
};

/// Finds the cells of a box, which is taken as a stack of matrices.
class CellFinder {
 public:
  /// The arguments must outlive it.
  CellFinder(const Tensor& tensor, const Shape& corner, const Shape& extent);

  void select_matrix(std::int64_t matrix);
  /// The cell that starts at this row and column of the box. It may extend past the box.
  Cell at(std::int64_t row, std::int64_t column);

  /// Whether the box's matrices start at the corner of a tile.
  [[nodiscard]] bool starts_at_tile() const;

 private:
  const Tensor& tensor_;
  const Shape& corner_;
  const Shape& extent_;
  Extent start_;
  std::int64_t matrix_position_ = 0;
  std::int64_t tile_position_ = -1;
  std::byte* tile_ = nullptr;
};

/// The last two entries; a missing one is `absent`.
Extent last_two(const Shape& dims, std::int64_t absent);

/// Copies the top left `extent` of one cell to another. Block-float cells must start on a block
/// boundary, and their exponents are copied unchanged.
void copy_cell(DType dtype, const Cell& from, const Cell& to, Extent extent);

}  // namespace opsweep::cpu
