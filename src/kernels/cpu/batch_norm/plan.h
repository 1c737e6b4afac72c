#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/batch_norm/tile_kernels.h"
#include "ops/batch_norm/signatures.h"
#include "support/integers.h"

namespace opsweep::cpu::batch_norm {

using opsweep::batch_norm::Arguments;
using opsweep::batch_norm::Direction;

/// One dimension of x, grad and the output, or several merged where all three's strides allow.
struct Axis {
  std::int64_t size = 1;
  PerOperand<std::int64_t> strides{};
};

/// Innermost first.
using Axes = std::vector<Axis>;

/// The offset, in elements, of the position with this linear index over the axes.
std::int64_t offset_in(const Axes& axes, Operand operand, std::int64_t index);

/// A range of adjacent statistics (channels, in spatial mode), which go through all passes together
/// while their data is in cache.
struct Panel {
  std::int64_t first = 0;
  ColumnPattern pattern;

  [[nodiscard]] std::int64_t size() const { return pattern.statistics; }
};

struct Storage {
  std::byte* origin = nullptr;  ///< null for an operand that the call lacks
  DType dtype = DType::f32;
  std::int64_t element_bytes = 0;
  /// Whether each row is contiguous in memory.
  bool has_dense_rows = false;
};

/// Cuts a problem of any layout into panels. A panel is a matrix in which each column belongs to
/// one statistic. A row has the shape [pattern.fold steps along `run`][the panel's statistics][all
/// of `repeated`]. For example:
///
///     channels last, 64 channels    a row is a few pixels, and there is one panel
///     channels first, 7x7 planes    a row is some whole planes of one image
///     channels first, large planes  a row is a piece of a plane, and a panel is one channel
///
/// Nothing here depends on the number of threads, so neither does the order of any sum.
struct Plan {
  /// The call must have elements.
  explicit Plan(const Arguments& args);

  PerOperand<Storage> storage;
  /// Statistics are numbered in the order of x's memory. These are the dimensions of a parameter in
  /// that order, outermost first.
  std::vector<std::size_t> parameter_order;
  std::int64_t statistic_count;
  Axes statistics;
  /// The axes that each statistic reduces over, innermost first. `run` is traversed once for each
  /// position in `lines`.
  Axis repeated;
  Axis run;
  Axes lines;
  std::int64_t line_count = 1;
  /// The pattern of every panel but the last, which may have fewer statistics.
  ColumnPattern pattern;
  /// A panel's rows are summed in this many parts, which threads may share.
  std::int64_t parts = 1;

  [[nodiscard]] std::int64_t panel_count() const {
    return divide_up(statistic_count, pattern.statistics);
  }
  [[nodiscard]] Panel panel(std::int64_t index) const;
  /// The last row of a line may be short.
  [[nodiscard]] std::int64_t rows_per_line() const { return divide_up(run.size, pattern.fold); }
  [[nodiscard]] std::int64_t first_row_of(std::int64_t part) const {
    return line_count * rows_per_line() * part / parts;
  }
  [[nodiscard]] std::int64_t values_per_statistic() const {
    return line_count * run.size * repeated.size;
  }

  /// Whether this is a backward pass over dense f32 rows of 64 columns. Such rows are not folded,
  /// so that they are read in address order, which suits the hardware prefetcher best.
  [[nodiscard]] bool is_read_in_order() const;

 private:
  void choose_columns(Axes covered);
  void choose_fold();
  /// Whether a step along the axis is `stride` elements in every operand.
  [[nodiscard]] bool steps_by(const Axis& axis, std::int64_t stride) const;
  [[nodiscard]] bool is_dense(Operand operand) const;
};

}  // namespace opsweep::cpu::batch_norm
