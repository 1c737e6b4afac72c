// Transposes a group between matrices stored one after another (AoS) and one matrix per lane (SoA).
// Included by lane_kernel.cc, once for each instruction set, inside that set's namespace.

template <class Real>
using Square = std::array<Vector<Real>, kLanes<Real>>;

// Each even/odd deinterleave rotates the bits of an element's index by one place, so log2(lanes) of
// them transpose the square.
template <class Real, int kRemaining = kLanes<Real>>
HWY_INLINE Square<Real> transposed(const Square<Real>& rows) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kRemaining > 1) {
    constexpr int kHalf = kLanes<Real> / 2;
    Square<Real> dealt;
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      dealt[i] = hn::ConcatEven(Tag<Real>{}, rows[2 * i + 1], rows[2 * i]);
      dealt[kHalf + i] = hn::ConcatOdd(Tag<Real>{}, rows[2 * i + 1], rows[2 * i]);
    }
    return transposed<Real, kRemaining / 2>(dealt);
  }
#endif
  return rows;
}

// A staging buffer for records shorter than a vector, whose full-vector loads and stores would run
// past the end of the group.
template <class Real>
using ShortRecords = std::array<Real, kLanes<Real> * kLanes<Real>>;

template <class Real>
HWY_INLINE void copy_vectors(const Real* source, int count, Real* destination) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<Real>; ++i) {
    if (i == count) break;
    const int offset = i * kLanes<Real>;
    hn::StoreU(hn::LoadU(Tag<Real>{}, source + offset), Tag<Real>{}, destination + offset);
  }
}

/// Loads one record of `length` reals per lane. Element i of each goes to slot `slot_of[i]`.
template <class Real>
void load_records(const Real* records, int length, const int* slot_of, Slots<Real> slots) {
  constexpr int kWidth = kLanes<Real>;
  HWY_ALIGN ShortRecords<Real> padded;
  if (length < kWidth) {
    copy_vectors(records, length, padded.data());
    hn::Store(splat<Real>(0), Tag<Real>{}, padded.data() + length * kWidth);
    records = padded.data();
  }
  for (int next = 0; next < length; next += kWidth) {
    const int start = std::max(std::min(next, length - kWidth), 0);
    Square<Real> square;
#pragma GCC unroll 16
    for (int lane = 0; lane < kWidth; ++lane) {
      square[lane] = hn::LoadU(Tag<Real>{}, records + lane * length + start);
    }
    square = transposed<Real>(square);
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) {
      if (i < length) slots.set(slot_of[start + i], square[i]);
    }
  }
}

/// The inverse of load_records. It adds `offset` to every value: NaN in a lane whose result is
/// invalid, and otherwise zero. Adding zero also turns -0 into +0, so the steps in which a lane was
/// masked off, which can flip the sign of a zero, leave no trace.
template <class Real>
void store_records(Slots<Real> slots, const int* slot_of, int length, Vector<Real> offset,
                   Real* records) {
  constexpr int kWidth = kLanes<Real>;
  if (length <= 0) return;
  HWY_ALIGN ShortRecords<Real> padded;
  Real* const destination = length < kWidth ? padded.data() : records;
  for (int next = 0; next < length; next += kWidth) {
    const int start = std::max(std::min(next, length - kWidth), 0);
    Square<Real> square;
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) {
      square[i] = i < length ? slots[slot_of[start + i]] + offset : offset;
    }
    square = transposed<Real>(square);
#pragma GCC unroll 16
    for (int lane = 0; lane < kWidth; ++lane) {
      hn::StoreU(square[lane], Tag<Real>{}, destination + lane * length + start);
    }
  }
  if (length < kWidth) copy_vectors(padded.data(), length, records);
}
