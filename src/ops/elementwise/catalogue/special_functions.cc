#include "ops/elementwise/catalogue/special_functions.h"

#include <array>

#include "ops/elementwise/catalogue/definition.h"

namespace opsweep::elementwise::catalogue {
namespace {

// The Bernoulli numbers B(2), B(4) and so on.
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
// From this x on, the asymptotic series with those numbers are good to 2^-46 for every order.
constexpr double kAsymptoticFrom = 10;

double whole_power(double x, int exponent) {
  double product = 1;
  for (; exponent > 0; exponent /= 2, x *= x) {
    if (exponent % 2 == 1) product *= x;
  }
  return product;
}

double positive_digamma(double x) {
  double sum = 0;
  while (x < kAsymptoticFrom) sum -= 1 / x++;
  const double inverse_square = 1 / (x * x);
  double power = 1;
  for (std::size_t j = 0; j < kBernoulli.size(); ++j) {
    power *= inverse_square;
    sum -= kBernoulli[j] / static_cast<double>(2 * j + 2) * power;
  }
  return sum + std::log(x) - 0.5 / x;
}

// The sum of (x + k)^-s over k from zero, for x > 0, by Euler and Maclaurin.
double hurwitz_zeta(int s, double x) {
  double sum = 0;
  while (x < kAsymptoticFrom + s) sum += whole_power(1 / x++, s);
  const double inverse = 1 / x;
  double tail = 1.0 / (s - 1) + inverse / 2;
  double factor = s * inverse * inverse / 2;
  for (int j = 1; j <= std::ssize(kBernoulli); ++j) {
    tail += kBernoulli[j - 1] * factor;
    factor *= (s + 2.0 * j - 1) * (s + 2 * j) / ((2 * j + 1) * (2 * j + 2)) * inverse * inverse;
  }
  return sum + tail * whole_power(inverse, s - 1);
}

double bounded_zeta(int s, double x) {
  constexpr double kLargest = 0x1p720;
  return std::isinf(x) ? 0 : std::clamp(hurwitz_zeta(s, x), 1 / kLargest, kLargest);
}

bool is_pole(double x) { return x <= 0 && x == std::floor(x); }

// The distance from the nearest integer, times pi.
double angle_of(double x) { return pi * (x - std::nearbyint(x)); }

// The recurrence subtracts sums as large as log(10), so it cancels near the root at 1.46. The
// textbook reflection formula rounds pi * x before it takes the cotangent.
ReferenceValue digamma(double x) {
  if (is_pole(x)) return pole(x == 0 ? -1 / x : NAN);
  if (!(x < 0)) {
    const double value = positive_digamma(x);
    return {value, abs(value) + 5, abs(value) + 1};
  }
  const double mirrored = positive_digamma(1 - x);
  const double cotangent = pi / std::tan(angle_of(x));
  const double terms = abs(mirrored) + abs(cotangent);
  return {mirrored - cotangent, terms + 5 + abs(x) * (pi * pi + cotangent * cotangent) / 8,
          terms + 1};
}

}  // namespace

// Halley's method, from Winitzki's estimate. erfc keeps the precision of a value near 1.
double inverse_erf(double x) {
  if (abs(x) == 1) return x * HUGE_VAL;
  constexpr double kShape = 0.147;
  const double size = abs(x);
  const double logarithm = std::log1p(-size * size);
  const double middle = 2 / (pi * kShape) + logarithm / 2;
  const double ratio = -logarithm / kShape;
  double y = std::sqrt(ratio / (std::sqrt(middle * middle + ratio) + middle));
  for (int step = 0; step < 3; ++step) {
    const double excess = size < 0.5 ? std::erf(y) - size : (1 - size) - std::erfc(y);
    const double newton = excess * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
    y -= newton / (1 + y * newton);
  }
  return std::copysign(y, x);
}

// The power series for |x| < 20. Otherwise the asymptotic series, whose smallest term is then below
// 2^-57.
double bessel_i(int order, double x) {
  if (!std::isfinite(x)) return order == 0 ? abs(x) : x;
  const double size = std::min(abs(x), kExponentLimit);
  const bool is_small = size < 20;
  double sum = 0;
  double term = 1;
  for (double k = 1; abs(term) > 0x1p-54 * sum; ++k) {
    sum += term;
    term *= is_small ? size * size / (4 * k * (k + order))
                     : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
  }
  const double scale =
      is_small ? (order == 0 ? 1 : size / 2) : std::exp(size) / std::sqrt(2 * pi * size);
  return order == 0 ? scale * sum : std::copysign(scale * sum, x);
}

// Lanczos' and Stirling's formulas have terms of about 8 at the roots 1 and 2.
ReferenceValue log_gamma(double x) {
  int sign = 0;
  const double value = lgamma_r(x, &sign);
  if (is_pole(x)) return singular(value);
  if (!(x < 0)) return cancelling(value, abs(value) + 8);
  const double sine = abs(std::log(pi / abs(std::sin(angle_of(x)))));
  const double terms = sine + abs(lgamma_r(1 - x, &sign));
  return {value, terms + 8, terms};
}

ReferenceValue polygamma(int order, double x) {
  if (order == 0) return digamma(x);
  if (x == -HUGE_VAL) return singular(NAN);
  double factor = -1;
  for (int k = 1; k <= order; ++k) factor *= -k;
  if (is_pole(x)) return pole(factor * HUGE_VAL);
  const int s = order + 1;
  // Raising a rounded base to the power s multiplies its error by s. Libraries also compute the
  // factorial as e^lgamma(s), which turns two roundings of lgamma's terms into a relative error.
  // The budget is 16 ULPs, so those terms count one eighth.
  const double growth = 1 + s / 8.0 + log_gamma(s).textbook_terms / 8;
  const auto with_terms = [&](double zeta, double terms, double more = 0) {
    return scaled(factor, {zeta, terms * growth + more, terms});
  };
  if (!(x < 0)) return with_terms(bounded_zeta(s, x), bounded_zeta(s, x));
  // Splits the sum of (x + k)^-s at zero. The negative bases give the infinite sum from the one
  // nearest zero (`left`), minus its part beyond x (`beyond`).
  const double right = bounded_zeta(s, x - std::floor(x));
  const double left = bounded_zeta(s, std::ceil(x) - x);
  const double beyond = bounded_zeta(s, 1 - x);
  const double zeta = s % 2 == 0 ? (right + left) - beyond : (right - left) + beyond;
  // The textbook's reflection rounds pi * x, which moves the nearest pole.
  const double moved = (right + left) * s * abs(x / (x - std::nearbyint(x))) / 8;
  return with_terms(zeta, right + left, moved);
}

}  // namespace opsweep::elementwise::catalogue
