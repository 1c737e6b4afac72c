// Reduces a Hermitian matrix A to a real tridiagonal Q^H A Q, by reflectors I - tau v v^H. Included
// by lane_kernel.cc, once for each instruction set, inside that set's namespace.

// x^H y over [begin, end). Four accumulators shorten the dependency chain, and reduce the rounding
// error, which builds up in one direction when the entries are equal.
template <class T>
HWY_INLINE Number<T> dot(Column<T> x, Column<T> y, std::ptrdiff_t begin, std::ptrdiff_t end) {
  Number<T> sums[4];
  std::ptrdiff_t i = begin;
  for (; i + 4 <= end; i += 4) {
    for (int k = 0; k < 4; ++k) sums[k] = dot_add(x[i + k], y[i + k], sums[k]);
  }
  Number<T> sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for (; i < end; ++i) sum = dot_add(x[i], y[i], sum);
  return sum;
}

template <class T>
struct Reflector {
  Number<T> tau;
  /// The first entry of the reflected column. Its other entries are zero.
  Vector<RealOf<T>> beta;
};

// Replaces the column x by v, whose first entry is 1. Where x is already reduced, tau is zero.
template <class T>
HWY_INLINE Reflector<T> make_reflector(Column<T> x, std::ptrdiff_t length) {
  using Real = RealOf<T>;
  const Number<T> alpha = x[0];
  auto squares = dot(x, x, 1, length).re;
  if constexpr (kIsComplex<T>) squares = hn::MulAdd(alpha.im, alpha.im, squares);
  const auto acts = squares > splat(Scaling<Real>::kNegligible * Scaling<Real>::kNegligible);

  const auto norm = hn::Sqrt(hn::MulAdd(alpha.re, alpha.re, squares));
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

// The lower triangle of a Hermitian block B. The imaginary parts of its diagonal are undefined.
template <class T>
struct Block {
  Column<T> corner;
  std::ptrdiff_t pitch;
  std::ptrdiff_t size;

  [[nodiscard]] HWY_INLINE Column<T> column(std::ptrdiff_t j) const { return corner + j * pitch; }
};

// Loops are unrolled over this many columns, so that shared operands are loaded once.
template <class T>
constexpr int kColumnsTogether = 4 / kParts<T>;

// Accumulates into `product` the contribution to B v of the kCount stored columns from `first`. It
// overwrites those kCount entries of `product`, so it must run from the last columns to the first.
template <int kCount, class T>
HWY_INLINE void multiply_columns(const Block<T>& block, std::ptrdiff_t first, Column<T> v,
                                 Column<T> product) {
  Number<T> weights[kCount];
  Number<T> sums[kCount];
  for (int j = 0; j < kCount; ++j) weights[j] = v[first + j];
  for (std::ptrdiff_t i = first + kCount; i < block.size; ++i) {
    const Number<T> v_i = v[i];
    Number<T> across = block.column(first)[i] * weights[0];
    for (int j = 0; j < kCount; ++j) {
      const Number<T> entry = block.column(first + j)[i];
      if (j > 0) across = multiply_add(entry, weights[j], across);
      sums[j] = dot_add(entry, v_i, sums[j]);
    }
    product.set(i, product[i] + across);
  }
  for (int j = 0; j < kCount; ++j) {
    const Column<T> column = block.column(first + j) + first;
    sums[j] = sums[j] + scaled(weights[j], column[j].re);
    for (int i = j + 1; i < kCount; ++i) {
      sums[i] = multiply_add(column[i], weights[j], sums[i]);
      sums[j] = dot_add(column[i], weights[i], sums[j]);
    }
    product.set(first + j, sums[j]);
  }
}

// Adds v w^H + w v^H to kCount columns from `first`.
template <int kCount, class T>
HWY_INLINE void update_columns(const Block<T>& block, std::ptrdiff_t first, Column<T> v,
                               Column<T> w) {
  Number<T> v_j[kCount];
  Number<T> w_j[kCount];
  const auto update_row = [&](std::ptrdiff_t i, int columns) HWY_ATTR {
    const Number<T> v_i = v[i];
    const Number<T> w_i = w[i];
    for (int j = 0; j < columns; ++j) {
      const Column<T> column = block.column(first + j);
      column.set(i, dot_add(v_j[j], w_i, dot_add(w_j[j], v_i, column[i])));
    }
  };
#pragma GCC unroll 4
  for (int j = 0; j < kCount; ++j) {
    v_j[j] = v[first + j];
    w_j[j] = w[first + j];
    update_row(first + j, j + 1);
  }
  for (std::ptrdiff_t i = first + kCount; i < block.size; ++i) update_row(i, kCount);
}

// B = H^H B H, as B + v w^H + w v^H.
template <class T>
HWY_INLINE void reflect_both_sides(const Block<T>& block, Column<T> v, const Number<T>& tau,
                                   Column<T> w) {
  constexpr int kTogether = kColumnsTogether<T>;
  const std::ptrdiff_t grouped = block.size - block.size % kTogether;
  for (std::ptrdiff_t j = block.size; j-- > grouped;) multiply_columns<1>(block, j, v, w);
  for (std::ptrdiff_t j = grouped - kTogether; j >= 0; j -= kTogether) {
    multiply_columns<kTogether>(block, j, v, w);
  }
  const auto along_v =
      (tau * conjugate(tau)).re * splat<RealOf<T>>(0.5) * dot(v, w, 0, block.size).re;
  for (std::ptrdiff_t i = 0; i < block.size; ++i) {
    w.set(i, multiply_add(negated(tau), w[i], scaled(v[i], along_v)));
  }
  for (std::ptrdiff_t j = 0; j < grouped; j += kTogether) update_columns<kTogether>(block, j, v, w);
  for (std::ptrdiff_t j = grouped; j < block.size; ++j) update_columns<1>(block, j, v, w);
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
      reflect_both_sides({below + work.pitch, work.pitch, size}, below, reflector.tau,
                         work.product);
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

/// Replaces the reflectors by their product Q, built up from the bottom right corner.
template <class T>
void accumulate_reflectors(const Workspace<T> work) {
  constexpr int kTogether = kColumnsTogether<T>;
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
