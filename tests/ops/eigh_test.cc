// The judge of eigh: its spectrum against MPFR, and each bound from both sides.

#include <gmock/gmock.h>

#include <cfenv>
#include <cmath>
#include <random>

#include "ops/eigh/spectrum.h"
#include "testing/big.h"
#include "testing/built_in.h"

namespace opsweep::eigh {
namespace {

using testing::HasSubstr;
using Values = std::vector<ExactValue>;

constexpr double kEps = 0x1p-23;

Tensor tensor_of(const Shape& shape, DType dtype, const Values& values) {
  Tensor tensor(Geometry(shape, dtype));
  write_exact(tensor, 0, values);
  return tensor;
}

// A matrix and a claim about it. The right answer for a diagonal matrix is known exactly.
struct Claim {
  explicit Claim(const Values& diagonal, DType type = DType::f32)
      : n(std::ssize(diagonal)), dtype(type), a(n * n), w(diagonal), v(n * n) {
    for (std::int64_t i = 0; i < n; ++i) {
      a[i * n + i] = diagonal[i];
      v[i * n + i] = 1;
    }
  }

  [[nodiscard]] Call call() const {
    return {&find_signature("eigh"),
            {tensor_of({n, n}, dtype, a)},
            {tensor_of({n}, real_type(dtype), w), tensor_of({n, n}, dtype, v)},
            {{"uplo", "L"}}};
  }

  // "pass", "skipped", or the kind and the reason.
  [[nodiscard]] std::string verdict(Profile profile = Profile::standard,
                                    std::vector<DType> flushed = {}) const {
    const Comparison result =
        find_operator("eigh").compare(call(), {profile, std::move(flushed), Poison::finite});
    if (!result.kind) return result.skipped > 0 ? "skipped" : "pass";
    return std::string(to_string(*result.kind)) + ": " + result.reason;
  }

  std::int64_t n;
  DType dtype;
  Values a, w, v;
};

// Counts the negative pivots of the dense real form [Re -Im; Im Re] - shift, which has each
// eigenvalue twice.
std::int64_t eigenvalues_below(const Hermitian& a, Wide shift) {
  using test::Big;
  // In two parts, scaled so that neither underflows.
  const int exponent = std::ilogb(shift) / 2;
  const Wide scaled = std::ldexp(shift, -exponent);
  const auto high = static_cast<double>(scaled);
  const Big exact_shift =
      (Big(high) + static_cast<double>(scaled - high)) * std::ldexp(1.0, exponent);
  std::vector<std::vector<Big>> m(2 * a.n);
  std::int64_t negative = 0;
  for (std::int64_t i = 0; i < 2 * a.n; ++i) {
    std::vector<Big> factors;
    for (std::int64_t j = 0; j <= i; ++j) {
      const ExactValue z = a.entries[i % a.n * a.n + j % a.n];
      std::optional<Big> entry =
          Big(i / a.n == j / a.n ? z.real() : z.imag()) - (i == j ? exact_shift : 0.0);
      for (std::int64_t k = 0; k < j; ++k) entry.emplace(*entry - factors[k] * m[j][k]);
      m[i].push_back(*entry);
      factors.push_back(*entry / m[j][j]);
    }
    negative += static_cast<std::int64_t>(m[i][i] < 0.0);
  }
  return negative / 2;
}

TEST(EighSpectrum, IsWithinAnEighthOfAnEpsilonOfMpfr) {
  std::mt19937_64 random(5);
  std::normal_distribution<double> normal;
  for (const DType dtype : {DType::f64, DType::c128}) {
    for (const auto& [n, scale, grade] : {std::tuple(1, 1.0, 1.0),
                                          {2, 1e-315, 1.0},
                                          {3, 1e307, 1.0},
                                          {12, 1.0, 1e-3},
                                          {12, 1e-200, 1.0},
                                          {24, 1.0, 1.0}}) {
      Claim claim(Values(n), dtype);
      for (int i = 0; i < n * n; ++i) {
        const int distance = i / n + i % n;
        claim.a[i] = ExactValue(normal(random), normal(random)) * scale * std::pow(grade, distance);
      }
      const Hermitian a(Arguments(claim.call()), 0);
      const Spectrum spectrum(a, 0x1p-52);
      const Wide reach = spectrum.radius() * 0x1p-55;
      for (int k = 0; k < n; k += 1 + n / 8) {
        // A wrong guess must not leak into the answer.
        const Wide value = spectrum.at(k, static_cast<double>(spectrum.at(k / 2)));
        EXPECT_LE(eigenvalues_below(a, value - reach), k) << n << " at " << scale;
        EXPECT_GT(eigenvalues_below(a, value + reach), k) << n << " at " << scale;
      }
    }
  }
}

TEST(EighJudge, LeavesPhasesAndBasesFree) {
  Claim claim({1, 1, 2}, DType::c128);
  claim.v = {0.6, {0, 0.8}, 0, -0.8, {0, 0.6}, 0, 0, 0, {-0.6, 0.8}};
  claim.a[1] = NAN;
  claim.a[0] = {1, 7};
  EXPECT_EQ(claim.verdict(Profile::strict), "pass");
}

TEST(EighJudge, HoldsEigenvaluesTo60Epsilon) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const double eps = float_format(dtype).epsilon();
    Claim claim({0, 1}, dtype);
    claim.w[0] = 59 * eps;
    EXPECT_EQ(claim.verdict(Profile::strict), "pass");
    claim.w[0] = 61 * eps;
    EXPECT_THAT(claim.verdict(), HasSubstr("eigenvalue 0 is"));
  }
}

TEST(EighJudge, LetsTheEigenvalueBoundGrowBeyondOrder20) {
  Claim claim(Values(40, 1));
  claim.w.back() = 1 + 119 * kEps;
  EXPECT_EQ(claim.verdict(), "pass");
  claim.w.back() = 1 + 121 * kEps;
  EXPECT_THAT(claim.verdict(), HasSubstr("eigenvalue 39 is"));
}

TEST(EighJudge, LetsOnlyABackendThatFlushesLoseSubnormals) {
  Claim claim({0x1p-127, 0x1p-120});
  claim.w[0] = 0;
  EXPECT_EQ(claim.verdict(Profile::strict, {DType::f32}), "pass");
  EXPECT_THAT(claim.verdict(Profile::standard, {DType::f64}), HasSubstr("eigenvalue 0 is 0"));
  claim.w[1] = 0x1p-120 + 0x1p-125;
  EXPECT_THAT(claim.verdict(Profile::standard, {DType::f32}), HasSubstr("eigenvalue 1 is"));
}

TEST(EighJudge, HoldsTheResidualToLapacksLimitAndStrictToJaxs) {
  Claim claim({0, 1});
  const auto turn = [&](double angle) { claim.v = {1, -angle, angle, 1}; };
  turn(56 * kEps);
  EXPECT_EQ(claim.verdict(Profile::strict), "pass");
  turn(57 * kEps);
  EXPECT_THAT(claim.verdict(Profile::strict), HasSubstr("|AV - VW|_F is 80.6"));
  turn(119 * kEps);
  EXPECT_EQ(claim.verdict(), "pass");
  turn(121 * kEps);
  EXPECT_THAT(claim.verdict(), HasSubstr("|AV - VW|_1 is 60.5 n eps |A|_1, limit 60"));
}

TEST(EighJudge, HoldsOrthogonalityToLapacksLimit) {
  Claim claim({1, 1});
  claim.v[1] = 119 * kEps;
  EXPECT_EQ(claim.verdict(), "pass");
  claim.v[1] = 121 * kEps;
  EXPECT_THAT(claim.verdict(), HasSubstr("orthogonality"));
}

TEST(EighJudge, WantsExactOrder) {
  Claim claim({1, 1});
  claim.w[0] = 1 + kEps;
  EXPECT_THAT(claim.verdict(), HasSubstr("not in ascending order"));
}

TEST(EighJudge, AcceptsInfinityOnlyWhereAnEigenvalueOverflows) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const double largest = float_format(dtype).max_finite;
    const double root = std::sqrt(0.5);
    Claim claim({0, INFINITY}, dtype);
    claim.v = {root, root, -root, root};
    claim.a = Values(4, largest * 0.75);
    EXPECT_EQ(claim.verdict(Profile::strict), "pass");
    claim.a = Values(4, largest * 0.49);
    EXPECT_THAT(claim.verdict(), HasSubstr("range: "));
    claim.a = Values(4, largest * 0.75);
    claim.w[1] = largest;
    EXPECT_THAT(claim.verdict(), HasSubstr("eigenvalue 1 is"));
  }
}

TEST(EighJudge, AllowsForRoundingToSubnormals) {
  constexpr double kLeast = 0x1p-149;
  Claim claim({-414 * kLeast, 2414 * kLeast});
  claim.a = {2000 * kLeast, 0, 1000 * kLeast, 0};
  const double angle = std::atan(1.0) / 2;
  claim.v = {-std::sin(angle), std::cos(angle), std::cos(angle), std::sin(angle)};
  EXPECT_EQ(claim.verdict(Profile::strict), "pass");
  claim.w[1] = 2415 * kLeast;
  EXPECT_THAT(claim.verdict(Profile::strict), HasSubstr("eps |A|_F"));
  EXPECT_EQ(claim.verdict(), "pass");
  claim.w = {0, 0};
  EXPECT_THAT(claim.verdict(), HasSubstr("eigenvalue 1 is 0"));
  EXPECT_EQ(claim.verdict(Profile::standard, {DType::f32}), "skipped");
}

TEST(EighJudge, WantsNanFromANonFiniteMatrix) {
  Claim claim({1, 2});
  claim.a[2] = NAN;
  EXPECT_EQ(claim.verdict(), "special: a holds a NaN, and w holds no NaN");
  claim.w[1] = INFINITY;
  EXPECT_THAT(claim.verdict(), HasSubstr("special"));
  claim.w[1] = NAN;
  EXPECT_EQ(claim.verdict(), "pass");
  EXPECT_THAT(claim.verdict(Profile::strict), HasSubstr("w[0] is 1, not NaN"));
  claim.w = Values(2, NAN);
  claim.v = Values(4, NAN);
  EXPECT_EQ(claim.verdict(Profile::strict), "pass");
  claim.a[2] = 0;
  EXPECT_THAT(claim.verdict(), HasSubstr("w[0] is nan"));
}

TEST(EighJudge, RestoresTheBackendsRoundingMode) {
  std::fesetround(FE_UPWARD);
  const std::string verdict = Claim({-1, 3}, DType::f64).verdict(Profile::strict);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(verdict, "pass");
  EXPECT_EQ(mode, FE_UPWARD);
}

}  // namespace
}  // namespace opsweep::eigh
