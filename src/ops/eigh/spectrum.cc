#include "ops/eigh/spectrum.h"

#include <algorithm>
#include <cmath>

namespace opsweep::eigh {
namespace {

// A share of the norm that is far below the rounding errors of Wide, yet has a normal square.
constexpr Wide kNegligible = 0x1p-200L;
// In units of epsilon times the spectral radius.
constexpr Wide kResolution = 1.0L / 16;
constexpr Wide kGuessRadius = 4;

// std::complex checks each product for NaN, which doubles the time.
struct Pair {
  Wide re = 0;
  Wide im = 0;
};
Pair operator+(Pair a, Pair b) { return {a.re + b.re, a.im + b.im}; }
Pair operator*(Pair a, Wide b) { return {a.re * b, a.im * b}; }
Pair operator*(Pair a, Pair b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
Pair conjugate(Pair a) { return {a.re, -a.im}; }
Wide conjugate(Wide a) { return a; }
Wide real_part(Pair a) { return a.re; }
Wide real_part(Wide a) { return a; }

template <class Scalar>
Wide squared(Scalar a) {
  return real_part(a * conjugate(a));
}

// Replaces the leading block of the lower triangle `t` by H t H, where H = I - u u^H / half_length.
template <class Scalar>
void reflect(std::vector<std::vector<Scalar>>& t, const std::vector<Scalar>& u, Wide half_length) {
  const std::size_t order = u.size();
  std::vector<Scalar> p(order);
  for (std::size_t i = 0; i < order; ++i) {
    const Scalar* const row = t[i].data();
    Scalar sum = u[i] * real_part(row[i]);
    for (std::size_t j = 0; j < i; ++j) sum = sum + row[j] * u[j];
    for (std::size_t j = i + 1; j < order; ++j) sum = sum + conjugate(t[j][i]) * u[j];
    p[i] = sum * (-1 / half_length);
  }
  Wide overlap = 0;
  for (std::size_t i = 0; i < order; ++i) overlap += real_part(conjugate(u[i]) * p[i]);
  for (std::size_t i = 0; i < order; ++i) p[i] = p[i] + u[i] * (-overlap / (2 * half_length));
  for (std::size_t i = 0; i < order; ++i) {
    Scalar* const row = t[i].data();
    const Scalar p_i = p[i];
    const Scalar u_i = u[i];
    for (std::size_t j = 0; j <= i; ++j)
      row[j] = row[j] + p_i * conjugate(u[j]) + u_i * conjugate(p[j]);
  }
}

// Clears one row after another, from the last. The phases beside the diagonal do not affect the
// eigenvalues, and are dropped.
template <class Scalar>
void tridiagonalise(const Hermitian& a, std::vector<Wide>& diagonal, std::vector<Wide>& squares) {
  std::vector<std::vector<Scalar>> t(a.n);
  for (std::int64_t i = 0; i < a.n; ++i) {
    t[i].reserve(i + 1);
    for (const ExactValue entry : std::span(a.entries).subspan(i * a.n, i + 1)) {
      if constexpr (std::is_same_v<Scalar, Pair>) {
        t[i].push_back({entry.real(), entry.imag()});
      } else {
        t[i].push_back(entry.real());
      }
    }
  }
  for (std::int64_t i = a.n - 1; i > 0; --i) {
    std::vector<Scalar> u = std::move(t[i]);
    diagonal[i] = real_part(u.back());
    u.pop_back();
    Wide distant = 0;
    for (std::int64_t j = 0; j + 1 < i; ++j) distant += squared(u[j]);
    squares[i] = distant + squared(u.back());
    if (distant <= squared(kNegligible * a.one_norm)) continue;
    for (Scalar& entry : u) entry = conjugate(entry);
    const Wide length = std::sqrt(squares[i]);
    const Wide pivot = std::sqrt(squared(u.back()));
    u.back() = pivot > kNegligible * length ? u.back() * (1 + length / pivot) : Scalar{length};
    reflect(t, u, squares[i] + pivot * length);
  }
  diagonal[0] = real_part(t[0][0]);
}

}  // namespace

Spectrum::Spectrum(const Hermitian& a, double epsilon)
    : diagonal_(a.n), squares_(a.n), outer_bound_(2 * a.one_norm), epsilon_(epsilon) {
  if (a.one_norm == 0) return;
  if (a.is_complex) {
    tridiagonalise<Pair>(a, diagonal_, squares_);
  } else {
    tridiagonalise<Wide>(a, diagonal_, squares_);
  }
  const Wide width = a.one_norm / std::sqrt(static_cast<Wide>(a.n)) / 1024;
  radius_ = std::max(-bisect(0, -outer_bound_, outer_bound_, width),
                     bisect(a.n - 1, -outer_bound_, outer_bound_, width));
}

Wide Spectrum::at(std::int64_t index, std::optional<double> guess) const {
  if (radius_ == 0) return 0;
  const Wide unit = epsilon_ * radius_;
  if (guess && std::abs(*guess) <= outer_bound_) {
    for (const Wide reach : {kGuessRadius * unit, 16 * kGuessRadius * unit}) {
      if (count_below(*guess - reach) <= index && index < count_below(*guess + reach)) {
        return bisect(index, *guess - reach, *guess + reach, kResolution * unit);
      }
    }
  }
  return bisect(index, -outer_bound_, outer_bound_, kResolution * unit);
}

// By Sylvester's law of inertia, the negative pivots of T - shift.
std::int64_t Spectrum::count_below(Wide shift) const {
  const Wide least_pivot = kNegligible * outer_bound_;
  std::int64_t count = 0;
  Wide pivot = 1;
  for (std::size_t i = 0; i < diagonal_.size(); ++i) {
    pivot = diagonal_[i] - shift - squares_[i] / pivot;
    if (std::abs(pivot) < least_pivot) pivot = least_pivot;
    count += static_cast<std::int64_t>(pivot < 0);
  }
  return count;
}

Wide Spectrum::bisect(std::int64_t index, Wide low, Wide high, Wide width) const {
  while (high - low > width) {
    const Wide middle = (low + high) / 2;
    (count_below(middle) <= index ? low : high) = middle;
  }
  return (low + high) / 2;
}

}  // namespace opsweep::eigh
