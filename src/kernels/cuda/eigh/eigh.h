#pragma once

#include <optional>

#include "kernels/cuda/eigh/job.h"
#include "ops/signature.h"

namespace opsweep::cuda {

/// For a call that has been checked.
void run_eigh(const Call& call, cudaStream_t stream);

namespace eigh {

/// Nothing if the call has nothing to write.
std::optional<Job> job_for(const Call& call);

}  // namespace eigh
}  // namespace opsweep::cuda
