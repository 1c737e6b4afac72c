#pragma once

#include <cstdint>

#include "judge/error_map.h"
#include "support/integers.h"

namespace opsweep::evidence {

/// Where one mark lies.
struct Cell {
  std::int64_t position;
  /// Which matrix of the last two dimensions, and the row within it.
  std::int64_t matrix;
  std::int64_t row;
  std::int64_t column;
  /// In the padded, folded tensor.
  std::int64_t folded_row;
};

/// How an output's marks are laid out: as its tensor is, or as one row of groups.
inline Geometry geometry_of_marks(const ErrorMap::OutputErrors& output) {
  if (!output.grouping || !output.grouping->is_judged_whole) return output.tensor.geometry();
  return {{output.grouping->count}, DType::f32};
}

/// Visits the elements in row-major order, for as long as `visit` returns true, and returns whether
/// it always did.
template <class Visit>
bool all_cells(const Geometry& geometry, const Visit& visit) {
  const auto [height, width] = geometry.matrix();
  const std::int64_t padded_height = round_up(height, geometry.is_tiled() ? kTileSide : 1);
  Cell cell{};
  for (; cell.position < geometry.size(); ++cell.matrix) {
    for (cell.row = 0; cell.row < height; ++cell.row) {
      cell.folded_row = cell.matrix * padded_height + cell.row;
      for (cell.column = 0; cell.column < width; ++cell.column, ++cell.position) {
        if (!visit(cell)) return false;
      }
    }
  }
  return true;
}

}  // namespace opsweep::evidence
