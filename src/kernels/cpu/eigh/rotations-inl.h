// Applies plane rotations to the eigenvectors. Included by lane_kernel.cc, once for each
// instruction set, inside that set's namespace.
//
// The rotations of several QR steps are buffered, and then applied to a few rows at a time. Those
// rows stay in the cache, and the column that consecutive rotations share stays in registers.

/// One QR step, which rotates columns i and i + 1 for each i in [begin, end), in order.
struct Span {
  std::ptrdiff_t begin;
  std::ptrdiff_t end;
};

/// The eigenvectors, as columns of `height` slots. `height` is zero if they are not wanted.
template <class Real>
struct Basis {
  Slots<Real> slots;
  std::ptrdiff_t height;
  std::ptrdiff_t pitch;
};

// `log` has a cosine and a sine for each rotation.
template <int kRows, class Real>
HWY_INLINE void rotate_rows(Slots<Real> rows, std::ptrdiff_t pitch, std::span<const Span> steps,
                            Slots<Real> log) {
  for (const Span step : steps) {
    Slots<Real> left = rows + step.begin * pitch;
    Vector<Real> carried[kRows];
    for (int k = 0; k < kRows; ++k) carried[k] = left[k];
    for (std::ptrdiff_t i = step.begin; i < step.end; ++i, log = log + 2, left = left + pitch) {
      const auto cosine = log[0];
      const auto sine = log[1];
      for (int k = 0; k < kRows; ++k) {
        const auto right = left[pitch + k];
        left.set(k, hn::MulAdd(cosine, carried[k], sine * right));
        carried[k] = hn::NegMulAdd(sine, carried[k], cosine * right);
      }
    }
    for (int k = 0; k < kRows; ++k) left.set(k, carried[k]);
  }
}

template <class Real>
HWY_NOINLINE void apply_rotations(const Basis<Real> basis, std::span<const Span> steps,
                                  Slots<Real> log) {
  std::ptrdiff_t row = 0;
  for (; row + 4 <= basis.height; row += 4) {
    rotate_rows<4>(basis.slots + row, basis.pitch, steps, log);
  }
  switch (basis.height - row) {
    case 3: return rotate_rows<3>(basis.slots + row, basis.pitch, steps, log);
    case 2: return rotate_rows<2>(basis.slots + row, basis.pitch, steps, log);
    case 1: return rotate_rows<1>(basis.slots + row, basis.pitch, steps, log);
    default: return;
  }
}
