// Chooses the solver for a call.

#include "kernels/cpu/eigh/eigh.h"

#include <exception>
#include <mutex>

#include "kernels/cpu/eigh/lane_kernel.h"
#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/solvers.h"
#include "support/integers.h"
#include "support/threads.h"

namespace opsweep::cpu {
namespace eigh {
namespace {

// Up to this order, a SIMD group (one matrix per lane) costs about as much as one matrix in LAPACK,
// however few of its lanes are filled.
constexpr std::int64_t kLargestLoneOrder = 32;

// Above kLargestLoneOrder, a group must hold as many matrices as LAPACK would solve in the same
// time. That number grows as the eigenvectors outgrow the caches; `benchmarks/eigh.py --crossover`
// measures it. The choice ignores the thread count, so that results do not depend on it.
bool lanes_are_faster(const Arguments& args) {
  if (args.n <= kLargestLoneOrder) return true;
  if (args.n > kLargestLaneOrder) return false;
  std::int64_t filled_lanes = 0;
  with_element_type(args.a.dtype(), [&]<class T>(T) {
    filled_lanes = std::min<std::int64_t>(args.batch, lane_kernel<T>().lanes);
  });
  const std::int64_t height = args.n * (is_complex(args.a.dtype()) ? 2 : 1);
  return filled_lanes >= (args.v ? divide_up(height, kLargestLoneOrder) : 2);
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
  const eigh::Arguments args(call);
  if (args.batch == 0 || args.count() == 0 || (!args.w && !args.v)) return;
  if (eigh::lanes_are_faster(args)) return eigh::solve_in_lanes(args);
  eigh::solve_with_lapack(args);
}

}  // namespace opsweep::cpu
