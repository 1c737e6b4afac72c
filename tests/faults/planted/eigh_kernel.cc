#include "faults/planted/eigh_kernel.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/eigh/signatures.h"
#include "tensor/exact_values.h"

namespace opsweep::faults {
namespace {

using enum EighMistake;
using ExactValues = std::vector<ExactValue>;

// A group of lanes, for the mistakes of batched kernels.
constexpr std::int64_t kLanes = 8;
// Beside a largest entry of 1. Squares of larger entries are normal numbers.
constexpr double kNegligible = 1e-100;

double conjugate(double x) { return x; }
ExactValue conjugate(ExactValue z) { return std::conj(z); }

// Of a matrix whose largest entry is near 1.
template <class T>
class Decomposition {
 public:
  Decomposition(const ExactValues& entries, std::int64_t n, bool with_vectors)
      : values(n), vectors(n, std::vector<T>(with_vectors ? n : 0)), n_(n), beside_(n) {
    for (const ExactValue entry : entries) {
      if constexpr (std::is_same_v<T, double>) {
        a_.push_back(entry.real());
      } else {
        a_.push_back(entry);
      }
    }
    for (std::int64_t i = 0; with_vectors && i < n; ++i) vectors[i][i] = 1;
    for (std::int64_t k = 0; k + 2 < n; ++k) clear_column(k);
    T phase = 1;
    for (std::int64_t k = 0; k < n; ++k) {
      values[k] = std::real(a_[k * n + k]);
      for (T& entry : vectors[k]) entry *= phase;
      if (k + 1 == n) break;
      beside_[k] = std::abs(a_[(k + 1) * n + k]);
      if (beside_[k] > kNegligible) phase *= a_[(k + 1) * n + k] / beside_[k];
      phase /= std::abs(phase);
    }
  }

  // Entries beside the diagonal count as zero up to `tolerance`.
  void iterate(double tolerance) {
    for (std::int64_t first = 0; first < n_;) {
      std::int64_t last = first;
      while (last + 1 < n_ && !is_negligible(last, tolerance)) ++last;
      last == first ? void(++first) : chase(first, last);
    }
  }

  std::vector<double> values;
  std::vector<std::vector<T>> vectors;

 private:
  // A shift cannot resolve less than a rounding error of the diagonal.
  [[nodiscard]] bool is_negligible(std::int64_t k, double tolerance) const {
    const double diagonal = std::abs(values[k]) + std::abs(values[k + 1]);
    return std::abs(beside_[k]) <= std::max(tolerance, 0x1p-53 * diagonal);
  }

  void clear_column(std::int64_t k) {
    std::vector<T> u(n_);
    double tail = 0;
    for (std::int64_t i = k + 1; i < n_; ++i) u[i] = a_[i * n_ + k];
    for (std::int64_t i = k + 2; i < n_; ++i) tail += std::norm(u[i]);
    if (tail <= kNegligible * kNegligible) return;
    const double pivot = std::abs(u[k + 1]);
    const double length = std::sqrt(tail + pivot * pivot);
    const T lead = (pivot > kNegligible ? u[k + 1] / pivot : T(1)) * length;
    u[k + 1] += lead;
    a_[(k + 1) * n_ + k] = -lead;
    for (T& entry : u) entry /= std::sqrt(length * (length + pivot));

    std::vector<T> p(n_);
    T overlap = 0;
    for (std::int64_t i = k + 1; i < n_; ++i) {
      for (std::int64_t j = k + 1; j < n_; ++j) p[i] += a_[i * n_ + j] * u[j];
      overlap += conjugate(u[i]) * p[i];
    }
    for (std::int64_t i = k + 1; i < n_; ++i) p[i] -= std::real(overlap) / 2 * u[i];
    std::vector<T> projection(vectors[0].size());
    for (std::int64_t i = k + 1; i < n_; ++i) {
      for (std::int64_t j = k + 1; j < n_; ++j) {
        a_[i * n_ + j] -= p[i] * conjugate(u[j]) + u[i] * conjugate(p[j]);
      }
      for (std::size_t j = 0; j < projection.size(); ++j) projection[j] += vectors[i][j] * u[i];
    }
    for (std::int64_t i = k + 1; i < n_; ++i) {
      for (std::size_t j = 0; j < projection.size(); ++j)
        vectors[i][j] -= projection[j] * conjugate(u[i]);
    }
  }

  // One QL step with Wilkinson's shift, which moves a bulge from `last` up to `first`.
  void chase(std::int64_t first, std::int64_t last) {
    const double half_gap = (values[first + 1] - values[first]) / 2;
    const double reach = half_gap + std::copysign(std::hypot(half_gap, beside_[first]), half_gap);
    double kept = values[last] - (values[first] - beside_[first] * beside_[first] / reach);
    double bulge = beside_[last - 1];
    for (std::int64_t i = last - 1; i >= first; --i) {
      const double length = std::hypot(kept, bulge);
      const double c = length == 0 ? 1 : kept / length;
      const double s = length == 0 ? 0 : bulge / length;
      if (i + 1 < last) beside_[i + 1] = length;
      const double lean = (values[i] - values[i + 1]) * s + 2 * c * beside_[i];
      values[i] -= s * lean;
      values[i + 1] += s * lean;
      kept = beside_[i] = c * lean - beside_[i];
      if (i > first) {
        bulge = s * beside_[i - 1];
        beside_[i - 1] *= c;
      }
      T* const upper = vectors[i].data();
      T* const lower = vectors[i + 1].data();
      for (std::size_t j = 0, size = vectors[i].size(); j < size; ++j) {
        const T old = upper[j];
        upper[j] = c * old - s * lower[j];
        lower[j] = s * old + c * lower[j];
      }
    }
  }

  std::int64_t n_;
  std::vector<T> a_;
  std::vector<double> beside_;
};

double largest_part(const ExactValues& entries) {
  double largest = 0;
  for (const ExactValue z : entries) {
    if (std::isnan(z.real()) || std::isnan(z.imag())) return HUGE_VAL;
    largest = std::max({largest, std::abs(z.real()), std::abs(z.imag())});
  }
  return largest;
}

class Solver {
 public:
  Solver(const Call& call, EighMistake mistake)
      : args_(call), n_(args_.n), format_(float_format(args_.a.dtype())), mistake_(mistake) {}

  void run() const {
    const std::int64_t skipped =
        mistake_ == batch_tail_skipped && args_.batch > kLanes ? args_.batch % kLanes : 0;
    for (std::int64_t index = 0; index < args_.batch - skipped && n_ > 0; ++index) {
      ExactValues a = read(index);
      double largest = largest_part(a);
      if (mistake_ == nan_spreads && std::isinf(largest_in_lanes(index))) largest = HUGE_VAL;
      if (std::isinf(largest)) {
        write(index, ExactValues(args_.count(), NAN), ExactValues(n_ * args_.count(), NAN));
        continue;
      }
      const int exponent = largest == 0 ? 0 : std::ilogb(largest);
      for (ExactValue& z : a)
        z = {std::ldexp(z.real(), -exponent), std::ldexp(z.imag(), -exponent)};
      is_complex(args_.a.dtype()) ? solve<ExactValue>(index, a, exponent)
                                  : solve<double>(index, a, exponent);
    }
  }

 private:
  [[nodiscard]] ExactValues read(std::int64_t index) const {
    ExactValues a(n_ * n_);
    read_exact(args_.a, index * n_ * n_, a);
    const bool lower = args_.lower != (mistake_ == wrong_triangle);
    for (std::int64_t i = 0; i < n_; ++i) {
      for (std::int64_t j = 0; j <= i; ++j) {
        ExactValue z = lower ? a[i * n_ + j] : std::conj(a[j * n_ + i]);
        if (mistake_ == both_triangles) z = a[i * n_ + j] / 2.0 + std::conj(a[j * n_ + i]) / 2.0;
        if (i == j || mistake_ == real_parts_only) z.imag(0);
        a[i * n_ + j] = {spoil(z.real()), spoil(z.imag())};
        a[j * n_ + i] = std::conj(a[i * n_ + j]);
      }
    }
    return a;
  }

  [[nodiscard]] double spoil(double part) const {
    switch (mistake_) {
      case single_precision: return static_cast<float>(part);
      case symmetrising_overflows: return format_.round(part + part) / 2;
      case squares_underflow: return format_.round(part * part) == 0 ? 0 : part;
      case nan_vanishes: return std::isnan(part) ? 0 : part;
      default: return part;
    }
  }

  [[nodiscard]] double largest_in_lanes(std::int64_t index) const {
    const std::int64_t first = index / kLanes * kLanes;
    double largest = 0;
    for (std::int64_t lane = first; lane < std::min(first + kLanes, args_.batch); ++lane) {
      largest = std::max(largest, largest_part(read(lane)));
    }
    return largest;
  }

  // For the matrix as scaled by 2^-exponent.
  [[nodiscard]] double tolerance(std::int64_t index, int exponent) const {
    const double eps = format_.epsilon();
    const double sound = eps / 4;
    const double absolute = std::max(sound, std::ldexp(8 * eps, -exponent));
    switch (mistake_) {
      case absolute_tolerance: return absolute;
      case absolute_tolerance_above_25: return n_ > 25 ? absolute : sound;
      case loose_tolerance_above_25: return n_ > 25 ? std::sqrt(eps) : sound;
      case scale_shared_by_batch:
        return std::max(sound, std::ldexp(sound * largest_in_lanes(index), -exponent));
      default: return sound;
    }
  }

  template <class T>
  void solve(std::int64_t index, const ExactValues& a, int exponent) const {
    Decomposition<T> result(a, n_, args_.v.has_value());
    result.iterate(tolerance(index, exponent));
    std::vector<std::int64_t> order(n_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::int64_t k) {
      if (mistake_ == sorted_by_magnitude) return std::abs(result.values[k]);
      return mistake_ == descending ? -result.values[k] : result.values[k];
    });
    if (mistake_ == skewed_cluster) skew_clusters(order, result);

    const std::int64_t count = args_.count();
    const std::int64_t first = mistake_ == subset_from_zero ? 0 : args_.first;
    ExactValues w(count);
    ExactValues v(n_ * count);
    for (std::int64_t k = 0; k < count; ++k) {
      w[k] = std::ldexp(result.values[order[first + k]], exponent);
      const auto& vector =
          result.vectors[mistake_ == vectors_left_unsorted ? first + k : order[first + k]];
      for (std::int64_t i = 0; i < std::ssize(vector); ++i) {
        v[mistake_ == transposed ? k * n_ + i : i * count + k] =
            mistake_ == conjugated ? conjugate(vector[i]) : vector[i];
      }
    }
    write(index, w, v);
  }

  // As inverse iteration does without reorthogonalising: each vector has unit length and a small
  // residual, but leans toward its neighbour in a cluster.
  template <class T>
  void skew_clusters(const std::vector<std::int64_t>& order, Decomposition<T>& result) const {
    constexpr double kLean = 0.01;
    for (std::int64_t k = 1; k < n_; k += 2) {
      const std::int64_t previous = order[k - 1];
      if (result.values[order[k]] - result.values[previous] > 8 * format_.epsilon()) continue;
      std::vector<T>& vector = result.vectors[order[k]];
      for (std::size_t i = 0; i < vector.size(); ++i) {
        vector[i] = (vector[i] + kLean * result.vectors[previous][i]) / std::hypot(1, kLean);
      }
    }
  }

  void write(std::int64_t index, const ExactValues& w, const ExactValues& v) const {
    if (args_.w) write_exact(*args_.w, index * std::ssize(w), w);
    if (args_.v) write_exact(*args_.v, index * std::ssize(v), v);
  }

  eigh::Arguments args_;
  std::int64_t n_;
  FloatFormat format_;
  EighMistake mistake_;
};

}  // namespace

void solve_eigh(const Call& call, EighMistake mistake) { Solver(call, mistake).run(); }

}  // namespace opsweep::faults
