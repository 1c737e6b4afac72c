// Diagonalises a real tridiagonal matrix by implicit QR steps with Wilkinson's shift. Included by
// lane_kernel.cc, once for each instruction set, inside that set's namespace.
//
// Each lane works on the lowest unreduced block of its own matrix, and is masked off in the rows
// outside that block. So no lane waits for another to deflate, and a matrix gets the same
// arithmetic as if it were solved alone. Deflation is at the bottom, where the Householder
// reduction leaves the small entries.

template <class Real>
struct Tridiagonal {
  std::ptrdiff_t n;
  Slots<Real> diagonal;
  Slots<Real> subdiagonal;
  /// The eigenvectors, and the buffer (`log`) of rotations not yet applied to them.
  Basis<Real> vectors;
  Slots<Real> log;

  /// The same view of another group's workspace, `slots` vectors further on.
  [[nodiscard]] HWY_INLINE Tridiagonal operator+(std::ptrdiff_t slots) const {
    return {n,
            diagonal + slots,
            subdiagonal + slots,
            {vectors.slots + slots, vectors.height, vectors.pitch},
            log + slots};
  }
};

// Visits the subdiagonal entries (couplings) from the top, zeroes the negligible ones, and finds
// each lane's lowest unreduced block.
template <class Real>
struct Scan {
  HWY_INLINE Scan()
      : top(splat<Real>(0)),
        bottom(top),
        first(top),
        next_to_last(top),
        last(top),
        last_coupling_squared(top),
        was_coupled(hn::FirstN(Tag<Real>{}, 0)) {}

  /// Returns the lanes in which rows i and i + 1 are coupled. `row` is i in every lane.
  HWY_INLINE Mask<Real> visit(const Tridiagonal<Real>& t, std::ptrdiff_t i, Vector<Real> row) {
    const auto roundoff_squared = splat(Scaling<Real>::kEpsilon * Scaling<Real>::kEpsilon / 4);
    const auto floor_squared = splat(Scaling<Real>::kNegligible * Scaling<Real>::kNegligible);
    const auto upper = t.diagonal[i];
    const auto lower = t.diagonal[i + 1];
    const auto coupling = t.subdiagonal[i];
    const auto squared = coupling * coupling;
    // The test is relative to the adjacent diagonal entries, so that a graded matrix keeps its
    // small eigenvalues.
    const auto coupled =
        squared > hn::MulAdd(hn::Abs(upper * lower), roundoff_squared, floor_squared);
    t.subdiagonal.set(i, hn::IfThenElseZero(coupled, coupling));

    const auto starts = hn::AndNot(was_coupled, coupled);
    top = hn::IfThenElse(starts, row, top);
    first = hn::IfThenElse(starts, upper, first);
    bottom = hn::IfThenElse(coupled, row + splat<Real>(1), bottom);
    next_to_last = hn::IfThenElse(coupled, upper, next_to_last);
    last = hn::IfThenElse(coupled, lower, last);
    last_coupling_squared = hn::IfThenElse(coupled, squared, last_coupling_squared);
    was_coupled = coupled;
    return coupled;
  }

  /// The block's first diagonal entry, less the shift.
  [[nodiscard]] HWY_INLINE Vector<Real> shifted_first() const {
    const auto half_gap = (next_to_last - last) * splat<Real>(0.5);
    const auto radius = hn::Sqrt(hn::MulAdd(half_gap, half_gap, last_coupling_squared));
    return first - last + last_coupling_squared / (half_gap + hn::CopySignToAbs(radius, half_gap));
  }

  /// The first and last row of the block. Both are zero in a lane that has finished.
  Vector<Real> top;
  Vector<Real> bottom;
  /// Entries of the block's diagonal.
  Vector<Real> first;
  Vector<Real> next_to_last;
  Vector<Real> last;
  Vector<Real> last_coupling_squared;
  Mask<Real> was_coupled;
};

// Chases the bulge down each lane's block. A masked-off lane's results, even NaN, are discarded.
template <class Real>
struct Chase {
  HWY_INLINE explicit Chase(const Scan<Real>& scan)
      : top(scan.top),
        bottom(scan.bottom),
        cosine(splat<Real>(1)),
        sine(cosine),
        pivot(scan.shifted_first()) {}

  /// Rotates rows i and i + 1. `row` is i in every lane.
  HWY_INLINE void advance(const Tridiagonal<Real>& t, std::ptrdiff_t i, Vector<Real> row,
                          std::ptrdiff_t logged) {
    const auto one = splat<Real>(1);
    const auto active = hn::And(row >= top, row < bottom);
    const auto upper = t.diagonal[i];
    const auto lower = t.diagonal[i + 1];
    const auto coupling = t.subdiagonal[i];
    const auto bulge = sine * coupling;
    const auto kept = cosine * coupling;
    const auto radius = hn::Sqrt(hn::MulAdd(pivot, pivot, bulge * bulge));
    sine = hn::IfThenElse(active, bulge / radius, one);
    cosine = hn::IfThenElse(active, pivot / radius, one);
    if (i > 0) {
      const auto follows = hn::And(active, row > top);
      t.subdiagonal.set(i - 1, hn::IfThenElse(follows, radius, t.subdiagonal[i - 1]));
    }
    const auto mixed = hn::MulAdd(kept + kept, cosine, (lower - upper) * sine);
    pivot = hn::IfThenElse(active, hn::MulSub(cosine, mixed, kept), pivot);
    // For a 2x2 block the shift is an eigenvalue, so the new subdiagonal entry is only rounding
    // error, and is set to zero.
    const auto remainder = hn::IfThenZeroElse(bottom - top == one, pivot);
    t.subdiagonal.set(i, hn::IfThenElse(active, remainder, coupling));
    t.diagonal.set(i, hn::IfThenElse(active, hn::MulAdd(sine, mixed, upper), upper));
    t.diagonal.set(i + 1, hn::IfThenElse(active, hn::NegMulAdd(sine, mixed, lower), lower));
    t.log.set(2 * logged, cosine);
    t.log.set(2 * logged + 1, hn::IfThenElseZero(active, sine));
  }

  Vector<Real> top;
  Vector<Real> bottom;
  Vector<Real> cosine;
  Vector<Real> sine;
  Vector<Real> pivot;
};

/// Leaves the eigenvalues on the diagonal, unsorted. Sets `failed` for the lanes that did not
/// converge within LAPACK's limit of 30 steps per row.
///
/// Each rotation depends on the square root and the division of the one before. To hide that
/// latency, several groups are interleaved, whose workspaces are `spacing` slots apart.
template <class Real, std::size_t... kGroup>
void diagonalize(const Tridiagonal<Real> t, std::ptrdiff_t spacing, Mask<Real>* failed,
                 std::index_sequence<kGroup...> /*groups*/) {
  const auto one = splat<Real>(1);
  // No lane has a coupling outside subdiagonal[begin, end).
  std::ptrdiff_t begin = 0;
  std::ptrdiff_t end = t.n - 1;
  std::array<Span, log_capacity(kLargestLaneOrder)> steps;
  std::size_t logged_steps = 0;
  std::ptrdiff_t logged = 0;
  const auto empty_log = [&]() HWY_ATTR {
    (apply_rotations((t + kGroup * spacing).vectors, {steps.data(), logged_steps},
                     t.log + kGroup * spacing),
     ...);
    logged_steps = logged = 0;
  };
  for (std::ptrdiff_t steps_left = 30 * t.n;; --steps_left) {
    Scan<Real> scans[sizeof...(kGroup)] = {(static_cast<void>(kGroup), Scan<Real>())...};
    const std::ptrdiff_t old_begin = std::exchange(begin, t.n);
    const std::ptrdiff_t old_end = std::exchange(end, 0);
    auto row = splat(static_cast<Real>(old_begin));
    for (std::ptrdiff_t i = old_begin; i < old_end; ++i, row = row + one) {
      auto coupled = hn::FirstN(Tag<Real>{}, 0);
      ((coupled = hn::Or(coupled, scans[kGroup].visit(t + kGroup * spacing, i, row))), ...);
      if (hn::AllFalse(Tag<Real>{}, coupled)) continue;
      begin = std::min(begin, i);
      end = i + 1;
    }
    if (begin >= end || steps_left == 0) {
      ((failed[kGroup] = scans[kGroup].top < scans[kGroup].bottom), ...);
      return empty_log();
    }
    if (logged + (end - begin) > log_capacity(t.n)) empty_log();
    steps[logged_steps++] = {begin, end};
    Chase<Real> chases[] = {Chase<Real>(scans[kGroup])...};
    row = splat(static_cast<Real>(begin));
    for (std::ptrdiff_t i = begin; i < end; ++i, ++logged, row = row + one) {
      (chases[kGroup].advance(t + kGroup * spacing, i, row, logged), ...);
    }
  }
}

/// Puts the diagonal in ascending order, and the vectors with it.
template <class Real>
void sort_eigenpairs(const Tridiagonal<Real> t, const std::vector<std::pair<int, int>>& network) {
  for (const auto& [low, high] : network) {
    const auto swaps = t.diagonal[high] < t.diagonal[low];
    const auto exchange = [&](Slots<Real> left, Slots<Real> right) {
      const auto x = left[0];
      const auto y = right[0];
      left.set(0, hn::IfThenElse(swaps, y, x));
      right.set(0, hn::IfThenElse(swaps, x, y));
    };
    exchange(t.diagonal + low, t.diagonal + high);
    const Slots<Real> left = t.vectors.slots + low * t.vectors.pitch;
    const Slots<Real> right = t.vectors.slots + high * t.vectors.pitch;
    for (std::ptrdiff_t i = 0; i < t.vectors.height; ++i) exchange(left + i, right + i);
  }
}
