#pragma once

#include <algorithm>

#include "kernels/cuda/eigh/rotation.cuh"

namespace opsweep::cuda::eigh {

/// The layout of a block's matrix in shared memory. An odd order is zero-padded to an even one.
template <class T>
struct TeamMemory {
  int order;

  /// Odd, so that the entries of a column lie in different banks.
  [[nodiscard]] constexpr int pitch() const { return order + 1; }
  [[nodiscard]] constexpr std::size_t bytes() const {
    return 2 * order * pitch() * sizeof(T) + order / 2 * sizeof(Rotation<T>) +
           order * (sizeof(RealOf<T>) + sizeof(int));
  }
};

/// A thread block that solves one matrix by parallel Jacobi. Each round pairs the indices in
/// round-robin order, and rotates all pairs at once. A "seat" is a pair's number within a round.
template <class T>
class Team {
 public:
  using Real = RealOf<T>;

  OPSWEEP_DEVICE Team(const Job& job, TeamMemory<T> memory)
      : job_(job),
        size_(blockDim.x),
        member_(threadIdx.x),
        n_(static_cast<int>(job.n)),
        order_(memory.order),
        pitch_(memory.pitch()),
        inverse_of_seats_((1U << 19) / (order_ / 2) + 1),
        a_(shared_memory<T>()),
        v_(a_ + order_ * pitch_),
        rotations_(reinterpret_cast<Rotation<T>*>(v_ + order_ * pitch_)),
        w_(reinterpret_cast<Real*>(rotations_ + order_ / 2)),
        ascending_(reinterpret_cast<int*>(w_ + order_)) {}

  OPSWEEP_DEVICE void solve(std::int64_t index) const {
    const Real largest = load(Matrix<const T>(job_.a, index));
    bool is_solved = false;
    for (int turn = 0; turn < kMostSweeps && !is_solved && !std::isinf(largest); ++turn) {
      is_solved = true;
      for (int round = 0; round < order_ - 1; ++round) {
        if (!any(choose_rotations(round))) continue;
        is_solved = false;
        rotate(round);
        any(false);
      }
    }
    store(index, scaling_for(largest), is_solved);
  }

 private:
  struct Pair {
    int p;
    int q;
  };

  // A block-wide barrier and memory fence. Returns whether `vote` was true in any thread.
  static OPSWEEP_DEVICE bool any(bool vote) { return __syncthreads_or(vote ? 1 : 0) != 0; }

  // Round-robin pairing: the last index is fixed, and the others rotate by one each round.
  [[nodiscard]] OPSWEEP_DEVICE Pair pair_of(int round, int seat) const {
    const int moving = order_ - 1;
    const int p = round + seat;
    const int q = round - seat;
    return {p >= moving ? p - moving : p, seat == 0 ? moving : q < 0 ? q + moving : q};
  }

  // Only the entries above the diagonal are kept.
  [[nodiscard]] OPSWEEP_DEVICE T get(int row, int column) const {
    return row < column ? a_[row * pitch_ + column] : conjugate(a_[column * pitch_ + row]);
  }
  OPSWEEP_DEVICE void set(int row, int column, T entry) const {
    a_[std::min(row, column) * pitch_ + std::max(row, column)] =
        row < column ? entry : conjugate(entry);
  }

  // Loads and scales the matrix, and returns its largest real or imaginary part before scaling.
  [[nodiscard]] OPSWEEP_DEVICE Real load(const Matrix<const T>& given) const {
    for (int i = member_; i < order_ * order_; i += size_) {
      const int row = i / order_;
      const int column = i % order_;
      v_[row * pitch_ + column] = T{row == column ? Real{1} : Real{0}};
      if (row != column && (row > column) != job_.lower) continue;
      set(row, column, row < n_ && column < n_ ? given.hermitian(job_.lower, row, column) : T{});
    }
    any(false);
    for (int column = member_; column < order_; column += size_) {
      w_[column] = 0;
      for (int row = 0; row <= column; ++row)
        w_[column] = include_parts(w_[column], get(row, column));
    }
    any(false);
    Real largest = 0;
    for (int column = 0; column < order_; ++column) largest = std::fmax(largest, w_[column]);
    any(false);
    const int power = scaling_for(largest);
    for (int column = member_; column < order_; column += size_) {
      for (int row = 0; row < column; ++row) set(row, column, scaled(get(row, column), power));
      w_[column] = scaled(real_part(get(column, column)), power);
    }
    any(false);
    return largest;
  }

  // Computes each pair's rotation and zeroes its entry (p, q). Returns whether this thread found an
  // entry that was not negligible.
  [[nodiscard]] OPSWEEP_DEVICE bool choose_rotations(int round) const {
    bool has_turned = false;
    for (int seat = member_; seat < order_ / 2; seat += size_) {
      const auto [p, q] = pair_of(round, seat);
      const T entry = get(p, q);
      rotations_[seat] = {};
      if (squared_size(entry) <= negligible_square<Real>(n_)) continue;
      rotations_[seat] = Rotation<T>::clearing(entry, w_[p], w_[q]);
      set(p, q, T{});
      has_turned = true;
    }
    return has_turned;
  }

  // i / seats, which is exact while i times seats is below 2^19.
  [[nodiscard]] OPSWEEP_DEVICE unsigned over_seats(unsigned i) const {
    return i * inverse_of_seats_ >> 19;
  }

  OPSWEEP_DEVICE void rotate(int round) const {
    const unsigned seats = order_ / 2;
    // Each seat is matched with the next seats / 2 or so, cyclically, which visits every two seats
    // (one 2x2 block) exactly once.
    for (unsigned i = member_; i < seats * (seats - 1) / 2; i += size_) {
      const unsigned seat = i - over_seats(i) * seats;
      const unsigned further = seat + 1 + over_seats(i);
      const unsigned other = further < seats ? further : further - seats;
      const auto [p, q] = pair_of(round, seat);
      const auto [r, s] = pair_of(round, other);
      T pr = get(p, r);
      T ps = get(p, s);
      T qr = get(q, r);
      T qs = get(q, s);
      const Rotation<T> left = rotations_[seat];
      const Rotation<T> right = rotations_[other];
      right.turn_columns(pr, ps);
      right.turn_columns(qr, qs);
      left.turn_rows(pr, qr);
      left.turn_rows(ps, qs);
      set(p, r, pr);
      set(p, s, ps);
      set(q, r, qr);
      set(q, s, qs);
    }
    if (job_.v.data == nullptr) return;
    for (unsigned i = member_; i < seats * n_; i += size_) {
      const unsigned seat = i - over_seats(i) * seats;
      const auto [p, q] = pair_of(round, seat);
      T* const row = v_ + over_seats(i) * pitch_;
      const Rotation<T> rotation = rotations_[seat];
      rotation.turn_columns(row[p], row[q]);
    }
  }

  OPSWEEP_DEVICE void store(std::int64_t index, int power, bool is_solved) const {
    for (int p = member_; p < n_ && is_solved; p += size_) {
      int rank = 0;
      for (int q = 0; q < n_; ++q) rank += comes_before(w_[q], q, w_[p], p) ? 1 : 0;
      ascending_[rank] = p;
    }
    any(false);
    const Matrix<Real> values(job_.w, index);
    const Matrix<T> vectors(job_.v, index);
    const int* const wanted = ascending_ + job_.first;
    const auto count = static_cast<int>(job_.last - job_.first);
    for (int j = member_; values && j < count; j += size_) {
      values(0, j) = is_solved ? scaled(w_[wanted[j]], -power) : not_a_number<Real>();
    }
    for (int i = member_; vectors && i < n_ * count; i += size_) {
      const int row = i / count;
      vectors(row, i % count) =
          is_solved ? v_[row * pitch_ + wanted[i % count]] : not_a_number<T>();
    }
  }

  const Job& job_;
  int size_;
  int member_;
  int n_;
  int order_;
  int pitch_;
  unsigned inverse_of_seats_;
  T* a_;
  T* v_;
  Rotation<T>* rotations_;
  Real* w_;
  int* ascending_;
};

template <class T>
struct TeamSolver {
  static constexpr int kMostThreads = 256;
  Job job;
  TeamMemory<T> memory;

  OPSWEEP_DEVICE void operator()() const { Team<T>(job, memory).solve(blockIdx.x); }
};

}  // namespace opsweep::cuda::eigh
