#pragma once

#include <cstdint>

#include "case/case.h"
#include "judge/rank_inputs.h"

/// The inputs of a valid collective. The case must outlive what these return.
namespace opsweep {

/// Writes the elements of one rank's x, and leaves its padding.
void fill_rank_input(const Case& subject, std::int64_t rank, std::uint64_t seed, const Tensor& x);

/// Makes each rank's x again as fill_rank_input would store it, a chunk at a time.
ChunkReader regenerated_inputs(const Case& subject, std::uint64_t seed);

}  // namespace opsweep
