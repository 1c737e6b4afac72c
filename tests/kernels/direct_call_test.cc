// What a direct call takes from the operator's declaration.

#include "kernels/checked_call.h"
#include "opsweep/kernels.h"
#include "testing/errors.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

TEST(DirectCalls, WorkInPlaceOnlyWhereTheSignatureSaysSo) {
  const Tensor first = vector_of({1, 2});
  const Tensor second = vector_of({10, 20});
  const Operands ranks{first, second};
  EXPECT_ERROR(InvalidError, compute("collective_permute", ranks, ranks, {}),
               "rank 0's y overlaps rank 0's x in memory");
  EXPECT_ERROR(InvalidError, compute("all_reduce", ranks, {second, first}, {}),
               "rank 0's y overlaps rank 1's x in memory");
  compute("all_reduce", ranks, ranks, {});
  EXPECT_EQ(second.values(), (Floats{11, 22}));
}

TEST(DirectCalls, GetTheAttributesThatACaseWould) {
  const Tensor x = vector_of({1, 2});
  const Call permute = checked_call("collective_permute", {x, x}, Operands(2), {});
  EXPECT_EQ(permute.attributes.at("source_target_pairs"),
            AttributeValue(IntegerPairs{{0, 1}, {1, 0}}));

  const Tensor matrix = tensor_of({1}, {{1, 1}, DType::f32});
  const Call eigh = checked_call("eigvalsh", {matrix}, Operands(1), {{"first", 0.0}});
  EXPECT_FALSE(eigh.attributes.contains("first"));
}

TEST(DirectCalls, TakeAListAsNumbersOrAsText) {
  for (const AttributeValue& pairs : {AttributeValue(IntegerPairs{{1, 0}}), {std::string("1:0")}}) {
    const Operands y{vector_of({7}), vector_of({7})};
    compute("collective_permute", {vector_of({1}), vector_of({2})}, y,
            {{"mesh", Shape{2}}, {"source_target_pairs", pairs}});
    EXPECT_EQ(y[0].value().values(), Floats{2});
    EXPECT_EQ(y[1].value().values(), Floats{0});
  }
}

}  // namespace
}  // namespace opsweep::test
