#include <gtest/gtest.h>

#include <set>

#include "inputs/fill.h"
#include "tensor/exact_values.h"
#include "testing/declared_operator.h"

namespace opsweep::test {
namespace {

std::vector<double> filled_ids(const Settings& settings) {
  const DeclaredOperator lookup(lookup_signature());
  const Case subject = make_case(lookup, settings);
  const Tensor ids(subject.inputs[1].value().geometry);
  const Tensor table(subject.inputs[0].value().geometry);
  fill_inputs(subject, subject.seed, {&lookup.signature(), {table, ids}, {std::nullopt}});
  std::vector<ExactValue> exact(ids.size());
  read_exact(ids, 0, exact);
  std::vector<double> values;
  values.reserve(exact.size());
  for (const ExactValue value : exact) values.push_back(value.real());
  return values;
}

TEST(Indices, CoverTheirDimensionAndNoMore) {
  const std::vector<double> ids = filled_ids({{"V", "3"}, {"M", "5000"}});
  EXPECT_EQ(std::set(ids.begin(), ids.end()), (std::set{0.0, 1.0, 2.0}));
  EXPECT_EQ(filled_ids({{"V", "3"}, {"M", "5000"}, {"ids.dtype", "i32"}}), ids);
  EXPECT_NE(filled_ids({{"V", "3"}, {"M", "5000"}, {"seed", "1"}}), ids);
}

TEST(Indices, AreNotRoundedToF32) {
  EXPECT_EQ(filled_ids({{"V", "16777218"}, {"M", "1"}, {"D", "0"}, {"ids.input", "16777217"}}),
            std::vector{16777217.0});
}

}  // namespace
}  // namespace opsweep::test
