#pragma once

#include <cstdint>
#include <functional>

#include "kernels/cuda/eigh/job.h"

namespace opsweep::cuda::eigh {

/// For complex entries, these stand for heevd and the like.
enum class Routine : std::uint8_t { syevd, syevj, syev_batched, syevj_batched };

/// Called after cuSOLVER has run on each group. `was_refused` means it returned INVALID_VALUE.
using Inspector = std::function<void(const Staged&, bool was_refused)>;

/// Solves the matrices with cuSOLVER, in groups of bounded size. Unlike opsweep's own kernels, this
/// synchronises the stream.
void solve_with_cusolver(const Job& job, Routine routine, bool prepares, cudaStream_t stream,
                         const Inspector& inspect = {});

}  // namespace opsweep::cuda::eigh
