// Gives each small matrix to a thread, to part or all of a warp, or to a block.

#include <utility>

#include "kernels/cuda/eigh/row_solver.cuh"
#include "kernels/cuda/eigh/team_solver.cuh"
#include "kernels/cuda/eigh/thread_solver.cuh"
#include "support/integers.h"

namespace opsweep::cuda::eigh {
namespace {

// Jacobi's method takes several times as many operations as cuSOLVER's method, and is faster only
// while the matrix and its eigenvectors fit in shared memory.
constexpr int kLargestTeamOrder = 64;

// Returns false if the matrices are too large for rows of this length.
template <class T, int kOrder>
bool solve_by_rows(const Job& job, cudaStream_t stream) {
  if constexpr (kOrder * sizeof(T) <= kMostBytesOfARow) {
    if (job.n > kOrder) return false;
    using Solver = RowSolver<T, kOrder>;
    launch(Solver{job},
           {divide_up(job.batch * kOrder, Solver::kMostThreads), Solver::kMostThreads,
            Solver::kSharedBytes},
           stream);
    return true;
  }
  return false;
}

template <class T>
bool solve_as(const Job& job, cudaStream_t stream) {
  if (job.n <= kLargestThreadOrder) {
    launch_threads(ThreadSolver<T>{job}, job.batch, stream);
    return true;
  }
  if (solve_by_rows<T, 8>(job, stream) || solve_by_rows<T, 16>(job, stream) ||
      solve_by_rows<T, 32>(job, stream)) {
    return true;
  }
  if (job.n > kLargestTeamOrder) return false;
  const TeamMemory<T> memory{static_cast<int>(round_up(job.n, 2))};
  if (std::cmp_greater(memory.bytes(), device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin))) {
    return false;
  }
  // About one thread for each 2x2 block that a round updates.
  launch(TeamSolver<T>{job, memory}, {job.batch, job.n <= 32 ? 128 : 256, memory.bytes()}, stream);
  return true;
}

}  // namespace

bool solve_small(const Job& job, cudaStream_t stream) {
  return with_entry_type(job.dtype,
                         [&](auto entry) { return solve_as<decltype(entry)>(job, stream); });
}

}  // namespace opsweep::cuda::eigh
