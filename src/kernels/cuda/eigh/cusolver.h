#pragma once

#include <cstdint>
#include <functional>

#include "kernels/cuda/eigh/job.h"

namespace opsweep::cuda::eigh {

/// For complex entries, these stand for heevd and the like.
enum class Routine : std::uint8_t { syevd, syevj, syev_batched, syevj_batched };

/// Sees a group once cuSOLVER has had it. A refusal is the status INVALID_VALUE.
using Inspector = std::function<void(const Staged&, bool was_refused)>;

/// Takes the matrices through cuSOLVER, in groups of bounded size. Unlike the project's kernels,
/// this waits for the stream.
void solve_with_cusolver(const Job& job, Routine routine, bool prepares, cudaStream_t stream,
                         const Inspector& inspect = {});

}  // namespace opsweep::cuda::eigh
