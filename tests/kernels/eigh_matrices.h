#pragma once

#include <gtest/gtest.h>

#include <complex>
#include <functional>
#include <string>

#include "kernels/cpu/eigh/matrices.h"
#include "opsweep/kernels.h"
#include "support/hash.h"
#include "testing/tensors.h"

/// Inputs for the native eigh, and checks of its results that owe nothing to the judge.
namespace opsweep::test {

using Entry = std::complex<double>;
/// Gives entry (i, j) of a matrix, for i >= j.
using Entries = std::function<Entry(std::int64_t i, std::int64_t j)>;

inline constexpr std::array kEighTypes{DType::f32, DType::f64, DType::c64, DType::c128};

/// Elements in row-major order.
inline std::vector<Entry> entries_of(const Tensor& tensor) {
  std::vector<Entry> entries(tensor.size());
  copy(tensor, Tensor::view(entries.data(), {tensor.shape(), DType::c128}));
  return entries;
}

/// Hermitian matrices, both triangles filled. Real types drop the imaginary parts.
inline Tensor hermitian(const std::vector<Entries>& batch, std::int64_t n, DType dtype) {
  Tensor a({{std::ssize(batch), n, n}, dtype});
  cpu::eigh::with_element_type(dtype, [&]<class T>(T) {
    auto* matrix = reinterpret_cast<T*>(a.buffer(0).data());
    const auto narrow = [](Entry entry) {
      if constexpr (cpu::eigh::kIsComplex<T>) {
        return T(entry);
      } else {
        return T(entry.real());
      }
    };
    for (const Entries& entries : batch) {
      for (std::int64_t i = 0; i < n; ++i) {
        for (std::int64_t j = 0; j <= i; ++j) {
          const Entry entry = i == j ? entries(i, j).real() : entries(i, j);
          matrix[j * n + i] = narrow(std::conj(entry));
          matrix[i * n + j] = narrow(entry);
        }
      }
      matrix += n * n;
    }
  });
  return a;
}

/// Parts uniform in (-1, 1), times `scale`.
inline Entries random_entries(unsigned seed, double scale = 1) {
  return [=](std::int64_t i, std::int64_t j) {
    const auto uniform = [&](std::int64_t part) {
      const std::uint64_t bits = scramble((std::uint64_t{seed} << 32) + (i << 16) + 2 * j + part);
      return static_cast<double>(static_cast<std::int64_t>(bits)) * 0x1p-63;
    };
    return Entry{uniform(0), uniform(1)} * scale;
  };
}

/// Matrices that split, cluster, or span many magnitudes, and an ordinary one.
inline std::vector<Entries> assorted_matrices(std::int64_t n) {
  const auto weighted = [](auto weight) -> Entries {
    return [=, dense = random_entries(7)](auto i, auto j) { return dense(i, j) * weight(i, j); };
  };
  const auto tridiagonal = [](auto diagonal, auto coupling) -> Entries {
    return [=](auto i, auto j) { return i == j ? diagonal(i) : i == j + 1 ? coupling(j) : 0.0; };
  };
  const auto wilkinson = [](std::int64_t i) { return std::abs(i % 11 - 5.0); };
  const double decay = -60.0 / static_cast<double>(n);
  return {random_entries(1),
          [](auto, auto) { return 0.0; },
          [](auto, auto) { return 1.0; },
          [](auto i, auto j) { return i == j ? 1.0 : 0.0; },
          [](auto i, auto j) { return i == j ? 1.0 : 3e-8; },
          [](auto i, auto j) { return i == j ? 1.0 : 1e-16; },
          [](auto i, auto j) { return i == j ? Entry{} : Entry{0, 1}; },
          [](auto i, auto j) { return 1.0 / (i + j + 1); },
          [=](auto i, auto j) { return i + j == n - 1 ? 1.0 : 0.0; },
          weighted([=](auto i, auto j) { return std::exp2(decay * (i + j)); }),
          weighted([=](auto i, auto j) { return std::exp2(decay * (2 * n - i - j)); }),
          weighted([=](auto i, auto j) { return std::exp2(8 * decay * (i + j)); }),
          weighted([](auto i, auto j) { return std::exp2(-((i * 37 + j * 11) % 140)); }),
          weighted([](auto i, auto j) { return i / 3 == j / 3 ? 1.0 : 0.0; }),
          weighted([](auto i, auto j) { return (i * 5 + j * 3) % 7 == 0 ? 1.0 : 0.0; }),
          weighted([=](auto i, auto j) { return i == j || i == n - 1 ? 1.0 : 0.0; }),
          tridiagonal([](auto) { return 2.0; }, [](auto) { return -1.0; }),
          tridiagonal([](auto) { return 0.0; }, [](auto j) { return j % 2 == 0 ? 1e-13 : 1.0; }),
          tridiagonal(wilkinson, [](auto j) { return j % 11 == 10 ? 1e-6 : 1.0; })};
}

struct Eigenpairs {
  Tensor w;
  Tensor v;
};

/// Poisoned outputs for `count` eigenpairs of each matrix.
inline Eigenpairs outputs_for(const Tensor& a, std::int64_t count) {
  Shape vectors = a.shape();
  vectors.back() = count;
  Shape values = vectors;
  values.erase(values.end() - 2);
  return {filled({values, real_type(a.dtype())}, kPoison), filled({vectors, a.dtype()}, kPoison)};
}

inline Eigenpairs solve(const Tensor& a, const Attributes& attributes = {}) {
  const Eigenpairs pairs = outputs_for(a, a.shape().back());
  compute("eigh", {a}, {pairs.w, pairs.v}, attributes);
  return pairs;
}

/// Frobenius norms in units of the type's epsilon, the worst of a batch.
struct Errors {
  /// Of A V - V diag(w), over that of A, beyond what rounding subnormal eigenvalues explains.
  double residual = 0;
  /// Of V^H V - I, over the square root of n.
  double orthogonality = 0;
  bool ascends = true;
};

inline Errors errors_of(const Tensor& input, const Eigenpairs& pairs) {
  const FloatFormat format = float_format(input.dtype());
  const std::int64_t n = input.shape().back();
  const std::vector<Entry> all_a = entries_of(input);
  const std::vector<Entry> all_w = entries_of(pairs.w);
  const std::vector<Entry> all_v = entries_of(pairs.v);
  Errors errors;
  const auto keep_worst = [](double& worst, double error) {
    if (!(error <= worst) && !std::isnan(worst)) worst = error;
  };
  for (std::int64_t start = 0; start < std::ssize(all_w); start += n) {
    std::vector<Entry> a(all_a.begin() + start * n, all_a.begin() + (start + n) * n);
    const Entry* const w = &all_w[start];
    const Entry* const v = &all_v[start * n];
    double largest = format.min_normal;
    for (const Entry entry : a) largest = std::max(largest, std::abs(entry));
    const double unit = std::ldexp(1, std::ilogb(largest));
    double norm = 0;
    for (Entry& entry : a) norm += std::norm(entry /= unit);
    double residual = 0;
    double overlap = 0;
    for (std::int64_t j = 0; j < n; ++j) {
      errors.ascends &= j == 0 || w[j - 1].real() <= w[j].real();
      for (std::int64_t i = 0; i < n; ++i) {
        Entry image = v[i * n + j] * -(w[j].real() / unit);
        Entry product = i == j ? -1 : 0;
        for (std::int64_t k = 0; k < n; ++k) {
          image += a[i * n + k] * v[k * n + j];
          product += std::conj(v[k * n + i]) * v[k * n + j];
        }
        residual += std::norm(image);
        overlap += std::norm(product);
      }
    }
    const double floor = std::sqrt(n) * format.min_normal / unit;
    const double scale = std::max(std::sqrt(norm) + floor, 0x1p-900);
    keep_worst(errors.residual, std::sqrt(residual) / scale / format.epsilon());
    keep_worst(errors.orthogonality, std::sqrt(overlap / n) / format.epsilon());
  }
  return errors;
}

inline testing::AssertionResult solves(const Tensor& a, const Eigenpairs& pairs) {
  const Errors errors = errors_of(a, pairs);
  const double limit = 4 + 3 * std::sqrt(a.shape().back());
  if (errors.residual <= limit && errors.orthogonality <= limit && errors.ascends) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << to_string(a.dtype()) << " " << format_dims(a.shape()) << ": residual "
         << errors.residual << " and orthogonality " << errors.orthogonality << " against " << limit
         << (errors.ascends ? "" : ", out of order");
}

/// The bytes of matrices [first, last) of a contiguous tensor with one batch dimension.
inline std::string bytes_of(const Tensor& tensor, std::int64_t first, std::int64_t last) {
  const std::span<std::byte> buffer = tensor.buffer(0);
  const std::size_t each = buffer.size() / tensor.shape()[0];
  return {reinterpret_cast<const char*>(buffer.data()) + first * each, (last - first) * each};
}

/// Whether two tensors of any strides hold the same bits.
inline bool same_bits(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(a.to(a.dtype()).buffer(0), b.to(b.dtype()).buffer(0));
}

}  // namespace opsweep::test
