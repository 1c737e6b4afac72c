#pragma once

#include <optional>

#include "kernels/cuda/eigh/job.h"
#include "ops/call.h"

namespace opsweep::cuda {

/// For a call that has been checked.
void run_eigh(const Call& call, cudaStream_t stream);

namespace eigh {

/// Empty if the call has no output elements.
std::optional<Job> job_for(const Call& call);

}  // namespace eigh
}  // namespace opsweep::cuda
