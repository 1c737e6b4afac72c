#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/stores.h"
#include "opsweep/dtype.h"

/// The vector loops of batch norm. They see a tile of rows in which each column belongs to one
/// statistic, and know nothing of shapes or strides.
namespace opsweep::cpu::batch_norm {

inline constexpr std::int64_t kMaxWidth = 2048;
/// Widths that are multiples of this need no partial vectors on any instruction set.
inline constexpr std::int64_t kColumnStep = 32;
/// The row unroll factor: this many rows share one load of the columns' terms, and one addition to
/// their sums.
inline constexpr std::int64_t kRowStep = 4;

enum Operand : std::uint8_t { kX, kGrad, kOut, kOperandCount };

template <class T>
using PerOperand = std::array<T, kOperandCount>;

/// With d = x - center, y = slope * d + intercept, and g the gradient that passes the activation:
enum class Pass : std::uint8_t {
  moments,         ///< sums d and d * d
  gradient_sums,   ///< sums g and g * d * inv_std
  normalise,       ///< writes y
  input_gradient,  ///< writes slope * g + dx_slope * d + dx_intercept
};

enum Term : std::uint8_t { kCenter, kSlope, kIntercept, kInvStd, kDxSlope, kDxIntercept, kTerms };

/// The padding lets whole vectors run past the end, and keeps the arrays from mapping to the same
/// cache sets.
template <class Real>
struct alignas(kCacheLine) Line : std::array<Real, kMaxWidth + 3 * kColumnStep> {};

template <class Real>
struct Columns {
  std::array<Line<Real>, kTerms> terms;
  std::array<Line<Real>, 2> sums;
  Real floor;
  /// NaN if there is no upper limit. With infinity, a y that overflows would count as clamped.
  Real ceiling;
};

/// Maps columns to statistics: `repeat` adjacent columns share a statistic, and after `statistics`
/// such runs the pattern starts again, `fold` times in all.
struct ColumnPattern {
  std::int64_t fold = 1;
  std::int64_t statistics = 1;
  std::int64_t repeat = 1;

  [[nodiscard]] std::int64_t period() const { return statistics * repeat; }
  [[nodiscard]] std::int64_t width() const { return fold * period(); }
};

/// One operand's part of a tile. The pitch is in bytes.
struct Rows {
  std::byte* data = nullptr;
  std::int64_t pitch = 0;
};

struct Tile {
  PerOperand<Rows> operands;
  std::int64_t rows = 0;
  std::int64_t width = 0;
  Stores stores = Stores::cached;
  /// How far ahead of the current input row to prefetch, in bytes; zero for no prefetching. The
  /// address may lie past the operand.
  std::int64_t prefetch_distance = 0;
};

template <class Real>
struct TileKernels {
  void (*run)(Pass pass, bool has_activation, const Tile& tile, Columns<Real>& columns);
  /// Broadcasts each statistic's value to its columns.
  void (*spread)(const ColumnPattern& pattern, const double* values, Real* columns);
  /// Adds each column's accumulator to the total of its statistic, and zeroes the accumulator.
  void (*collect)(const ColumnPattern& pattern, Real* columns, double* totals);
};

/// Arithmetic in f32 on operands that all have this type. The terms must be finite.
TileKernels<float> fast_kernels(DType dtype);

/// Arithmetic in f64 on f32 operands, so that no square or product can overflow or underflow.
TileKernels<double> wide_kernels();

}  // namespace opsweep::cpu::batch_norm
