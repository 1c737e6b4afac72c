// Diagonalises a real tridiagonal matrix by implicit QR steps with Wilkinson's shift. Included by
// lane_kernel.cc, once for each instruction set, inside that set's namespace.
//
// Each lane works on the lowest unreduced block of its own matrix, and idles through the rows
// outside it. So no lane waits for another to deflate, and its arithmetic is that of a matrix
// solved alone. Deflating at the bottom suits the reduction, which leaves the small entries there.

template <class Real>
struct Tridiagonal {
  std::ptrdiff_t n;
  Slots<Real> diagonal;
  Slots<Real> subdiagonal;
  /// Columns that every rotation is applied to: `height` slots each, which may be none.
  Slots<Real> vectors;
  std::ptrdiff_t height;
  std::ptrdiff_t pitch;
};

template <class Real>
struct Step {
  /// No lane has a coupling outside subdiagonal[begin, end).
  std::ptrdiff_t begin;
  std::ptrdiff_t end;
  /// The first and last row of each lane's block. Both are zero in a lane that has finished.
  Vector<Real> top;
  Vector<Real> bottom;
  /// The block's first diagonal entry, less the shift.
  Vector<Real> shifted;
};

// Zeroes negligible couplings in [begin, end), and finds the blocks and their shifts.
template <class Real>
HWY_INLINE Step<Real> plan_step(const Tridiagonal<Real>& t, std::ptrdiff_t begin,
                                std::ptrdiff_t end) {
  const auto zero = splat<Real>(0);
  const auto roundoff_squared = splat(Scaling<Real>::kEpsilon * Scaling<Real>::kEpsilon / 4);
  const auto floor_squared = splat(Scaling<Real>::kNegligible * Scaling<Real>::kNegligible);
  Step<Real> step{end, begin, zero, zero, zero};
  auto first = zero;
  auto next_to_last = zero;
  auto last = zero;
  auto last_coupling_squared = zero;
  auto was_coupled = hn::FirstN(Tag<Real>{}, 0);
  auto row = splat(static_cast<Real>(begin));
  for (std::ptrdiff_t i = begin; i < end; ++i) {
    const auto upper = t.diagonal[i];
    const auto lower = t.diagonal[i + 1];
    const auto coupling = t.subdiagonal[i];
    const auto squared = coupling * coupling;
    // Relative to its neighbours, so that a graded matrix keeps its small eigenvalues.
    const auto coupled =
        squared > hn::MulAdd(hn::Abs(upper * lower), roundoff_squared, floor_squared);
    t.subdiagonal.set(i, hn::IfThenElseZero(coupled, coupling));

    const auto starts = hn::AndNot(was_coupled, coupled);
    step.top = hn::IfThenElse(starts, row, step.top);
    first = hn::IfThenElse(starts, upper, first);
    row = row + splat<Real>(1);
    step.bottom = hn::IfThenElse(coupled, row, step.bottom);
    next_to_last = hn::IfThenElse(coupled, upper, next_to_last);
    last = hn::IfThenElse(coupled, lower, last);
    last_coupling_squared = hn::IfThenElse(coupled, squared, last_coupling_squared);
    was_coupled = coupled;
    if (!hn::AllFalse(Tag<Real>{}, coupled)) {
      step.begin = std::min(step.begin, i);
      step.end = i + 1;
    }
  }
  const auto half_gap = (next_to_last - last) * splat<Real>(0.5);
  const auto radius = hn::Sqrt(hn::MulAdd(half_gap, half_gap, last_coupling_squared));
  step.shifted =
      first - last + last_coupling_squared / (half_gap + hn::CopySignToAbs(radius, half_gap));
  return step;
}

template <class Real>
HWY_INLINE void rotate_columns(const Tridiagonal<Real>& t, std::ptrdiff_t column,
                               Vector<Real> cosine, Vector<Real> sine) {
  const Slots<Real> left = t.vectors + column * t.pitch;
  const Slots<Real> right = left + t.pitch;
  for (std::ptrdiff_t i = 0; i < t.height; ++i) {
    const auto x = left[i];
    const auto y = right[i];
    left.set(i, hn::MulAdd(cosine, x, sine * y));
    right.set(i, hn::NegMulAdd(sine, x, cosine * y));
  }
}

// Chases the bulge down each lane's block. What an idle lane computes, NaN included, is dropped.
template <class Real>
HWY_INLINE void take_step(const Tridiagonal<Real>& t, const Step<Real>& step) {
  const auto one = splat<Real>(1);
  // The shift is an eigenvalue of a block of two rows, so one rotation leaves only rounding error.
  const auto is_pair = step.bottom - step.top == one;
  auto cosine = one;
  auto sine = one;
  auto pivot = step.shifted;
  auto upper = t.diagonal[step.begin];
  auto row = splat(static_cast<Real>(step.begin));
  for (std::ptrdiff_t i = step.begin; i < step.end; ++i, row = row + one) {
    const auto active = hn::And(row >= step.top, row < step.bottom);
    const auto lower = t.diagonal[i + 1];
    const auto coupling = t.subdiagonal[i];
    const auto bulge = sine * coupling;
    const auto kept = cosine * coupling;
    const auto radius = hn::Sqrt(hn::MulAdd(pivot, pivot, bulge * bulge));
    sine = hn::IfThenElse(active, bulge / radius, one);
    cosine = hn::IfThenElse(active, pivot / radius, one);
    if (i > step.begin) {
      const auto follows = hn::And(active, row > step.top);
      t.subdiagonal.set(i - 1, hn::IfThenElse(follows, radius, t.subdiagonal[i - 1]));
    }
    const auto mixed = hn::MulAdd(kept + kept, cosine, (lower - upper) * sine);
    pivot = hn::IfThenElse(active, hn::MulSub(cosine, mixed, kept), pivot);
    t.subdiagonal.set(i, hn::IfThenElse(active, hn::IfThenZeroElse(is_pair, pivot), coupling));
    t.diagonal.set(i, hn::IfThenElse(active, hn::MulAdd(sine, mixed, upper), upper));
    upper = hn::IfThenElse(active, hn::NegMulAdd(sine, mixed, lower), lower);
    rotate_columns(t, i, cosine, hn::IfThenElseZero(active, sine));
  }
  t.diagonal.set(step.end, upper);
}

/// Leaves the eigenvalues on the diagonal, in no order. Returns the lanes that did not converge
/// within LAPACK's limit of 30 steps a row.
template <class Real>
Mask<Real> diagonalize(const Tridiagonal<Real> t) {
  Step<Real> step{0, t.n - 1};
  for (std::ptrdiff_t steps_left = 30 * t.n;; --steps_left) {
    step = plan_step(t, step.begin, step.end);
    if (step.begin >= step.end || steps_left == 0) return step.top < step.bottom;
    take_step(t, step);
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
    const Slots<Real> left = t.vectors + low * t.pitch;
    const Slots<Real> right = t.vectors + high * t.pitch;
    for (std::ptrdiff_t i = 0; i < t.height; ++i) exchange(left + i, right + i);
  }
}
