// Scales each matrix, keeps NaN and infinities away from LAPACK, and shares out the batch.

#include <fmt/format.h>

#include <cmath>

#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/openblas.h"
#include "kernels/cpu/eigh/solvers.h"
#include "kernels/cpu/threads.h"
#include "opsweep/error.h"
#include "opsweep/kernels.h"

namespace opsweep::cpu::eigh {
namespace {

// From this order on, a batch that cannot occupy the threads leaves them to OpenBLAS.
constexpr std::int64_t kSmallestSharedOrder = 512;

template <class T>
class Solver {
 public:
  using Real = RealOf<T>;

  explicit Solver(const Problem& problem)
      : problem_(problem),
        operands_(problem),
        driver_({.n = problem.n,
                 .with_vectors = problem.v.has_value(),
                 .first = problem.first,
                 .last = problem.last}) {}

  void solve(std::int64_t index) {
    const Real largest = load(operands_.a[index]);
    if (!std::isfinite(largest)) return operands_.write_nan(index);

    const Real boost = largest < 1 ? Scaling<Real>::kBoost : 1;
    const Real factor =
        largest == 0 ? 1 : std::ldexp(Scaling<Real>::kTarget, -std::ilogb(largest * boost));
    const std::int64_t n = problem_.n;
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
      const T* const vectors = driver_.vectors();
      operands_.v[index].assign([&](std::int64_t i, std::int64_t j) { return vectors[j * n + i]; });
    }
  }

 private:
  // Fills the driver's lower triangle. Returns the largest part, or NaN if any is not finite.
  Real load(const Matrix<const T>& a) {
    const std::int64_t n = problem_.n;
    T* const matrix = driver_.matrix();
    Real largest = 0;
    bool is_finite = true;
    a.for_each_position([&](std::int64_t i, std::int64_t j) {
      if (i < j) return;
      T entry = problem_.lower ? a(i, j) : a(j, i);
      if constexpr (kIsComplex<T>) {
        if (!problem_.lower) entry = std::conj(entry);
        if (i == j) entry.imag(0);
      }
      matrix[j * n + i] = entry;
      const Real real = std::abs(std::real(entry));
      const Real imaginary = std::abs(std::imag(entry));
      is_finite &= std::isfinite(real) && std::isfinite(imaginary);
      if (real > largest || imaginary > largest) largest = std::max(real, imaginary);
    });
    return is_finite ? largest : std::numeric_limits<Real>::quiet_NaN();
  }

  const Problem& problem_;
  TypedOperands<T> operands_;
  LapackDriver<T> driver_;
};

void solve_range(const Problem& problem, std::int64_t begin, std::int64_t end, int threads) {
  const OpenBlasThreads scope(threads);
  with_element_type(problem.a.dtype(), [&]<class T>(T) {
    Solver<T> solver(problem);
    for (std::int64_t index = begin; index < end; ++index) solver.solve(index);
  });
}

}  // namespace

void solve_with_lapack(const Problem& problem) {
  const int threads = thread_count();
  if (problem.n >= kSmallestSharedOrder && problem.batch < threads) {
    // OpenBLAS shares our pool. Starting it here lets a forked child know that it is lost.
    parallel_ranges(threads, 1, [](std::int64_t, std::int64_t) {});
    return solve_range(problem, 0, problem.batch, threads);
  }
  parallel_ranges_rethrowing(problem.batch, 1, [&](std::int64_t begin, std::int64_t end) {
    solve_range(problem, begin, end, 1);
  });
}

}  // namespace opsweep::cpu::eigh
