#include "ops/eigh/matrix_distributions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

// Only exactly rounded operations are used here, since a maths library differs between machines.
namespace opsweep::eigh {
namespace {

// Wilkinson's matrix of this order has a pair of eigenvalues that agree to 14 digits.
constexpr std::int64_t kGluedOrder = 21;

double squared(ExactValue z) { return z.real() * z.real() + z.imag() * z.imag(); }

// 2^-t at whole t, and linear in between.
double halved(double t) {
  const double whole = std::floor(t);
  return std::ldexp(1 - (t - whole) / 2, -static_cast<int>(whole));
}

// From 0 at the first index to 1 at the last.
double share(std::int64_t index, std::int64_t n) {
  return static_cast<double>(index) / static_cast<double>(std::max<std::int64_t>(n - 1, 1));
}

// `entry(i, j)` is called for i >= j, row by row.
template <class Entry>
SquareMatrix from_entries(std::int64_t n, const Entry& entry) {
  SquareMatrix matrix(n);
  for (std::int64_t i = 0; i < n; ++i) {
    for (std::int64_t j = 0; j <= i; ++j) matrix.set(i, j, entry(i, j));
  }
  return matrix;
}

// `beside(i)` is the entry (i, i - 1).
template <class Diagonal, class Beside>
SquareMatrix tridiagonal(std::int64_t n, const Diagonal& diagonal, const Beside& beside) {
  return from_entries(n, [&](std::int64_t i, std::int64_t j) -> double {
    if (i == j) return diagonal(static_cast<double>(i));
    return i == j + 1 ? beside(static_cast<double>(i)) : 0;
  });
}

class MatrixMaker {
 public:
  MatrixMaker(DType dtype, Draws& draws)
      : format_(float_format(dtype)), is_complex_(is_complex(dtype)), draws_(draws) {}

  SquareMatrix make(MatrixBase base, std::span<const MatrixStep> steps, std::int64_t n) {
    if (steps.empty()) return make_base(base, n);
    const bool is_glued = steps.back() == MatrixStep::glued;
    SquareMatrix matrix = make(base, steps.first(steps.size() - 1),
                               is_glued ? std::min((n + 1) / 2, kGluedOrder) : n);
    return is_glued ? glue(matrix, n) : apply(steps.back(), std::move(matrix));
  }

  // A similarity, which keeps the spectrum and makes real entries complex.
  SquareMatrix with_phases(SquareMatrix a) {
    if (!is_complex_) return a;
    std::vector<ExactValue> phases(a.n);
    std::ranges::generate(phases, [&] { return phase(); });
    return from_entries(a.n, [&](auto i, auto j) {
      return i == j || a(i, j) == 0.0 ? a(i, j) : phases[i] * a(i, j) * std::conj(phases[j]);
    });
  }

 private:
  double sign() { return draws_.below(2) == 0 ? 1 : -1; }

  ExactValue normal() {
    const double real = draws_.normal();
    return {real, is_complex_ ? draws_.normal() : 0};
  }

  ExactValue phase() {
    const ExactValue z = normal();
    return squared(z) == 0 ? 1 : z / std::sqrt(squared(z));
  }

  template <class Magnitude>
  SquareMatrix signed_diagonal(std::int64_t n, const Magnitude& magnitude) {
    return from_entries(n, [&](auto i, auto j) { return i == j ? magnitude(i) * sign() : 0.0; });
  }

  SquareMatrix make_base(MatrixBase base, std::int64_t n) {
    using enum MatrixBase;
    const double eps = format_.epsilon();
    const auto order = static_cast<double>(n);
    const auto constant = [](double value) { return [=](double) { return value; }; };
    switch (base) {
      case zero: return SquareMatrix(n);
      case identity: return tridiagonal(n, constant(1), constant(0));
      case arithmetic:
        return signed_diagonal(n, [&](auto i) { return 1 - share(i, n) * (1 - eps); });
      case geometric:
        return signed_diagonal(
            n, [&](auto i) { return halved(share(i, n) * (format_.precision - 1)); });
      case clustered: return signed_diagonal(n, [&](auto i) { return i == 0 ? 1 : eps; });
      case repeated: return signed_diagonal(n, [](auto i) { return i % 2 == 0 ? 1 : 0.5; });
      case signs: return from_entries(n, [&](auto, auto) { return sign(); });
      case ones: return from_entries(n, [](auto, auto) { return 1.0; });
      case laplacian: return tridiagonal(n, constant(2), constant(-1));
      case wilkinson:
        return tridiagonal(n, [&](double i) { return std::abs(i - (order - 1) / 2); }, constant(1));
      case clement:
        return tridiagonal(n, constant(0), [&](double i) { return std::sqrt(i * (order - i)); });
      case arrow:
        return from_entries(n,
                            [&](auto i, auto j) { return i == j || i == n - 1 ? normal() : 0.0; });
      case rank_one: return gram(n, 1);
      case low_rank: return gram(n, 3);
      case deficient: return gram(n, n - 1);
      default:  // G + G^H, where G has a deviation of 3
        return from_entries(
            n, [&](auto i, auto j) { return normal() * (i == j ? 6 : std::sqrt(18.0)); });
    }
  }

  // G G^H, where G has `rank` columns and a deviation of 3.
  SquareMatrix gram(std::int64_t n, std::int64_t rank) {
    std::vector<ExactValue> g(n * rank);
    std::ranges::generate(g, [&] { return 3.0 * normal(); });
    return from_entries(n, [&](auto i, auto j) {
      ExactValue sum = 0;
      for (std::int64_t k = 0; k < rank; ++k) sum += g[i * rank + k] * std::conj(g[j * rank + k]);
      return sum;
    });
  }

  SquareMatrix apply(MatrixStep step, SquareMatrix a) {
    using enum MatrixStep;
    const std::int64_t n = a.n;
    const auto keeping = [&](const auto& is_kept) {
      return from_entries(n, [&](auto i, auto j) { return is_kept(i, j) ? a(i, j) : 0.0; });
    };
    const auto with_diagonal = [&](const auto& change) {
      for (std::int64_t i = 0; i < n; ++i) a(i, i) = change(a(i, i).real());
      return a;
    };
    switch (step) {
      case definite: return with_diagonal([](double d) { return std::abs(d); });
      case hollow: return with_diagonal([](double) { return 0.0; });
      case shifted:
        return with_diagonal([&](double d) { return d + 1 / std::sqrt(format_.epsilon()); });
      case graded:
        return from_entries(n, [&](auto i, auto j) {
          return a(i, j) * (halved(share(i, n) * format_.precision) *
                            halved(share(j, n) * format_.precision));
        });
      case sparse: return keeping([&](auto, auto) { return draws_.below(n + 2) < 2; });
      case banded: {
        const std::int64_t width = 1 + draws_.below(n / 2 + 1);
        return keeping([&](auto i, auto j) { return i - j <= width; });
      }
      case reversed:
        return from_entries(n, [&](auto i, auto j) { return a(n - 1 - i, n - 1 - j); });
      case permuted: {
        const std::vector<std::int64_t> order = shuffled(n);
        return from_entries(n, [&](auto i, auto j) { return a(order[i], order[j]); });
      }
      default: return rotate(std::move(a));
    }
  }

  [[nodiscard]] SquareMatrix glue(SquareMatrix& block, std::int64_t n) const {
    return from_entries(n, [&](auto i, auto j) -> ExactValue {
      if (i / block.n == j / block.n) return block(i % block.n, j % block.n);
      return i == j + 1 ? std::sqrt(format_.epsilon()) : 0;
    });
  }

  std::vector<std::int64_t> shuffled(std::int64_t n) {
    std::vector<std::int64_t> order(n);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t i = 1; i < n; ++i) std::swap(order[i], order[draws_.below(i + 1)]);
    return order;
  }

  // Each round of Givens rotations on random pairs doubles the rows that an entry has reached, so
  // the matrix fills at a cost of n^2 log n.
  SquareMatrix rotate(SquareMatrix a) {
    const auto rounds = std::bit_width(static_cast<std::uint64_t>(a.n)) + 3;
    for (auto round = rounds; round > 0; --round) {
      const std::vector<std::int64_t> order = shuffled(a.n);
      for (std::int64_t k = 0; k + 1 < a.n; k += 2) rotate_pair(a, order[k], order[k + 1]);
    }
    return from_entries(a.n, [&](auto i, auto j) { return a(i, j); });
  }

  void rotate_pair(SquareMatrix& a, std::int64_t p, std::int64_t q) {
    const ExactValue tangent = normal();
    const double cosine = 1 / std::sqrt(1 + squared(tangent));
    const auto turn = [&](ExactValue& x, ExactValue& y, ExactValue sine) {
      const ExactValue turned = cosine * x + sine * y;
      y = cosine * y - std::conj(sine) * x;
      x = turned;
    };
    for (std::int64_t k = 0; k < a.n; ++k) turn(a(p, k), a(q, k), tangent * cosine);
    for (std::int64_t k = 0; k < a.n; ++k) turn(a(k, p), a(k, q), std::conj(tangent) * cosine);
  }

  FloatFormat format_;
  bool is_complex_;
  Draws& draws_;
};

}  // namespace

void SquareMatrix::set(std::int64_t row, std::int64_t column, ExactValue value) {
  (*this)(column, row) = std::conj(value);
  (*this)(row, column) = row == column ? value.real() : value;
}

std::uint32_t Draws::word() {
  const std::int64_t index = position_ % std::ssize(words_);
  if (index == 0) stream_.words(position_, words_);
  ++position_;
  return words_[index];
}

std::int64_t Draws::below(std::int64_t count) {
  return static_cast<std::int64_t>(std::uint64_t{word()} * count >> 32);
}

double Draws::uniform() {
  const std::uint64_t high = word();
  return static_cast<double>(high << 21 | word() >> 11) * 0x1p-52 - 1;
}

double Draws::normal() {
  double sum = 0;
  for (int term = 0; term < 6; ++term) sum += uniform();
  return sum * std::sqrt(0.5);
}

SquareMatrix make_matrix(const MatrixRecipe& recipe, std::int64_t n, DType dtype, Draws& draws) {
  MatrixMaker maker(dtype, draws);
  return maker.with_phases(maker.make(recipe.base, recipe.steps, n));
}

}  // namespace opsweep::eigh
