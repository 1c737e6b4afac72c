// Scales each matrix, keeps NaN and infinities away from LAPACK, and shares out the batch.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/cpu/eigh/lapack_driver.h"
#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/solvers.h"
#include "opsweep/error.h"
#include "opsweep/kernels.h"
#include "support/integers.h"
#include "support/threads.h"

namespace opsweep::cpu::eigh {
namespace {

// From this order on, a batch with fewer matrices than threads is solved one matrix at a time, by
// multithreaded OpenBLAS.
constexpr std::int64_t kSmallestSharedOrder = 512;

// The side of the squares in which matrices are copied.
template <class T>
constexpr std::int64_t kTileSide = 256 / sizeof(T);

// Copies one tile through a buffer, so that source and destination are each traversed along their
// smaller stride.
template <class T>
void copy_tile(const Matrix<const T>& from, const Matrix<T>& to, std::int64_t top,
               std::int64_t left) {
  constexpr std::int64_t kSide = kTileSide<T>;
  const std::int64_t height = std::min(kSide, to.rows - top);
  const std::int64_t width = std::min(kSide, to.columns - left);
  std::array<T, kSide * kSide> tile;
  const auto pass = [&](const auto matrix, const auto& move) {
    const auto move_at = [&](std::int64_t i, std::int64_t j) {
      move(matrix(top + i, left + j), tile[i * kSide + j]);
    };
    if (std::abs(matrix.column_stride) <= std::abs(matrix.row_stride)) {
      for (std::int64_t i = 0; i < height; ++i) {
        for (std::int64_t j = 0; j < width; ++j) move_at(i, j);
      }
    } else {
      for (std::int64_t j = 0; j < width; ++j) {
        for (std::int64_t i = 0; i < height; ++i) move_at(i, j);
      }
    }
  };
  pass(from, [](const T& element, T& buffered) { buffered = element; });
  pass(to, [](T& element, const T& buffered) { element = buffered; });
}

template <class T>
class Solver {
 public:
  using Real = RealOf<T>;

  Solver(const Arguments& args, bool has_threads)
      : args_(args),
        has_threads_(has_threads),
        operands_(args),
        driver_({.n = args.n,
                 .with_vectors = args.v.has_value(),
                 .first = args.first,
                 .last = args.last}) {}

  void solve(std::int64_t index) {
    const Real largest = load(operands_.a[index]);
    if (!std::isfinite(largest)) return operands_.write_nan(index);

    const Real boost = largest < 1 ? Scaling<Real>::kBoost : 1;
    const Real factor =
        largest == 0 ? 1 : std::ldexp(Scaling<Real>::kTarget, -std::ilogb(largest * boost));
    const std::int64_t n = args_.n;
    for (std::int64_t j = 0; j < n; ++j) {
      T* const column = driver_.matrix() + j * n;
      for (std::int64_t i = j; i < n; ++i) column[i] = column[i] * boost * factor;
    }
    if (const int info = driver_.solve(); info != 0) {
      throw Error(fmt::format("LAPACK did not converge on matrix {} (info = {})", index, info));
    }
    if (operands_.w) {
      operands_.w[index].assign(
          [&](auto, std::int64_t j) { return driver_.values()[j] / factor / boost; });
    }
    if (operands_.v) {
      copy({driver_.vectors(), n, args_.count(), 1, n}, operands_.v[index], false);
    }
  }

 private:
  // With `only_lower`, leaves out the tiles above the diagonal.
  void copy(const Matrix<const T>& from, const Matrix<T>& to, bool only_lower) const {
    constexpr std::int64_t kSide = kTileSide<T>;
    const auto copy_columns = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t left = begin * kSide; left < end * kSide; left += kSide) {
        for (std::int64_t top = only_lower ? left : 0; top < to.rows; top += kSide) {
          copy_tile(from, to, top, left);
        }
      }
    };
    const std::int64_t columns = divide_up(to.columns, kSide);
    if (has_threads_) return parallel_ranges(columns, 1, copy_columns);
    copy_columns(0, columns);
  }

  // Fills the driver's lower triangle. Returns the largest magnitude of any real or imaginary part,
  // which is finite only if they all are.
  Real load(Matrix<const T> a) {
    const std::int64_t n = args_.n;
    if (!args_.lower) std::swap(a.row_stride, a.column_stride);
    copy(a, {driver_.matrix(), n, n, 1, n}, true);
    // Compared as integers, absolute values keep their order, and NaN is greater than infinity.
    using Bits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
    Bits largest = 0;
    const auto include = [&](Real part) {
      largest = std::max(largest, std::bit_cast<Bits>(std::abs(part)));
    };
    for (std::int64_t j = 0; j < n; ++j) {
      T* const column = driver_.matrix() + j * n;
      for (std::int64_t i = j; i < n; ++i) {
        include(std::real(column[i]));
        if constexpr (kIsComplex<T>) {
          if (!args_.lower) column[i] = std::conj(column[i]);
          if (i == j) column[i].imag(0);
          include(column[i].imag());
        }
      }
    }
    return std::bit_cast<Real>(largest);
  }

  const Arguments& args_;
  bool has_threads_;
  TypedOperands<T> operands_;
  LapackDriver<T> driver_;
};

void solve_range(const Arguments& args, std::int64_t begin, std::int64_t end, int threads) {
  const OpenBlasThreads scope(threads);
  with_element_type(args.a.dtype(), [&]<class T>(T) {
    Solver<T> solver(args, threads > 1);
    for (std::int64_t index = begin; index < end; ++index) solver.solve(index);
  });
}

}  // namespace

void solve_with_lapack(const Arguments& args) {
  const int threads = thread_count();
  if (args.n >= kSmallestSharedOrder && args.batch < threads) {
    // OpenBLAS uses the same OpenMP thread pool. Starting the pool through parallel_ranges records
    // that it exists, so a forked child knows that it has lost those threads.
    parallel_ranges(threads, 1, [](std::int64_t, std::int64_t) {});
    return solve_range(args, 0, args.batch, threads);
  }
  const std::int64_t grain = divide_up(args.batch, kMostOpenBlasCallers);
  parallel_ranges_rethrowing(args.batch, grain, [&](std::int64_t begin, std::int64_t end) {
    solve_range(args, begin, end, 1);
  });
}

}  // namespace opsweep::cpu::eigh
