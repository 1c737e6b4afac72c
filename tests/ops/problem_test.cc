// The problems of direct calls.

#include "testing/declared_operator.h"
#include "testing/errors.h"

namespace opsweep::test {
namespace {

Tensor of_shape(Shape shape, DType dtype = DType::f32) {
  return Tensor(Geometry(std::move(shape), dtype));
}

TEST(Problems, TakeTheirDimensionsFromTheTensors) {
  const DeclaredOperator lookup(lookup_signature());
  const Tensor table = of_shape({7, 2});
  const Tensor ids = of_shape({9}, DType::i32);
  const Problem problem = lookup.check_call({table, ids}, {std::nullopt}, {});
  EXPECT_EQ(problem.outputs[0].value().shape, (Shape{9, 2}));
  EXPECT_EQ(problem.dims[problem.inputs[1].value().indexes.value()].extent, 7);
  // V is only indexed, so it is not walked.
  EXPECT_EQ(lookup.cost(problem).flops, 18);

  EXPECT_ERROR(InvalidError, lookup.check_call({table, ids}, {of_shape({9, 3})}, {}),
               "lookup: y has shape 9x3, but the inputs call for 9x2");
  EXPECT_ERROR(InvalidError, lookup.check_call({table, of_shape({9})}, {std::nullopt}, {}),
               "ids must be i64 or i32, not f32");
}

TEST(Problems, HaveTheOptionalAndVariadicInputsThatAreGiven) {
  const DeclaredOperator join(join_signature());
  const auto call = [&](const Operands& inputs, double count) {
    return join.check_call(inputs, {std::nullopt}, {{"count", count}});
  };
  const std::optional<Tensor> absent;
  const Tensor narrow = of_shape({4, 1});
  const Problem problem = call({absent, narrow, of_shape({4, 6}), absent}, 2);
  EXPECT_FALSE(problem.inputs[0] || problem.inputs[3]);
  EXPECT_EQ(problem.inputs[2].value().shape, (Shape{4, 6}));
  EXPECT_TRUE(call({of_shape({4}), narrow, absent, absent}, 1).inputs[0]);

  EXPECT_ERROR(InvalidError, call({absent, narrow, absent, absent}, 2), "x1 is missing");
  EXPECT_ERROR(InvalidError, call({absent, narrow, narrow, absent}, 1), "x1 is past the count");
  EXPECT_ERROR(InvalidError, call({absent, narrow, narrow, narrow}, 4), "from 1 to 3, not 4");
  EXPECT_ERROR(InvalidError, call({absent, narrow, of_shape({5, 1}), absent}, 2),
               "x1 has shape 5x1, but its dimensions M,W1 call for 4x1");
}

TEST(Problems, OfDirectCallsAreSettled) {
  class Scaled final : public DeclaredOperator {
    using DeclaredOperator::DeclaredOperator;
    void settle(const GivenOperands& given, Attributes& values) const override {
      values.try_emplace("scale", 1 / static_cast<double>(given.shapes[0].value()[1]));
    }
  };
  Signature signature = lookup_signature();
  signature.attributes = {{"scale"}};
  const Operands inputs{of_shape({7, 4}), of_shape({9}, DType::i64)};
  EXPECT_EQ(Scaled(signature).check_call(inputs, {std::nullopt}, {}).attributes,
            (Attributes{{"scale", 0.25}}));
}

}  // namespace
}  // namespace opsweep::test
