// Reduces a Hermitian matrix A to a real tridiagonal Q^H A Q, by reflectors I - tau v v^H. Included
// by lane_kernel.cc, once for each instruction set, inside that set's namespace.

template <class T>
struct Reflector {
  Number<T> tau;
  /// The first entry of the reflected column, whose others are zero.
  Vector<RealOf<T>> beta;
};

// Replaces the column x by v, whose first entry is 1. Where x is already reduced, tau is zero.
template <class T>
HWY_INLINE Reflector<T> make_reflector(Column<T> x, std::ptrdiff_t length) {
  using Real = RealOf<T>;
  const Number<T> alpha = x[0];
  Number<T> squares{alpha.im * alpha.im};
  for (std::ptrdiff_t i = 1; i < length; ++i) squares = dot_add(x[i], x[i], squares);
  const auto acts = squares.re > splat(Scaling<Real>::kNegligible * Scaling<Real>::kNegligible);

  const auto norm = hn::Sqrt(hn::MulAdd(alpha.re, alpha.re, squares.re));
  const auto minus_beta = hn::CopySignToAbs(norm, alpha.re);
  const auto pivot = alpha.re + minus_beta;
  Number<T> inverse{splat<Real>(1) / pivot};
  if constexpr (kIsComplex<T>) {
    const auto pivot_squared = hn::MulAdd(pivot, pivot, alpha.im * alpha.im);
    inverse = {pivot / pivot_squared, hn::Neg(alpha.im) / pivot_squared};
  }
  inverse = {hn::IfThenElseZero(acts, inverse.re), hn::IfThenElseZero(acts, inverse.im)};
  x.set(0, {splat<Real>(1)});
  for (std::ptrdiff_t i = 1; i < length; ++i) x.set(i, x[i] * inverse);
  return {{hn::IfThenElseZero(acts, pivot / minus_beta),
           hn::IfThenElseZero(acts, alpha.im / minus_beta)},
          hn::IfThenElse(acts, hn::Neg(minus_beta), alpha.re)};
}

// product = B v, for the Hermitian B whose lower triangle starts at `corner`.
template <class T>
HWY_INLINE void multiply_hermitian(Column<T> corner, std::ptrdiff_t pitch, std::ptrdiff_t size,
                                   Column<T> v, Column<T> product) {
  // From the last column, so that each entry of the product is set before it is added to.
  for (std::ptrdiff_t j = size - 1; j >= 0; --j) {
    const Column<T> column = corner + j * pitch;
    const Number<T> weight = v[j];
    Number<T> sum = scaled(weight, column[j].re);
    for (std::ptrdiff_t i = size - 1; i > j; --i) {
      const Number<T> entry = column[i];
      product.set(i, multiply_add(entry, weight, product[i]));
      sum = dot_add(entry, v[i], sum);
    }
    product.set(j, sum);
  }
}

// B = H^H B H, as B + v w^H + w v^H. The imaginary part of its diagonal is left as rubbish.
template <class T>
HWY_INLINE void reflect_both_sides(Column<T> corner, std::ptrdiff_t pitch, std::ptrdiff_t size,
                                   Column<T> v, const Number<T>& tau, Column<T> w) {
  multiply_hermitian(corner, pitch, size, v, w);
  Number<T> form;
  for (std::ptrdiff_t i = size - 1; i >= 0; --i) form = dot_add(v[i], w[i], form);
  const auto along_v = (tau * conjugate(tau)).re * splat<RealOf<T>>(0.5) * form.re;
  for (std::ptrdiff_t i = 0; i < size; ++i) {
    w.set(i, multiply_add(negated(tau), w[i], scaled(v[i], along_v)));
  }
  for (std::ptrdiff_t j = 0; j < size; ++j) {
    const Column<T> column = corner + j * pitch;
    const Number<T> v_j = v[j];
    const Number<T> w_j = w[j];
    for (std::ptrdiff_t i = j; i < size; ++i) {
      column.set(i, dot_add(v_j, w[i], dot_add(w_j, v[i], column[i])));
    }
  }
}

// The last column needs a reflector only to make its entry real.
template <class T>
constexpr std::ptrdiff_t reflector_count(std::ptrdiff_t n) {
  return std::max<std::ptrdiff_t>(n - (kIsComplex<T> ? 1 : 2), 0);
}

/// Sets the diagonal and the subdiagonal, and leaves reflector k below the diagonal of column k.
template <class T>
void tridiagonalize(const Workspace<T> work) {
  for (std::ptrdiff_t k = 0; k < work.n; ++k) {
    const Column<T> below = work.column(k) + (k + 1);
    const std::ptrdiff_t size = work.n - k - 1;
    work.diagonal.set(k, work.column(k)[k].re);
    if (k < reflector_count<T>(work.n)) {
      const Reflector<T> reflector = make_reflector(below, size);
      work.subdiagonal.set(k, reflector.beta);
      work.taus.set(k, reflector.tau);
      reflect_both_sides(below + work.pitch, work.pitch, size, below, reflector.tau, work.product);
    } else if (size > 0) {
      work.subdiagonal.set(k, below[0].re);
    }
  }
}

// Reflects kCount columns whose first entries are taken as zero.
template <int kCount, class T>
HWY_INLINE void reflect_columns(Column<T> columns, std::ptrdiff_t pitch, std::ptrdiff_t size,
                                Column<T> v, const Number<T>& minus_tau) {
  Number<T> weights[kCount];
  for (std::ptrdiff_t i = 1; i < size; ++i) {
    const Number<T> v_i = v[i];
    for (int j = 0; j < kCount; ++j) weights[j] = dot_add(v_i, columns[j * pitch + i], weights[j]);
  }
  for (int j = 0; j < kCount; ++j) {
    weights[j] = weights[j] * minus_tau;
    columns.set(j * pitch, weights[j]);
  }
  for (std::ptrdiff_t i = 1; i < size; ++i) {
    const Number<T> v_i = v[i];
    for (int j = 0; j < kCount; ++j) {
      columns.set(j * pitch + i, multiply_add(v_i, weights[j], columns[j * pitch + i]));
    }
  }
}

/// Replaces the reflectors by their product Q, which grows from the bottom right corner.
template <class T>
void accumulate_reflectors(const Workspace<T> work) {
  constexpr int kTogether = 4 / kParts<T>;
  const Number<T> one{splat<RealOf<T>>(1)};
  work.column(work.n - 1).set(work.n - 1, one);
  for (std::ptrdiff_t k = reflector_count<T>(work.n) - 1; k >= 0; --k) {
    const Column<T> v = work.column(k) + (k + 1);
    const Column<T> corner = v + work.pitch;
    const std::ptrdiff_t size = work.n - k - 1;
    const Number<T> minus_tau = negated(work.taus[k]);
    std::ptrdiff_t j = 1;
    for (; j + kTogether <= size; j += kTogether) {
      reflect_columns<kTogether>(corner + j * work.pitch, work.pitch, size, v, minus_tau);
    }
    for (; j < size; ++j) {
      reflect_columns<1>(corner + j * work.pitch, work.pitch, size, v, minus_tau);
    }
    corner.set(0, one + minus_tau);
    for (std::ptrdiff_t i = 1; i < size; ++i) corner.set(i, v[i] * minus_tau);
  }
  work.column(0).set(0, one);
  for (std::ptrdiff_t i = 1; i < work.n; ++i) {
    work.column(0).set(i, {});
    work.column(i).set(0, {});
  }
}
