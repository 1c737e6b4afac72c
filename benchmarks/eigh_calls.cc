// What eigh.py calls through ctypes. Each solver takes contiguous row-major matrices.

#include <algorithm>

#include "kernels/cpu/eigh/lapack_driver.h"
#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/solvers.h"
#include "ops/registry.h"
#include "opsweep/kernels.h"
#include "support/threads.h"

namespace opsweep::cpu::eigh {

struct Workload {
  const char* dtype;
  std::int64_t batch;
  std::int64_t n;
  void* a;
  void* w;
  void* v;  ///< null for eigenvalues alone
};

namespace {

Call call_for(const Workload& work) {
  static const Operator& op = Registry().find("eigh");
  const DType dtype = parse_dtype(work.dtype);
  const Geometry matrices({work.batch, work.n, work.n}, dtype);
  return {&op.signature(),
          {Tensor::view(work.a, matrices)},
          {Tensor::view(work.w, {{work.batch, work.n}, real_type(dtype)}),
           work.v != nullptr ? std::optional(Tensor::view(work.v, matrices)) : std::nullopt},
          op.complete({}, {})};
}

// The least that a caller can do: no scaling or screening, one workspace for the range, and the
// vectors left in rows.
void loop_over_syevd(const Workload& work, std::int64_t begin, std::int64_t end, int threads) {
  const OpenBlasThreads scope(threads);
  LapackDriver<float> driver({.n = work.n});
  const std::int64_t size = work.n * work.n;
  for (std::int64_t index = begin; index < end; ++index) {
    std::copy_n(static_cast<const float*>(work.a) + index * size, size, driver.matrix());
    driver.solve();
    std::copy_n(driver.values(), work.n, static_cast<float*>(work.w) + index * work.n);
    std::copy_n(driver.vectors(), size, static_cast<float*>(work.v) + index * size);
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* configure(int threads, const char* instructions) {
  set_thread_count(threads);
  if (*instructions != '\0') use_instruction_set(instructions);
  static const std::string description = instruction_set() + ", OpenBLAS " + openblas_version();
  return description.c_str();
}

void run_opsweep(const Workload* work) {
  const Call call = call_for(*work);
  compute("eigh", call.inputs, call.outputs);
}

void run_lane_solver(const Workload* work) { solve_in_lanes(Arguments(call_for(*work))); }

void run_lapack_solver(const Workload* work) { solve_with_lapack(Arguments(call_for(*work))); }

/// f32 with vectors only. The threads go to the batch, or for one matrix to OpenBLAS.
void run_lapack_loop(const Workload* work) {
  if (work->batch == 1) return loop_over_syevd(*work, 0, 1, thread_count());
  parallel_ranges(work->batch, 1, [&](std::int64_t begin, std::int64_t end) {
    loop_over_syevd(*work, begin, end, 1);
  });
}
}
#pragma GCC visibility pop

}  // namespace opsweep::cpu::eigh
