// Chooses the solver for a call.

#include "kernels/cpu/eigh/eigh.h"

#include <exception>
#include <mutex>

#include "kernels/cpu/eigh/lane_kernel.h"
#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/solvers.h"
#include "kernels/cpu/threads.h"
#include "support/integers.h"

namespace opsweep::cpu {
namespace eigh {
namespace {

// Up to this order a group costs about as much as one matrix in LAPACK, however empty it is.
constexpr std::int64_t kLargestLoneOrder = 32;

// Above it, a group must hold as many matrices as LAPACK would solve in the same time. That number
// grows as the vectors outgrow the caches. `benchmarks/eigh.py --crossover` measures it. The thread
// count has no say, so that it cannot change the results.
bool lanes_are_faster(const Problem& problem) {
  if (problem.n <= kLargestLoneOrder) return true;
  if (problem.n > kLargestLaneOrder) return false;
  std::int64_t filled_lanes = 0;
  with_element_type(problem.a.dtype(), [&]<class T>(T) {
    filled_lanes = std::min<std::int64_t>(problem.batch, lane_kernel<T>().lanes);
  });
  const std::int64_t height = problem.n * (is_complex(problem.a.dtype()) ? 2 : 1);
  return filled_lanes >= (problem.v ? divide_up(height, kLargestLoneOrder) : 2);
}

}  // namespace

void parallel_ranges_rethrowing(std::int64_t count, std::int64_t grain,
                                const std::function<void(std::int64_t, std::int64_t)>& work) {
  std::mutex mutex;
  std::exception_ptr failure;
  parallel_ranges(count, grain, [&](std::int64_t begin, std::int64_t end) {
    try {
      work(begin, end);
    } catch (...) {
      const std::lock_guard lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace eigh

void run_eigh(const Call& call) {
  const eigh::Problem problem(call);
  if (problem.batch == 0 || problem.count() == 0 || (!problem.w && !problem.v)) return;
  if (eigh::lanes_are_faster(problem)) return eigh::solve_in_lanes(problem);
  eigh::solve_with_lapack(problem);
}

}  // namespace opsweep::cpu
