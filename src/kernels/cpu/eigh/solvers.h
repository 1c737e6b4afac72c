#pragma once

#include <cstdint>
#include <functional>

#include "ops/eigh/signatures.h"

/// The two ways to solve a problem, which must be strided and ask for at least one element.
namespace opsweep::cpu::eigh {

/// The bounds on overflow and underflow in Scaling hold up to this order.
inline constexpr std::int64_t kLargestLaneOrder = 128;

/// One matrix in each vector lane. A matrix's result depends on nothing but that matrix.
void solve_in_lanes(const opsweep::eigh::Problem& problem);

/// One matrix at a time, by LAPACK's divide and conquer.
void solve_with_lapack(const opsweep::eigh::Problem& problem);

/// parallel_ranges for work that may throw, as it does when it cannot get its workspace. One of the
/// exceptions is thrown again once all ranges have ended.
void parallel_ranges_rethrowing(std::int64_t count, std::int64_t grain,
                                const std::function<void(std::int64_t, std::int64_t)>& work);

}  // namespace opsweep::cpu::eigh
