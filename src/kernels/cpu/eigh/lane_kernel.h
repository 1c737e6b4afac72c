#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "kernels/cpu/eigh/scalars.h"

namespace opsweep::cpu::eigh {

/// The most rotations that are buffered before they are applied to the eigenvectors.
constexpr std::ptrdiff_t log_capacity(std::ptrdiff_t n) {
  return std::min<std::ptrdiff_t>(6 * n, 512);
}

/// The layout that all groups of a call share. A group is one matrix per vector lane. Its workspace
/// is an array of vectors (slots), each holding the same real scalar of every matrix. Columns are
/// `pitch` elements apart.
struct LanePlan {
  LanePlan(int order, int parts, bool from_lower, bool wants_vectors);

  int n;
  /// Odd, so that a row's entries do not all map to a few cache sets.
  int pitch;
  bool lower;
  bool with_vectors;
  /// The slot of each real scalar of a row-major input. An upper triangle is transposed to a lower.
  std::vector<int> input_slots;
  /// The slot of each real scalar of a row-major matrix of eigenvectors.
  std::vector<int> output_slots;
  /// Compare-exchange pairs that, applied in order, sort n values.
  std::vector<std::pair<int, int>> sorting_network;
  int matrix_slots;
  /// Room for the matrix, then Workspace's other columns, then the buffered rotations.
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
