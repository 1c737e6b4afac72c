// What the native eigh computes.

#include <numbers>

#include "kernels/eigh_matrices.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using enum DType;

// An order that goes to LAPACK whatever the batch.
constexpr std::int64_t kLarge = 129;

bool all_nan(const Tensor& tensor, std::int64_t matrix) {
  const std::vector<Entry> entries = entries_of(tensor);
  const std::int64_t each = tensor.size() / tensor.shape()[0];
  return std::ranges::all_of(std::span(entries).subspan(matrix * each, each),
                             [](Entry entry) { return std::isnan(entry.real()); });
}

// Down to a few bits of a subnormal, and up to where the eigenvalues only just fit.
std::vector<Entries> matrices_of_every_scale(std::int64_t n, DType dtype, int steps) {
  const FloatFormat format = float_format(dtype);
  const double lowest = std::log2(format.min_normal) - format.precision + 2;
  const double highest = std::log2(format.max_finite / 1.5 / static_cast<double>(n));
  std::vector<Entries> batch;
  for (int step = 0; step <= steps; ++step) {
    batch.push_back(
        random_entries(step, std::exp2(std::lerp(lowest, highest, 1.0 * step / steps))));
  }
  return batch;
}

void expect_nan_only_where_due(std::int64_t n, DType dtype) {
  const auto spoiled = [](std::int64_t row, std::int64_t column, Entry value) -> Entries {
    return [=](auto i, auto j) { return i == row && j == column ? value : i == j ? 1.0 : 0.0; };
  };
  std::vector<Entries> batch(n < kLarge ? 20 : 6, random_entries(3));
  const Eigenpairs clean = solve(hermitian(batch, n, dtype));
  std::vector<Entries> bad{spoiled(0, 0, kNan), spoiled(n - 1, 0, -kInf),
                           spoiled(n - 1, n - 1, kInf)};
  if (is_complex(dtype) && n > 1) bad.push_back(spoiled(n - 1, n - 2, {0, kNan}));
  std::ranges::copy(bad, batch.begin() + 1);
  const Eigenpairs pairs = solve(hermitian(batch, n, dtype));
  for (std::int64_t k = 0; k < std::ssize(batch); ++k) {
    EXPECT_TRUE(k >= 1 && k <= std::ssize(bad)
                    ? all_nan(pairs.w, k) && all_nan(pairs.v, k)
                    : bytes_of(pairs.w, k, k + 1) == bytes_of(clean.w, k, k + 1) &&
                          bytes_of(pairs.v, k, k + 1) == bytes_of(clean.v, k, k + 1))
        << to_string(dtype) << ", order " << n << ", matrix " << k;
  }
}

ON_EVERY_INSTRUCTION_SET(Eigh);

TEST_P(Eigh, SolvesAssortedMatrices) {
  for (const DType dtype : kEighTypes) {
    for (const std::int64_t n : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 32, 41}) {
      const Tensor a = hermitian(assorted_matrices(n), n, dtype);
      EXPECT_TRUE(solves(a, solve(a)));
    }
  }
}

TEST_P(Eigh, HoldsFromSubnormalsToOverflow) {
  for (const DType dtype : kEighTypes) {
    for (const std::int64_t n : {1, 2, 3, 12}) {
      const Tensor a = hermitian(matrices_of_every_scale(n, dtype, 100), n, dtype);
      EXPECT_TRUE(solves(a, solve(a)));
    }
  }
}

TEST_P(Eigh, FindsAKnownSpectrum) {
  constexpr std::int64_t kOrder = 20;
  const Entries laplacian = [](auto i, auto j) { return i == j ? 2.0 : i == j + 1 ? -1.0 : 0.0; };
  for (const DType dtype : kEighTypes) {
    const std::vector<Entry> w =
        entries_of(solve(hermitian(std::vector(16, laplacian), kOrder, dtype)).w);
    for (std::int64_t k = 0; k < kOrder; ++k) {
      EXPECT_NEAR(w[k].real(), 2 - 2 * std::cos(std::numbers::pi * (k + 1) / (kOrder + 1)),
                  16 * float_format(dtype).epsilon());
    }
  }
}

TEST_P(Eigh, KeepsTheSmallEigenvaluesOfAGradedMatrix) {
  const Entries graded = [](auto i, auto j) {
    return (i == j ? 1 : 0.25) * std::exp2(-5 * (i + j));
  };
  const Tensor a = hermitian({graded}, 4, f32);
  const std::vector<Entry> w = entries_of(solve(a).w);
  const std::vector<Entry> precise = entries_of(solve(a.to(f64)).w);
  for (int k = 0; k < 4; ++k) EXPECT_NEAR(w[k].real() / precise[k].real(), 1, 1e-5);
}

TEST_P(Eigh, GivesNanForANonFiniteMatrixAlone) {
  for (const DType dtype : kEighTypes) {
    for (const std::int64_t n : {1, 2, 3, 17}) expect_nan_only_where_due(n, dtype);
  }
}

TEST_P(Eigh, KeepsHugeAndSmallDiagonalEntriesExact) {
  const Entries entries = [](auto i, auto j) { return i != j ? 0 : i == 0 ? 2e38 : 1; };
  const Eigenpairs pairs = solve(hermitian({entries}, 2, f32));
  EXPECT_EQ(pairs.w.values(), (Floats{1, 2e38F}));
  EXPECT_EQ(pairs.v.values(), (Floats{0, 1, 1, 0}));
}

TEST_P(Eigh, OverflowsOnlyTheEigenvalueThatDoesNotFit) {
  const Eigenpairs pairs =
      solve(hermitian({[](auto i, auto j) { return i == j ? 3e38 : 2e38; }}, 2, f32));
  EXPECT_FLOAT_EQ(pairs.w.values()[0], 1e38F);
  EXPECT_EQ(pairs.w.values()[1], kInf);
  for (const float entry : pairs.v.values()) EXPECT_FLOAT_EQ(std::abs(entry), std::sqrt(0.5F));
}

TEST_P(Eigh, DoesNotLoseANanAtTheEndOfATridiagonal) {
  const Entries entries = [](auto i, auto j) {
    return i == j ? 2.0F : i != j + 1 ? 0.0F : i == 39 ? kNan : -1.0F;
  };
  for (const int batch : {1, 16}) {
    const Eigenpairs pairs = solve(hermitian(std::vector(batch, entries), 40, f32));
    EXPECT_TRUE(all_nan(pairs.w, 0) && all_nan(pairs.v, 0));
  }
}

TEST(LargeEigh, SolvesAssortedMatricesOnBothSidesOfTheCrossover) {
  for (const std::int64_t n : {kLarge - 1, kLarge}) {
    std::vector<Entries> batch = assorted_matrices(n);
    // The largest norm that a scaled matrix can have.
    batch.emplace_back([](auto, auto) { return Entry{1.999, 1.999}; });
    const Tensor a = hermitian(batch, n, c64);
    EXPECT_TRUE(solves(a, solve(a)));
  }
}

TEST(LargeEigh, HoldsFromSubnormalsToOverflow) {
  for (const DType dtype : kEighTypes) {
    const Tensor a = hermitian(matrices_of_every_scale(kLarge, dtype, 4), kLarge, dtype);
    EXPECT_TRUE(solves(a, solve(a)));
  }
}

TEST(LargeEigh, GivesNanForANonFiniteMatrixAlone) {
  for (const DType dtype : kEighTypes) expect_nan_only_where_due(kLarge, dtype);
}

TEST(LargeEigh, SolvesOneMatrixWithSeveralThreads) {
  const int threads = thread_count();
  set_thread_count(2);
  const Tensor a = hermitian({random_entries(9)}, 512, f32);
  EXPECT_TRUE(solves(a, solve(a)));
  set_thread_count(threads);
}

TEST(LargeEigh, MeetsJaxsLimitOnATinyNorm) {
  const Tensor a = hermitian({random_entries(5, 1e-6)}, 300, f32);
  EXPECT_LT(errors_of(a, solve(a)).residual, 80);
}

}  // namespace
}  // namespace opsweep::test
