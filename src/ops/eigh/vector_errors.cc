#include "ops/eigh/vector_errors.h"

#include <algorithm>
#include <cmath>

namespace opsweep::eigh {
namespace {

using WideValue = std::complex<Wide>;

// The sum of conj(x[i]) y[i].
WideValue inner_product(const Hermitian& a, const ExactValue* x, const ExactValue* y) {
  Wide real = 0;
  Wide imaginary = 0;
  if (!a.is_complex) {
    for (std::int64_t i = 0; i < a.n; ++i) real += Wide{x[i].real()} * y[i].real();
    return real;
  }
  for (std::int64_t i = 0; i < a.n; ++i) {
    real += Wide{x[i].real()} * y[i].real() + Wide{x[i].imag()} * y[i].imag();
    imaginary += Wide{x[i].real()} * y[i].imag() - Wide{x[i].imag()} * y[i].real();
  }
  return {real, imaginary};
}

class NormSums {
 public:
  explicit NormSums(std::int64_t columns) : column_sums_(columns) {}

  void add(std::int64_t column, WideValue error) {
    const Wide square = error.real() * error.real() + error.imag() * error.imag();
    squares_ += square;
    column_sums_[column] += error.imag() == 0 ? std::abs(error.real()) : std::sqrt(square);
  }

  [[nodiscard]] ErrorNorms norms() const {
    const auto worst = std::ranges::max_element(column_sums_);
    return {*worst, std::sqrt(squares_), worst - column_sums_.begin()};
  }

 private:
  std::vector<Wide> column_sums_;
  Wide squares_ = 0;
};

}  // namespace

ErrorNorms residual(const Hermitian& a, std::span<const ExactValue> vectors,
                    std::span<const Wide> values) {
  NormSums sums(std::ssize(values));
  std::vector<ExactValue> conjugated(a.n);
  for (std::int64_t k = 0; k < std::ssize(values); ++k) {
    const auto vector = vectors.subspan(k * a.n, a.n);
    std::ranges::transform(vector, conjugated.begin(), [](ExactValue z) { return std::conj(z); });
    for (std::int64_t i = 0; i < a.n; ++i) {
      sums.add(k, inner_product(a, conjugated.data(), &a.entries[i * a.n]) -
                      WideValue(vector[i]) * values[k]);
    }
  }
  return sums.norms();
}

ErrorNorms orthogonality(const Hermitian& a, std::span<const ExactValue> vectors) {
  const std::int64_t count = std::ssize(vectors) / a.n;
  NormSums sums(count);
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t j = 0; j <= i; ++j) {
      const WideValue product = inner_product(a, &vectors[i * a.n], &vectors[j * a.n]);
      sums.add(i, i == j ? product - Wide{1} : product);
      if (i != j) sums.add(j, product);
    }
  }
  return sums.norms();
}

}  // namespace opsweep::eigh
