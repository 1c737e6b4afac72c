#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "kernels/cpu/eigh/scalars.h"

namespace opsweep::cpu::eigh {

/// How many rotations wait to be applied to the eigenvectors, at most.
constexpr std::ptrdiff_t log_capacity(std::ptrdiff_t n) {
  return std::min<std::ptrdiff_t>(6 * n, 512);
}

/// What all groups of a call have in common. A group is one matrix for each vector lane. In its
/// workspace every real of the matrices is one vector, or slot, and columns are `pitch` elements
/// apart.
struct LanePlan {
  LanePlan(int order, int parts, bool from_lower, bool wants_vectors);

  int n;
  /// Odd, so that a row does not crowd into a few sets of the cache.
  int pitch;
  bool lower;
  bool with_vectors;
  /// The slot of each real of a row-major input, which puts its triangle below the diagonal.
  std::vector<int> input_slots;
  /// The slot of each real of a row-major matrix of eigenvectors.
  std::vector<int> output_slots;
  /// Ordering each pair in turn sorts n values.
  std::vector<std::pair<int, int>> sorting_network;
  int matrix_slots;
  /// The matrix, then a few columns of other things, then the rotations.
  int workspace_slots;
};

/// The kernel is at its fastest with this many groups at once.
inline constexpr int kInterleavedGroups = 3;

template <class T>
struct LaneKernel {
  int lanes;
  /// Solves up to kInterleavedGroups groups of contiguous row-major matrices. All of `a` is read
  /// before anything is written. `v` is unused if the plan has no vectors. `workspace` has room for
  /// each group, and is aligned for vectors.
  void (*solve)(const LanePlan& plan, int groups, const T* a, RealOf<T>* w, T* v,
                RealOf<T>* workspace);
};

/// For the instruction set in use.
template <class T>
LaneKernel<T> lane_kernel();

}  // namespace opsweep::cpu::eigh
