// Cases whose input is a stack of Hermitian matrices.

#include <gmock/gmock.h>

#include <cmath>

#include "execute/executor.h"
#include "inputs/fill.h"
#include "ops/eigh/matrix_recipe.h"
#include "support/hash.h"
#include "tensor/exact_values.h"
#include "tensor/npy.h"
#include "testing/built_in.h"
#include "testing/errors.h"
#include "testing/temporary_folder.h"

namespace opsweep {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using Values = std::vector<ExactValue>;

Call filled_matrices(const std::string& keys) {
  const Case subject = parse_case("eigh " + keys);
  Call call = Arena().place(subject);
  fill_inputs(subject, subject.seed, call);
  return call;
}

Values entries(const std::string& keys) {
  const Tensor a = filled_matrices(keys).inputs[0].value();
  Values values(a.size());
  read_exact(a, 0, values);
  return values;
}

std::vector<double> spectrum(const std::string& keys) {
  return reference_of(filled_matrices(keys));
}

class ScriptedBackend final : public Backend {
 public:
  explicit ScriptedBackend(std::function<void(const Call&)> script) : script_(std::move(script)) {}
  [[nodiscard]] BackendInfo info() const override { return {"scripted", "1"}; }
  void check_support(const Call& /*call*/) override {}
  void run(const Call& call) override { script_(call); }

 private:
  std::function<void(const Call&)> script_;
};

std::string matrix_outcome(const std::string& keys, std::function<void(const Call&)> script,
                           Profile profile = Profile::standard) {
  ScriptedBackend backend(std::move(script));
  const Verdict verdict = Executor(backend, built_in()).run({0, "eigvalsh " + keys}, {profile});
  return std::string(verdict.kind ? to_string(*verdict.kind) : to_string(verdict.status));
}

TEST(MatrixCases, HaveOneSpelling) {
  EXPECT_EQ(parse_case("eigh dtype=complex64 uplo=u first=0 at=corner scale=1.0").line,
            "eigh shape=8x8 dtype=c64 uplo=U input=gaussian");
  const std::string line =
      "eigh shape=2x5x5 dtype=c128 uplo=L first=1 last=3 input=wilkinson+glued scale=tiny "
      "unread=poison non_finite=nan at=corner";
  const Case subject = parse_case(line);
  EXPECT_EQ(subject.line, line);
  EXPECT_EQ(subject.outputs[0]->geometry.shape(), (Shape{2, 2}));
  EXPECT_EQ(subject.outputs[0]->geometry.dtype(), DType::f64);
  EXPECT_EQ(subject.outputs[1]->geometry.shape(), (Shape{2, 5, 2}));
}

TEST(MatrixCases, RefuseMistakes) {
  EXPECT_ERROR(Error, parse_case("eigh input=wilkinsen"), "did you mean 'wilkinson'?");
  EXPECT_ERROR(Error, parse_case("eigh input=ones+glue"), "did you mean 'glued'?");
  EXPECT_ERROR(Error, parse_case("eigh first=1.5"), "first");
  EXPECT_ERROR(Error, parse_case("elu_bw input=wilkinson"), "unknown input distribution");
  EXPECT_ERROR(Error, parse_case("batch_norm_train scale=2"), "unknown batch_norm_train key");
  const auto why = [](const char* line) { return parse_case(line).invalid.value_or("valid"); };
  EXPECT_THAT(why("eigh shape=3x4"), HasSubstr("square"));
  EXPECT_THAT(why("eigh shape=3x3 last=4"), HasSubstr("last <= 3"));
  EXPECT_THAT(why("eigh dtype=c64 w.dtype=c64"), HasSubstr("w must be f32"));
  EXPECT_THAT(why("eigh dtype=bf16"), HasSubstr("not bf16"));
}

TEST(MatrixInputs, KeepTheirBitsForEver) {
  std::uint64_t state = 0;
  for (const std::string& base : eigh::MatrixRecipe::base_names()) {
    for (const char* steps : {"", "+definite+glued+rotated+graded",
                              "+sparse+hollow+shifted+banded+reversed+permuted scale=small"}) {
      for (const char* dtype : {"f32", "c128"}) {
        const Values values = entries("shape=11x7x7 input=" + base + steps + " dtype=" + dtype);
        state =
            hash_text({reinterpret_cast<const char*>(values.data()), 16 * values.size()}, state);
      }
    }
  }
  EXPECT_EQ(state, 2535047299700584480U);
}

TEST(MatrixInputs, HaveTheirKnownSpectra) {
  const std::string keys = "shape=5x5 dtype=c128 input=";
  EXPECT_THAT(spectrum(keys + "clement+rotated+permuted"),
              Pointwise(DoubleNear(1e-14), {-4, -2, 0, 2, 4}));
  EXPECT_THAT(spectrum(keys + "arithmetic+definite+rotated"),
              Pointwise(DoubleNear(1e-14), {0.0, 0.25, 0.5, 0.75, 1.0}));
  EXPECT_NEAR(spectrum(keys + "low_rank")[1], 0, 1e-12);
  EXPECT_NEAR(spectrum("shape=21x21 dtype=f64 input=wilkinson")[20], 10.7461941829034, 1e-12);
}

TEST(MatrixInputs, FillTheOtherTriangleAsAsked) {
  const std::string keys = "shape=2x2 dtype=f64 input=[0.1,2,3,4] ";
  EXPECT_THAT(entries(keys), ElementsAre(0.1, 2.0, 3.0, 4.0));
  EXPECT_THAT(entries(keys + "unread=mirror"), ElementsAre(0.1, 3.0, 3.0, 4.0));
  EXPECT_THAT(entries(keys + "unread=zero uplo=U scale=2"), ElementsAre(0.2, 4.0, 0.0, 8.0));
  EXPECT_TRUE(std::isnan(entries(keys + "unread=poison")[1].real()));
  const Values general = entries("shape=2x2 dtype=c64 input=normal");
  EXPECT_EQ(general[1], std::conj(general[2]));
  EXPECT_NE(general[1].imag(), 0);
}

TEST(MatrixInputs, ReachTheEndsOfTheRange) {
  EXPECT_EQ(entries("shape=1x1 dtype=f64 input=ones scale=least")[0], 0x1p-1064);
  EXPECT_NEAR(std::abs(entries("shape=2x2 dtype=c64 input=ones scale=max")[1]) / 0x1p128, 0.875,
              1e-6);
  EXPECT_NEAR(spectrum("shape=9x9 input=ones scale=huge")[8] / 0x1p128, 0.875, 1e-6);
}

TEST(MatrixInputs, ComeExactlyFromFiles) {
  const test::TemporaryFolder folder;
  const std::string path = folder.path("a.npy");
  write_npy(path, filled_matrices("shape=2x3x3 dtype=c128").inputs[0].value());
  EXPECT_EQ(entries("input=" + path), entries("shape=2x3x3 dtype=c128"));
  EXPECT_THAT(parse_case("eigh dtype=f64 input=" + path).invalid.value_or(""),
              HasSubstr("complex"));
}

TEST(MatrixCases, MayBeRejectedOnlyIfNotFinite) {
  const auto reject = [](const Call&) { throw Rejected("no convergence"); };
  EXPECT_EQ(matrix_outcome("non_finite=nan", reject), "pass");
  EXPECT_EQ(matrix_outcome("non_finite=nan", reject, Profile::strict), "error");
  EXPECT_EQ(matrix_outcome("unread=poison", reject), "error");
  EXPECT_EQ(
      matrix_outcome("non_finite=nan", [](const Call&) { throw std::runtime_error("a typo"); }),
      "error");
}

TEST(MatrixCases, NoticeTheLastBitOfAnF64) {
  std::uint8_t calls = 0;
  EXPECT_EQ(
      matrix_outcome("shape=1x1 dtype=f64 repeat=2",
                     [&](const Call& call) { call.outputs[0]->buffer(0)[0] = std::byte{++calls}; }),
      "nondeterministic");
  EXPECT_EQ(matrix_outcome("shape=1x1 dtype=c128",
                           [](const Call& call) { call.inputs[0]->buffer(0)[8] ^= std::byte{1}; }),
            "input-changed");
}

}  // namespace
}  // namespace opsweep
