// Real and complex arithmetic with one number per lane. Included by lane_kernel.cc, once for each
// instruction set, inside that set's namespace.

template <class Real>
using Tag = hn::ScalableTag<Real>;

template <class Real>
using Vector = hn::Vec<Tag<Real>>;

template <class Real>
using Mask = hn::Mask<Tag<Real>>;

template <class Real>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<Real>{}));

template <class Real>
HWY_INLINE Vector<Real> splat(Real value) {
  return hn::Set(Tag<Real>{}, value);
}

/// Consecutive vectors of the workspace.
template <class Real>
struct Slots {
  Real* data;

  [[nodiscard]] HWY_INLINE Slots operator+(std::ptrdiff_t i) const {
    return {data + i * kLanes<Real>};
  }
  [[nodiscard]] HWY_INLINE Vector<Real> operator[](std::ptrdiff_t i) const {
    return hn::Load(Tag<Real>{}, (*this + i).data);
  }
  HWY_INLINE void set(std::ptrdiff_t i, Vector<Real> value) const {
    hn::Store(value, Tag<Real>{}, (*this + i).data);
  }
};

/// For a real T nothing reads `im`, and the compiler drops it.
template <class T>
struct Number {
  using Part = Vector<RealOf<T>>;

  // The constructors are written out, since GCC would not compile implicit ones for the target
  // instruction set.
  HWY_INLINE Number(Part real, Part imaginary) : re(real), im(imaginary) {}
  HWY_INLINE Number(Part real) : Number(real, splat<RealOf<T>>(0)) {}
  HWY_INLINE Number() : Number(splat<RealOf<T>>(0)) {}

  Part re;
  Part im;
};

/// Consecutive numbers of the workspace.
template <class T>
struct Column {
  Slots<RealOf<T>> slots;

  [[nodiscard]] HWY_INLINE Column operator+(std::ptrdiff_t i) const {
    return {slots + i * kParts<T>};
  }
  [[nodiscard]] HWY_INLINE Number<T> operator[](std::ptrdiff_t i) const {
    if constexpr (kIsComplex<T>) return {slots[2 * i], slots[2 * i + 1]};
    return {slots[i]};
  }
  HWY_INLINE void set(std::ptrdiff_t i, const Number<T>& value) const {
    slots.set(i * kParts<T>, value.re);
    if constexpr (kIsComplex<T>) slots.set(2 * i + 1, value.im);
  }
};

template <class T>
HWY_INLINE Number<T> conjugate(const Number<T>& a) {
  return {a.re, hn::Neg(a.im)};
}

template <class T>
HWY_INLINE Number<T> negated(const Number<T>& a) {
  return {hn::Neg(a.re), hn::Neg(a.im)};
}

template <class T>
HWY_INLINE Number<T> scaled(const Number<T>& a, Vector<RealOf<T>> factor) {
  return {a.re * factor, a.im * factor};
}

template <class T>
HWY_INLINE Number<T> operator+(const Number<T>& a, const Number<T>& b) {
  return {a.re + b.re, a.im + b.im};
}

template <class T>
HWY_INLINE Number<T> operator*(const Number<T>& a, const Number<T>& b) {
  if constexpr (!kIsComplex<T>) return {a.re * b.re};
  return {hn::NegMulAdd(a.im, b.im, a.re * b.re), hn::MulAdd(a.im, b.re, a.re * b.im)};
}

/// a b + sum
template <class T>
HWY_INLINE Number<T> multiply_add(const Number<T>& a, const Number<T>& b, const Number<T>& sum) {
  if constexpr (!kIsComplex<T>) return {hn::MulAdd(a.re, b.re, sum.re)};
  return {hn::NegMulAdd(a.im, b.im, hn::MulAdd(a.re, b.re, sum.re)),
          hn::MulAdd(a.im, b.re, hn::MulAdd(a.re, b.im, sum.im))};
}

/// conj(a) b + sum
template <class T>
HWY_INLINE Number<T> dot_add(const Number<T>& a, const Number<T>& b, const Number<T>& sum) {
  if constexpr (!kIsComplex<T>) return {hn::MulAdd(a.re, b.re, sum.re)};
  return {hn::MulAdd(a.im, b.im, hn::MulAdd(a.re, b.re, sum.re)),
          hn::NegMulAdd(a.im, b.re, hn::MulAdd(a.re, b.im, sum.im))};
}

/// The arrays within one group's workspace, whose size LanePlan gives.
template <class T>
struct Workspace {
  HWY_INLINE Workspace(const LanePlan& plan, RealOf<T>* memory)
      : n(plan.n),
        pitch(plan.pitch),
        matrix{{memory}},
        diagonal(matrix.slots + plan.matrix_slots),
        subdiagonal(diagonal + n),
        taus{subdiagonal + n},
        product(taus + n),
        log((product + n).slots) {}

  [[nodiscard]] HWY_INLINE Column<T> column(std::ptrdiff_t j) const { return matrix + j * pitch; }

  std::ptrdiff_t n;
  std::ptrdiff_t pitch;
  /// Holds first the input's lower triangle, later the reflectors, and finally the eigenvectors.
  Column<T> matrix;
  Slots<RealOf<T>> diagonal;
  Slots<RealOf<T>> subdiagonal;
  Column<T> taus;
  Column<T> product;
  Slots<RealOf<T>> log;
};
