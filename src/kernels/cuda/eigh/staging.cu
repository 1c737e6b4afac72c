// Copies matrices to cuSOLVER's workspace, and its results back.

#include "kernels/cuda/eigh/numbers.cuh"

namespace opsweep::cuda::eigh {
namespace {

// A block for each slice of a matrix.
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
    // Numbers that are not negative have the order of their bits.
    atomicMax(reinterpret_cast<long long*>(staged.largest + matrix), __double_as_longlong(all));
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
      entry = !staged.is_prepared ? a(row, column)
              : std::isinf(largest)
                  ? T{}
                  : scaled(a.hermitian(job.lower, row, column), scaling_for(largest));
      return;
    }
    if (column < job.first || column >= job.last) return;
    const bool is_solved = staged.info[matrix] == 0 && !std::isinf(largest);
    if (const Matrix<T> v(job.v, index); v) {
      v(row, column - job.first) = is_solved ? entry : not_a_number<T>();
    }
    if (const Matrix<Real> w(job.w, index); w && row == 0) {
      const Real value = reinterpret_cast<const Real*>(staged.values)[columns];
      w(0, column - job.first) =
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
  copy(job, staged, false, stream);
}

}  // namespace opsweep::cuda::eigh
