// Chooses the solver for a call.

#include "kernels/cuda/eigh/eigh.h"

#include "kernels/cuda/eigh/cusolver.h"
#include "kernels/cuda/storage.h"
#include "ops/eigh/signatures.h"

namespace opsweep::cuda {
namespace eigh {
namespace {

// Above this, one matrix is enough work for a GPU.
constexpr std::int64_t kLargestBatchedOrder = 512;

// Each matrix takes the tensor's last `rank` dimensions.
Stack stack_of(const std::optional<Tensor>& tensor, std::size_t rank) {
  if (!tensor) return {};
  const Shape& shape = tensor->shape();
  const Strides& strides = tensor->geometry().strides();
  return {.data = first_element(*tensor),
          .starts = {{shape.begin(), shape.end() - rank}, {strides.begin(), strides.end() - rank}},
          .row_stride = strides[strides.size() - rank],
          .column_stride = strides.back()};
}

}  // namespace

std::optional<Job> job_for(const Call& call) {
  const opsweep::eigh::Problem problem(call);
  if (problem.batch == 0 || problem.count() == 0 || (!problem.w && !problem.v)) return std::nullopt;
  return Job{problem.a.dtype(),      problem.batch,          problem.n,
             problem.lower,          problem.first,          problem.last,
             stack_of(problem.a, 2), stack_of(problem.w, 1), stack_of(problem.v, 2)};
}

}  // namespace eigh

void run_eigh(const Call& call, cudaStream_t stream) {
  const std::optional<eigh::Job> job = eigh::job_for(call);
  if (!job || eigh::solve_small(*job, stream)) return;
  const bool is_batched = job->batch > 1 && job->n <= eigh::kLargestBatchedOrder;
  eigh::solve_with_cusolver(*job, is_batched ? eigh::Routine::syev_batched : eigh::Routine::syevd,
                            true, stream);
}

}  // namespace opsweep::cuda
