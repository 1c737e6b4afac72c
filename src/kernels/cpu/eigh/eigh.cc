// Chooses the solver for a call.

#include "kernels/cpu/eigh/eigh.h"

#include <fmt/format.h>

#include <exception>
#include <mutex>

#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/solvers.h"
#include "kernels/cpu/threads.h"
#include "opsweep/error.h"

namespace opsweep::cpu {
namespace eigh {
namespace {

bool lanes_are_faster(const Problem& problem) { return problem.n <= 64; }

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

void check_eigh_placements(const Call& call) {
  const auto check = [&](const auto& declared, const Operands& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i] || tensors[i]->geometry().placement().is_strided()) continue;
      throw Error(fmt::format("{}: the native kernel takes no tiles or shards, but {} has {}",
                              call.signature->name, declared[i].name,
                              to_string(tensors[i]->geometry().placement())));
    }
  };
  check(call.signature->inputs, call.inputs);
  check(call.signature->outputs, call.outputs);
}

void run_eigh(const Call& call) {
  check_eigh_placements(call);
  const eigh::Problem problem(call);
  if (problem.batch == 0 || problem.count() == 0 || (!problem.w && !problem.v)) return;
  if (eigh::lanes_are_faster(problem)) return eigh::solve_in_lanes(problem);
  eigh::solve_with_lapack(problem);
}

}  // namespace opsweep::cpu
