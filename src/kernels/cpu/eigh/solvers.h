#pragma once

#include <cstdint>
#include <functional>

#include "ops/eigh/signatures.h"

/// The two eigensolvers. The problem must be strided and have at least one output element.
namespace opsweep::cpu::eigh {

/// The bounds on overflow and underflow in Scaling hold up to this order.
inline constexpr std::int64_t kLargestLaneOrder = 128;

/// One matrix in each vector lane. A matrix's result depends on nothing but that matrix.
void solve_in_lanes(const opsweep::eigh::Arguments& args);

/// One matrix at a time, by LAPACK's divide and conquer.
void solve_with_lapack(const opsweep::eigh::Arguments& args);

/// parallel_ranges for work that may throw, such as on failing to allocate its workspace. One of
/// the exceptions is rethrown once all ranges have ended.
void parallel_ranges_rethrowing(std::int64_t count, std::int64_t grain,
                                const std::function<void(std::int64_t, std::int64_t)>& work);

}  // namespace opsweep::cpu::eigh
