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
/// So many rows share one load of the columns' terms, and one addition to their sums.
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

/// The padding takes whole vectors past the end, and keeps arrays out of each other's cache sets.
template <class Real>
struct alignas(kCacheLine) Line : std::array<Real, kMaxWidth + 3 * kColumnStep> {};

template <class Real>
struct Columns {
  std::array<Line<Real>, kTerms> terms;
  std::array<Line<Real>, 2> sums;
  Real floor;
  /// NaN for none, so that a y that overflows still lies below it.
  Real ceiling;
};

/// Which statistic each column has: `repeat` neighbours share one, and after `statistics` of them
/// the pattern starts again, `fold` times in all.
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
  /// Bytes from a row of an input to the one that is prefetched meanwhile, which need not exist.
  /// Zero for none.
  std::int64_t prefetch_distance = 0;
};

template <class Real>
struct TileKernels {
  void (*run)(Pass pass, bool has_activation, const Tile& tile, Columns<Real>& columns);
  /// Gives each column the value of its statistic.
  void (*spread)(const ColumnPattern& pattern, const double* values, Real* columns);
  /// Adds each column to the total of its statistic, and clears it.
  void (*collect)(const ColumnPattern& pattern, Real* columns, double* totals);
};

/// Arithmetic in f32 on operands that all have this type. The terms must be finite.
TileKernels<float> fast_kernels(DType dtype);

/// Arithmetic in f64 on f32 operands, where no square or product can leave the range.
TileKernels<double> wide_kernels();

}  // namespace opsweep::cpu::batch_norm
