#pragma once

#include <array>

#include "kernels/cuda/eigh/rotation.cuh"

namespace opsweep::cuda::eigh {

/// A thread holds two rows, of the matrix and of its eigenvectors. This size leaves it enough
/// registers for everything else.
inline constexpr std::size_t kMostBytesOfARow = 256;

/// One thread's row of a matrix and of its eigenvectors, in registers. kOrder consecutive threads
/// hold one matrix, padded with zeros, and the whole warp runs in lockstep.
///
/// Indices are paired round-robin, as in team_solver.cuh: the last is fixed and the others rotate.
/// The columns rotate through the registers with them, so a round always pairs register k with
/// kLast - k, and a whole sweep restores their order. The diagonal is kept separately, in `w_`.
template <class T, int kOrder>
class Row {
 public:
  using Real = RealOf<T>;
  static constexpr int kLast = kOrder - 1;
  static constexpr int kSeats = kOrder / 2;
  struct alignas(16) Rotations : std::array<Rotation<T>, kSeats> {};

  OPSWEEP_DEVICE explicit Row(const Job& job)
      : job_(job),
        matrix_(thread_number() / kOrder),
        own_(threadIdx.x % kOrder),
        n_(matrix_ < job.batch ? static_cast<int>(job.n) : 0) {}

  OPSWEEP_DEVICE void solve() {
    const Real largest = load();
    for (int sweep = 0; sweep < kMostSweeps && __any_sync(~0U, has_work() ? 1 : 0) != 0; ++sweep) {
      for (int round = 0; round < kLast; ++round) rotate(round);
    }
    const bool is_solved = largest_of_team(has_work() ? 1 : 0) == 0 && !std::isinf(largest);
    store(scaling_for(largest), is_solved);
  }

 private:
  template <class Value>
  static OPSWEEP_DEVICE Value of_row(Value value, int row) {
    return by_part(value, [&](auto part) { return __shfl_sync(~0U, part, row, kOrder); });
  }

  static OPSWEEP_DEVICE Real largest_of_team(Real value) {
#pragma unroll
    for (int distance = kSeats; distance > 0; distance /= 2) {
      value = std::fmax(value, __shfl_xor_sync(~0U, value, distance));
    }
    return value;
  }

  // Loads and scales the matrix, and returns its largest real or imaginary part before scaling. A
  // matrix that is not finite is replaced by zeros.
  OPSWEEP_DEVICE Real load() {
    const Matrix<const T> given(job_.a, n_ > 0 ? matrix_ : 0);
    Real largest = 0;
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (own_ < n_ && k < n_) a_[k] = given.hermitian(job_.lower, own_, k);
    }
#pragma unroll
    for (int k = 0; k < kOrder; ++k) largest = include_parts(largest, a_[k]);
    largest = largest_of_team(largest);
    const int power = scaling_for(largest);
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      const T entry = std::isinf(largest) ? T{} : scaled(a_[k], power);
      w_ = k == own_ ? real_part(entry) : w_;
      a_[k] = k == own_ ? T{} : entry;
      v_[k] = T{k == own_ ? Real{1} : Real{0}};
    }
    return largest;
  }

  [[nodiscard]] OPSWEEP_DEVICE bool has_work() const {
    Real largest = 0;
#pragma unroll
    for (int k = 0; k < kOrder; ++k) largest = std::fmax(largest, squared_size(a_[k]));
    return largest > negligible_;
  }

  OPSWEEP_DEVICE void rotate(int round) {
    const int place = own_ == kLast ? kLast : own_ - round + (own_ < round ? kLast : 0);
    const bool is_first = place < kSeats;
    const int seat = is_first ? place : kLast - place;
    const int further = round + kLast - place;
    const int partner = place == 0 ? kLast : further - (further >= kLast ? kLast : 0);

    // Both threads of a pair zero their off-diagonal entry, and compute the same rotation from the
    // first thread's copy of it.
    T entry{};
#pragma unroll
    for (int k = 0; k < kSeats; ++k) {
      entry = k == seat ? a_[kLast - k] : entry;
      a_[k] = k == seat ? T{} : a_[k];
      a_[kLast - k] = k == seat ? T{} : a_[kLast - k];
    }
    entry = of_row(entry, is_first ? own_ : partner);
    const Real other_w = of_row(w_, partner);
    Real p = is_first ? w_ : other_w;
    Real q = is_first ? other_w : w_;
    Rotation<T> own;
    if (squared_size(entry) > negligible_) own = Rotation<T>::clearing(entry, p, q);
    w_ = is_first ? p : q;

    Rotations& shared = shared_memory<Rotations>()[threadIdx.x / kOrder];
    __syncwarp();
    if (is_first) shared[seat] = own;
    __syncwarp();

    // This row's half of turn_rows.
    own.sine = is_first ? conjugate(own.sine) : by_part(own.sine, [](Real part) { return -part; });
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      T other = of_row(a_[k], partner);
      own.turn_columns(a_[k], other);
    }
#pragma unroll
    for (int k = 0; k < kSeats; ++k) {
      const Rotation<T> rotation = shared[k];
      rotation.turn_columns(a_[k], a_[kLast - k]);
      rotation.turn_columns(v_[k], v_[kLast - k]);
    }
    move_round(a_);
    move_round(v_);
  }

  static OPSWEEP_DEVICE void move_round(std::array<T, kOrder>& row) {
    const T first = row[0];
#pragma unroll
    for (int k = 1; k < kLast; ++k) row[k - 1] = row[k];
    row[kLast - 1] = first;
  }

  OPSWEEP_DEVICE void store(int power, bool is_solved) const {
    int rank = 0;
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      const Real other = of_row(w_, k);
      if (k < n_ && comes_before(other, k, w_, own_)) ++rank;
    }
    // The output column of this row's eigenvalue, or -1 if it is not wanted.
    const bool is_wanted = own_ < n_ && rank >= job_.first && rank < job_.last;
    const int column = is_wanted ? rank - static_cast<int>(job_.first) : -1;
    const Matrix<Real> values(job_.w, n_ > 0 ? matrix_ : 0);
    const Matrix<T> vectors(job_.v, n_ > 0 ? matrix_ : 0);
    if (values && is_wanted) {
      values(0, column) = is_solved ? scaled(w_, -power) : not_a_number<Real>();
    }
    if (!vectors) return;
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      const int column_of_k = __shfl_sync(~0U, column, k, kOrder);
      if (own_ >= n_ || column_of_k < 0) continue;
      vectors(own_, column_of_k) = is_solved ? v_[k] : not_a_number<T>();
    }
  }

  const Job& job_;
  std::int64_t matrix_;
  int own_;
  // Zero for the threads past the last matrix.
  int n_;
  Real negligible_ = negligible_square<Real>(static_cast<int>(job_.n));
  Real w_ = 0;
  std::array<T, kOrder> a_{};
  std::array<T, kOrder> v_{};
};

template <class T, int kOrder>
struct RowSolver {
  static constexpr int kMostThreads = 64;
  static constexpr std::size_t kSharedBytes =
      kMostThreads / kOrder * sizeof(typename Row<T, kOrder>::Rotations);
  Job job;

  OPSWEEP_DEVICE void operator()() const { Row<T, kOrder>(job).solve(); }
};

}  // namespace opsweep::cuda::eigh
