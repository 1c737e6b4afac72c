#pragma once

#include <array>

#include "kernels/cuda/eigh/rotation.cuh"

namespace opsweep::cuda::eigh {

inline constexpr int kLargestThreadOrder = 4;

/// One matrix per thread, in registers. Every loop is unrolled to keep it there. A smaller matrix
/// is padded with zeros, which no rotation touches.
template <class T>
struct ThreadSolver {
  using Real = RealOf<T>;
  static constexpr int kMostThreads = 128;
  static constexpr int kOrder = kLargestThreadOrder;
  using Square = std::array<std::array<T, kOrder>, kOrder>;

  Job job;

  OPSWEEP_DEVICE void operator()() const {
    if (thread_number() >= job.batch) return;
    const Matrix<const T> given(job.a, thread_number());
    Square a{};  // on and above the diagonal
    Square v{};
    Real largest = 0;
#pragma unroll
    for (int i = 0; i < kOrder * kOrder; ++i) {
      const int p = i / kOrder;
      const int q = i % kOrder;
      if (p == q) v[p][q] = T{1};
      if (p > q || q >= job.n) continue;
      a[p][q] = given.hermitian(job.lower, p, q);
      largest = include_parts(largest, a[p][q]);
    }
    const int power = scaling_for(largest);
    std::array<Real, kOrder> w;
#pragma unroll
    for (int i = 0; i < kOrder * kOrder; ++i) {
      T& entry = a[i / kOrder][i % kOrder];
      if (i / kOrder <= i % kOrder) entry = scaled(entry, power);
      if (i / kOrder == i % kOrder) w[i / kOrder] = real_part(entry);
    }
    bool is_solved = false;
    for (int turn = 0; turn < kMostSweeps && !is_solved && !std::isinf(largest); ++turn) {
      is_solved = !sweep(a, w, v);
    }
    store(w, v, power, is_solved);
  }

  // One Jacobi sweep. Returns whether it applied any rotation.
  OPSWEEP_DEVICE bool sweep(Square& a, std::array<Real, kOrder>& w, Square& v) const {
    bool has_turned = false;
#pragma unroll
    for (int i = 0; i < kOrder * kOrder; ++i) {
      const int p = i / kOrder;
      const int q = i % kOrder;
      if (p >= q || squared_size(a[p][q]) <= negligible_square<Real>(kOrder)) continue;
      has_turned = true;
      const auto rotation = Rotation<T>::clearing(a[p][q], w[p], w[q]);
      a[p][q] = T{};
#pragma unroll
      for (int r = 0; r < kOrder; ++r) {
        if (job.v.data != nullptr) rotation.turn_columns(v[r][p], v[r][q]);
        if (r < p) rotation.turn_columns(a[r][p], a[r][q]);
        if (r > q) rotation.turn_rows(a[p][r], a[q][r]);
        if (r <= p || r >= q) continue;
        T mirrored = conjugate(a[p][r]);
        rotation.turn_columns(mirrored, a[r][q]);
        a[p][r] = conjugate(mirrored);
      }
    }
    return has_turned;
  }

  OPSWEEP_DEVICE void store(const std::array<Real, kOrder>& w, const Square& v, int power,
                            bool is_solved) const {
    const Matrix<Real> values(job.w, thread_number());
    const Matrix<T> vectors(job.v, thread_number());
#pragma unroll
    for (int p = 0; p < kOrder; ++p) {
      int rank = 0;
#pragma unroll
      for (int q = 0; q < kOrder; ++q) {
        if (q < job.n && comes_before(w[q], q, w[p], p)) ++rank;
      }
      if (!is_solved) rank = p;
      if (p >= job.n || rank < job.first || rank >= job.last) continue;
      if (values) {
        values(0, rank - job.first) = is_solved ? scaled(w[p], -power) : not_a_number<Real>();
      }
#pragma unroll
      for (int r = 0; r < kOrder; ++r) {
        if (vectors && r < job.n)
          vectors(r, rank - job.first) = is_solved ? v[r][p] : not_a_number<T>();
      }
    }
  }
};

}  // namespace opsweep::cuda::eigh
