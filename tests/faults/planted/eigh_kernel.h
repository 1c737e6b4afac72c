#pragma once

#include <cstdint>

#include "ops/call.h"

/// A plain eigensolver in f64, Householder then QL, into which one mistake can be put.
namespace opsweep::faults {

enum class EighMistake : std::uint8_t {
  none,
  absolute_tolerance,
  absolute_tolerance_above_25,
  loose_tolerance_above_25,
  descending,
  sorted_by_magnitude,
  vectors_left_unsorted,
  transposed,
  conjugated,
  skewed_cluster,
  wrong_triangle,
  both_triangles,
  real_parts_only,
  single_precision,
  symmetrising_overflows,
  squares_underflow,
  nan_vanishes,
  nan_spreads,
  scale_shared_by_batch,
  subset_from_zero,
  batch_tail_skipped,
};

void solve_eigh(const Call& call, EighMistake mistake);

}  // namespace opsweep::faults
