#include "testing/calls.h"
#include "testing/errors.h"

namespace opsweep::test {
namespace {

TEST(Operators, AreFoundByNameOrPattern) {
  EXPECT_EQ(find_operator("ELU_BW").name(), "elu_bw");
  EXPECT_EQ(built_in().match("addc*_bw"),
            (std::vector{&find_operator("addcdiv_bw"), &find_operator("addcmul_bw")}));
  EXPECT_ERROR(Error, built_in().match("lerp_wb"), "did you mean 'lerp_bw'?");
  EXPECT_ERROR(Error, built_in().match("zzz*"), "no operator matches 'zzz*'");
}

TEST(Operators, ListTheirKinks) {
  EXPECT_EQ(find_operator("hardtanh_bw").kinks({{"min_val", -2.0}, {"max_val", 0.5}}),
            (std::vector{-2.0, 0.5}));
  EXPECT_TRUE(find_operator("silu_bw").kinks({}).empty());
}

TEST(Signatures, ReadAsPython) {
  EXPECT_EQ(find_signature("elu_bw").to_string(), "elu_bw(grad, x, *, alpha=1) -> dx");
  EXPECT_EQ(find_signature("lerp_bw").to_string(),
            "lerp_bw(grad, a, b, weight) -> da, db, dweight");
}

TEST(Signatures, FillInDefaultsAndCheckTypes) {
  const Signature& hardtanh = find_signature("hardtanh_bw");
  EXPECT_EQ(with_defaults(hardtanh, {{"max_val", 6.0}}),
            (Attributes{{"min_val", -1.0}, {"max_val", 6.0}}));
  EXPECT_ERROR(Error, with_defaults(hardtanh, {{"max_val", "six"}}), "is a number, not 'six'");
  EXPECT_ERROR(Error, with_defaults(find_signature("gelu_bw"), {{"approximate", "tahn"}}),
               "did you mean 'tanh'?");
}

TEST(Signatures, RefuseAttributesThatCannotBe) {
  const auto check = [](const char* op, const Attributes& attributes) {
    const Tensor x = vector_of({1});
    return find_operator(op).check_call({x, x}, Operands(1), attributes);
  };
  for (const double alpha : {1e-39, -1e39, double{kNan}}) {
    EXPECT_ERROR(InvalidError, check("elu_bw", {{"alpha", alpha}}),
                 "within the normal range of f32");
  }
  EXPECT_ERROR(InvalidError, check("elu_bw", {{"alpha", HUGE_VAL}}), "alpha must be finite");
  EXPECT_ERROR(InvalidError, check("hardtanh_bw", {{"min_val", 2.0}, {"max_val", 1.0}}),
               "min_val 2 is above max_val 1");
}

}  // namespace
}  // namespace opsweep::test
