#include "kernels/cpu/batch_norm/tile_kernels.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm/tile_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "tensor/half_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::batch_norm::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;
namespace halves = opsweep::HWY_NAMESPACE;

#include "kernels/cpu/batch_norm/formats-inl.h"

// One pass's maths for one vector of columns. Terms that a pass does not use are never loaded.
template <class Format, Pass kPass, bool kHasActivation>
class Maths {
 public:
  using Vector = typename Format::Vector;

  HWY_INLINE Maths(const Columns<typename Format::Real>& columns, std::int64_t column, Vector floor,
                   Vector ceiling)
      : center_(hn::LoadU(Format::kTag, &columns.terms[kCenter][column])),
        slope_(hn::LoadU(Format::kTag, &columns.terms[kSlope][column])),
        intercept_(hn::LoadU(Format::kTag, &columns.terms[kIntercept][column])),
        inv_std_(hn::LoadU(Format::kTag, &columns.terms[kInvStd][column])),
        dx_slope_(hn::LoadU(Format::kTag, &columns.terms[kDxSlope][column])),
        dx_intercept_(hn::LoadU(Format::kTag, &columns.terms[kDxIntercept][column])),
        floor_(floor),
        ceiling_(ceiling) {}

  /// What an element adds to the first sum, and the factor that makes its part of the second.
  [[nodiscard]] HWY_INLINE std::array<Vector, 2> summands(Vector x, Vector grad) const {
    const Vector d = x - center_;
    if constexpr (kPass == Pass::moments) return {d, d};
    return {passing(d, grad), d * inv_std_};
  }

  [[nodiscard]] HWY_INLINE Vector result(Vector x, Vector grad) const {
    const Vector d = x - center_;
    if constexpr (kPass == Pass::input_gradient) {
      return hn::MulAdd(slope_, passing(d, grad), hn::MulAdd(dx_slope_, d, dx_intercept_));
    }
    const Vector y = hn::MulAdd(slope_, d, intercept_);
    if constexpr (!kHasActivation) return y;
    // Min and Max may drop a NaN.
    return hn::IfThenElse(y < floor_, floor_, hn::IfThenElse(y > ceiling_, ceiling_, y));
  }

 private:
  [[nodiscard]] HWY_INLINE Vector passing(Vector d, Vector grad) const {
    if constexpr (!kHasActivation) return grad;
    const Vector y = hn::MulAdd(slope_, d, intercept_);
    return hn::IfThenElseZero(hn::And(floor_ < y, y < ceiling_), grad);
  }

  Vector center_, slope_, intercept_, inv_std_, dx_slope_, dx_intercept_, floor_, ceiling_;
};

template <class Format, Pass kPass, bool kHasActivation>
class TileLoop {
 public:
  using Real = typename Format::Real;

  static HWY_NOINLINE void run(const Tile& tile, Columns<Real>& columns) {
    TileLoop loop(tile, columns);
    const std::int64_t width = tile.width;
    for (std::int64_t left = tile.rows; left > 0; left -= kRowStep) {
      std::int64_t column = 0;
      if (left >= kRowStep) {
        for (; column + kStep <= width; column += kStep) loop.step(column, kRowStep, kStep);
      }
      for (; column < width; column += kStep) {
        loop.step(column, std::min(left, kRowStep), std::min(width - column, kStep));
      }
      for (Rows& rows : loop.operands_) rows.data += kRowStep * rows.pitch;
    }
  }

 private:
  using Vector = typename Format::Vector;
  using Pair = typename Format::Pair;
  using PassMaths = Maths<Format, kPass, kHasActivation>;
  static constexpr std::int64_t kStep = Format::kStep;
  static constexpr std::int64_t kElementBytes = sizeof(typename Format::Stored);
  static constexpr bool kReadsGrad = kPass == Pass::gradient_sums || kPass == Pass::input_gradient;
  static constexpr bool kSums = kPass == Pass::moments || kPass == Pass::gradient_sums;

  // The copies tell the compiler that stores cannot change the tile.
  HWY_INLINE TileLoop(const Tile& tile, Columns<Real>& columns)
      : floor_(hn::Set(Format::kTag, columns.floor)),
        ceiling_(hn::Set(Format::kTag, columns.ceiling)),
        operands_(tile.operands),
        columns_(columns),
        streams_(tile.streams) {}

  [[nodiscard]] HWY_INLINE std::byte* address(Operand operand, std::int64_t row,
                                              std::int64_t column) const {
    return operands_[operand].data + row * operands_[operand].pitch + column * kElementBytes;
  }

  [[nodiscard]] HWY_INLINE Pair load(Operand operand, std::int64_t row, std::int64_t column,
                                     std::int64_t count) const {
    const std::byte* from = address(operand, row, column);
    for (std::int64_t line = 0; line < kStep * kElementBytes; line += kCacheLine) {
      __builtin_prefetch(from + operands_[operand].ahead + line, 0, 2);
    }
    return load_step<Format>(from, count);
  }

  HWY_INLINE void step(std::int64_t column, std::int64_t rows, std::int64_t count) const {
    const std::array maths{PassMaths(columns_, column, floor_, ceiling_),
                           PassMaths(columns_, column + Format::kLanes, floor_, ceiling_)};
    Pair first{hn::Zero(Format::kTag), hn::Zero(Format::kTag)};
    Pair second = first;
    for (std::int64_t row = 0; row < rows; ++row) {
      const Pair x = load(kX, row, column, count);
      const Pair grad = kReadsGrad ? load(kGrad, row, column, count) : x;
      if constexpr (kSums) {
        for (const int half : {0, 1}) {
          const auto [value, factor] = maths[half].summands(x[half], grad[half]);
          first[half] = row == 0 ? value : first[half] + value;
          second[half] = hn::MulAdd(value, factor, second[half]);
        }
      } else {
        store_step<Format>({maths[0].result(x[0], grad[0]), maths[1].result(x[1], grad[1])},
                           address(kOut, row, column), count, streams_);
      }
    }
    if constexpr (kSums) {
      add_step(first, &columns_.sums[0][column], count);
      add_step(second, &columns_.sums[1][column], count);
    }
  }

  static HWY_INLINE void add_step(const Pair& pair, Real* sums, std::int64_t count) {
    for (const int half : {0, 1}) {
      Vector values = pair[half];
      if (count < kStep) {
        const std::int64_t lanes = std::max<std::int64_t>(count - half * Format::kLanes, 0);
        values = hn::IfThenElseZero(hn::FirstN(Format::kTag, lanes), values);
      }
      Real* at = sums + half * Format::kLanes;
      hn::Store(hn::Load(Format::kTag, at) + values, Format::kTag, at);
    }
  }

  Vector floor_;
  Vector ceiling_;
  PerOperand<Rows> operands_;
  Columns<Real>& columns_;
  bool streams_;
};

template <class Format, Pass kPass>
void run_pass(bool has_activation, const Tile& tile, Columns<typename Format::Real>& columns) {
  if (has_activation) return TileLoop<Format, kPass, true>::run(tile, columns);
  TileLoop<Format, kPass, false>::run(tile, columns);
}

template <class Format>
void run(Pass pass, bool has_activation, const Tile& tile,
         Columns<typename Format::Real>& columns) {
  using enum Pass;
  switch (pass) {
    case moments: return TileLoop<Format, moments, false>::run(tile, columns);
    case gradient_sums: return run_pass<Format, gradient_sums>(has_activation, tile, columns);
    case normalise: return run_pass<Format, normalise>(has_activation, tile, columns);
    case input_gradient: return run_pass<Format, input_gradient>(has_activation, tile, columns);
  }
}

// A lone statistic fills the row, however the row came about.
ColumnPattern simplified(const ColumnPattern& pattern) {
  return pattern.statistics == 1 ? ColumnPattern{.repeat = pattern.width()} : pattern;
}

template <class Real>
void spread(const ColumnPattern& given, const double* values, Real* columns) {
  constexpr hn::ScalableTag<Real> kTag;
  const auto [fold, statistics, repeat] = simplified(given);
  for (std::int64_t k = 0; k < fold; ++k, columns += statistics * repeat) {
    if (repeat == 1) {
      for (std::int64_t s = 0; s < statistics; ++s) columns[s] = static_cast<Real>(values[s]);
      continue;
    }
    // What a vector writes past its statistic, the next one overwrites.
    for (std::int64_t s = 0; s < statistics; ++s) {
      const auto value = hn::Set(kTag, static_cast<Real>(values[s]));
      for (std::int64_t j = 0; j < repeat; j += hn::MaxLanes(kTag)) {
        hn::StoreU(value, kTag, columns + s * repeat + j);
      }
    }
  }
}

template <class Real>
HWY_INLINE double sum_of(const Real* values, std::int64_t count) {
  constexpr auto kTag = WideFormat::kTag;
  const auto load = [&](std::int64_t i) HWY_ATTR {
    if constexpr (std::is_same_v<Real, float>) {
      return WideFormat::load(values + i);
    } else {
      return hn::LoadU(kTag, values + i);
    }
  };
  auto even = hn::Zero(kTag);
  auto odd = even;
  std::int64_t i = 0;
  for (; i + WideFormat::kStep <= count; i += WideFormat::kStep) {
    even += load(i);
    odd += load(i + WideFormat::kLanes);
  }
  for (; i < count; i += WideFormat::kLanes) {
    even += hn::IfThenElseZero(hn::FirstN(kTag, count - i), load(i));
  }
  return hn::GetLane(hn::SumOfLanes(kTag, even + odd));
}

template <class Real>
void collect(const ColumnPattern& given, Real* columns, double* totals) {
  const auto [fold, statistics, repeat] = simplified(given);
  for (std::int64_t k = 0; k < fold; ++k) {
    const Real* period = columns + k * statistics * repeat;
    if (repeat == 1) {
      for (std::int64_t s = 0; s < statistics; ++s) totals[s] += period[s];
      continue;
    }
    for (std::int64_t s = 0; s < statistics; ++s) totals[s] += sum_of(period + s * repeat, repeat);
  }
  std::fill_n(columns, given.width(), Real{0});
}

template <class Format, class Real = typename Format::Real>
TileKernels<Real> kernels_for() {
  return {run<Format>, spread<Real>, collect<Real>};
}

}  // namespace

TileKernels<float> choose_fast_kernels(DType dtype) {
  if (dtype == DType::f16) return kernels_for<HalfFormat<halves::Float16>>();
  if (dtype == DType::bf16) return kernels_for<HalfFormat<halves::BrainFloat16>>();
  return kernels_for<SingleFormat>();
}

TileKernels<double> choose_wide_kernels() { return kernels_for<WideFormat>(); }

}  // namespace opsweep::cpu::batch_norm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu::batch_norm {

HWY_EXPORT(choose_fast_kernels);
HWY_EXPORT(choose_wide_kernels);

TileKernels<float> fast_kernels(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(choose_fast_kernels)(dtype);
}

TileKernels<double> wide_kernels() { return HWY_DYNAMIC_DISPATCH(choose_wide_kernels)(); }

}  // namespace opsweep::cpu::batch_norm
#endif
