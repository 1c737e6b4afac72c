// Chooses the solver for a call.

#include "kernels/cuda/eigh/eigh.h"

#include "kernels/cuda/eigh/cusolver.h"
#include "kernels/cuda/storage.h"
#include "ops/eigh/signatures.h"

namespace opsweep::cuda {
namespace eigh {
namespace {

// Above this order, one matrix is enough work to fill a GPU, so the batched routine is not used.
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
  const opsweep::eigh::Arguments args(call);
  if (args.batch == 0 || args.count() == 0 || (!args.w && !args.v)) return std::nullopt;
  return Job{args.a.dtype(),      args.batch,          args.n,
             args.lower,          args.first,          args.last,
             stack_of(args.a, 2), stack_of(args.w, 1), stack_of(args.v, 2)};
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
