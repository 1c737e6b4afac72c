// Gives each small matrix to a thread, to part or all of a warp, or to a block.

#include <utility>

#include "kernels/cuda/eigh/team_solver.cuh"
#include "kernels/cuda/eigh/thread_solver.cuh"
#include "support/integers.h"

namespace opsweep::cuda::eigh {
namespace {

// Jacobi's method takes several times the operations of cuSOLVER's, and repays that only while the
// matrix and its vectors stay in shared memory.
constexpr int kLargestTeamOrder = 64;
constexpr int kThreadsOfSmallTeams = 64;

// About one member for each 2x2 block that a round updates.
int team_size_for(int order) { return order <= 8 ? 8 : order <= 16 ? 32 : order <= 32 ? 128 : 256; }

template <class T>
bool solve_as(const Job& job, cudaStream_t stream) {
  if (job.n <= kLargestThreadOrder) {
    launch_threads(ThreadSolver<T>{job}, job.batch, stream);
    return true;
  }
  if (job.n > kLargestTeamOrder) return false;
  const TeamMemory<T> memory{static_cast<int>(round_up(job.n, 2))};
  if (std::cmp_greater(memory.bytes(), device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin))) {
    return false;
  }
  const int size = team_size_for(memory.order);
  const int teams = size > kWarpSize ? 1 : kThreadsOfSmallTeams / size;
  launch(TeamSolver<T>{job, size, memory},
         {divide_up(job.batch, teams), teams * size, teams * memory.bytes()}, stream);
  return true;
}

}  // namespace

bool solve_small(const Job& job, cudaStream_t stream) {
  return with_entry_type(job.dtype,
                         [&](auto entry) { return solve_as<decltype(entry)>(job, stream); });
}

}  // namespace opsweep::cuda::eigh
