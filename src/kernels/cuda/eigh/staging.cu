// Copies matrices to cuSOLVER's workspace, and its results back.

#include <algorithm>

#include "kernels/cuda/eigh/numbers.cuh"
#include "support/hash.h"

namespace opsweep::cuda::eigh {
namespace {

// Finds each matrix's largest real or imaginary part, with one block per slice of a matrix.
template <class T>
struct Measure {
  static constexpr int kMostThreads = 256;
  Job job;
  Staged staged;
  Divisor n;
  Divisor slices;

  OPSWEEP_DEVICE void operator()() const {
    const auto [matrix, slice] = divide(blockIdx.x, slices);
    const Matrix<const T> a(job.a, staged.first_matrix + matrix);
    RealOf<T> largest = 0;
    for (std::int64_t i = slice * kMostThreads + threadIdx.x; i < job.n * job.n;
         i += slices.value * kMostThreads) {
      const auto [row, column] = divide(i, n);
      if (row != column && (row > column) != job.lower) continue;
      largest = include_parts(largest, a.hermitian(job.lower, row, column));
    }
    shared_memory<double>()[threadIdx.x] = largest;
    __syncthreads();
    if (threadIdx.x != 0) return;
    double all = 0;
    for (int i = 0; i < kMostThreads; ++i) all = std::fmax(all, shared_memory<double>()[i]);
    // Non-negative doubles have the same order as their bits, so an integer atomicMax works.
    atomicMax(reinterpret_cast<long long*>(staged.largest + matrix), __double_as_longlong(all));
  }
};

// Added to the diagonal of a scaled matrix, which at most about doubles its norm. It is not a round
// number, since eigenvalues often cluster at those, and a cluster at -kShift would move to zero.
constexpr double kShift = 1.1875;

// cuSOLVER's eigenvectors lose orthogonality in two cases: when a column shrinks toward underflow,
// as happens for a matrix of ones, and when the tridiagonal matrix has a block of small norm. Noise
// of one epsilon in every entry prevents the first, and kShift the second. Neither changes an entry
// by more than the rounding error that the largest entry has already.
template <class T>
OPSWEEP_DEVICE T conditioned(T entry, std::int64_t row, std::int64_t column) {
  using Real = RealOf<T>;
  constexpr Real kEpsilon = std::numeric_limits<Real>::epsilon();
  constexpr Real kLeast = kEpsilon / 1024;
  if (row == column) return T{real_part(entry) + Real{kShift}};
  const std::uint64_t hash = scramble(std::min(row, column) << 32 | std::max(row, column));
  const Real noise = static_cast<Real>(hash >> 40) * Real{0x1p-23} - 1;
  if (squared_size(entry) < kLeast * kLeast) return T{kLeast * noise};
  return by_part(entry, [&](Real part) { return std::fma(part, noise * kEpsilon, part); });
}

// Finds each eigenvalue's sorted position, with one thread per eigenvalue. syevd can return a tight
// cluster out of order.
template <class Real>
struct Rank {
  static constexpr int kMostThreads = 256;
  Staged staged;
  Divisor n;

  OPSWEEP_DEVICE void operator()() const {
    const auto [matrix, own] = divide(thread_number(), n);
    if (matrix >= staged.count) return;
    const Real* const w = reinterpret_cast<const Real*>(staged.values) + matrix * n.value;
    bool sorts = staged.is_prepared;
    int rank = 0;
    for (int other = 0; sorts && other < n.value; ++other) {
      rank += comes_before(w[other], other, w[own], static_cast<int>(own)) ? 1 : 0;
      sorts = !std::isnan(w[other]);
    }
    staged.ranks[thread_number()] = sorts ? rank : static_cast<int>(own);
  }
};

// A thread for each staged entry.
template <class T>
struct Copy {
  using Real = RealOf<T>;
  static constexpr int kMostThreads = 256;
  Job job;
  Staged staged;
  Divisor n;
  bool is_inward;

  OPSWEEP_DEVICE void operator()() const {
    const auto [columns, row] = divide(thread_number(), n);
    const auto [matrix, column] = divide(columns, n);
    if (matrix >= staged.count) return;
    const std::int64_t index = staged.first_matrix + matrix;
    const double largest = staged.is_prepared ? staged.largest[matrix] : 1;
    T& entry = reinterpret_cast<T*>(staged.matrices)[thread_number()];
    if (is_inward) {
      const Matrix<const T> a(job.a, index);
      if (!staged.is_prepared) {
        entry = a(row, column);
      } else if (largest == 0 || std::isinf(largest)) {
        entry = T{};
      } else {
        entry = conditioned(scaled(a.hermitian(job.lower, row, column), scaling_for(largest)), row,
                            column);
      }
      return;
    }
    const std::int64_t rank = staged.ranks[columns];
    if (rank < job.first || rank >= job.last) return;
    const bool is_solved = staged.info[matrix] == 0 && !std::isinf(largest);
    if (const Matrix<T> v(job.v, index); v) {
      v(row, rank - job.first) = is_solved ? entry : not_a_number<T>();
    }
    if (const Matrix<Real> w(job.w, index); w && row == 0) {
      const Real shift = staged.is_prepared && largest != 0 ? kShift : 0;
      const Real value = reinterpret_cast<const Real*>(staged.values)[columns] - shift;
      w(0, rank - job.first) =
          is_solved ? scaled(value, -scaling_for(largest)) : not_a_number<Real>();
    }
  }
};

void copy(const Job& job, const Staged& staged, bool is_inward, cudaStream_t stream) {
  with_entry_type(job.dtype, [&](auto entry) {
    launch_threads(Copy<decltype(entry)>{job, staged, Divisor(job.n), is_inward},
                   staged.count * job.n * job.n, stream);
  });
}

}  // namespace

void stage(const Job& job, const Staged& staged, cudaStream_t stream) {
  constexpr std::int64_t kEntriesOfASlice = 4096;
  const Divisor slices(job.n * job.n / kEntriesOfASlice);
  check(cudaMemsetAsync(staged.largest, 0, staged.count * sizeof(double), stream));
  with_entry_type(job.dtype, [&](auto entry) {
    using Body = Measure<decltype(entry)>;
    launch(Body{job, staged, Divisor(job.n), slices},
           {staged.count * slices.value, Body::kMostThreads, Body::kMostThreads * sizeof(double)},
           stream);
  });
  copy(job, staged, true, stream);
}

void unstage(const Job& job, const Staged& staged, cudaStream_t stream) {
  with_entry_type(job.dtype, [&](auto entry) {
    launch_threads(Rank<RealOf<decltype(entry)>>{staged, Divisor(job.n)}, staged.count * job.n,
                   stream);
  });
  copy(job, staged, false, stream);
}

}  // namespace opsweep::cuda::eigh
