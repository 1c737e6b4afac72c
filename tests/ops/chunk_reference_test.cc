// Sorting, tables and reuse are only shortcuts: each element must get the truth of its own point.

#include "ops/elementwise/chunk_reference.h"
#include "testing/calls.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

elementwise::Contract unary_contract(elementwise::Formula value) {
  return {.signature = {.name = "unary", .inputs = {{"x"}}, .outputs = {{"y", 0}}},
          .factors = value,
          .budgets = {elementwise::kShortFormula}};
}

// `terms_at` gives the terms, or the mark, of a finite x. `value_at` is asked only for terms.
void expect_truths(const elementwise::Contract& contract, const Tensor& x, const auto& value_at,
                   const auto& terms_at) {
  const Call call{&contract.signature, {x}, {x}};
  const auto chunk =
      std::make_unique<elementwise::ChunkReference>(contract, call, Profile::standard);
  const Floats values = x.values();
  for_each_chunk(x.geometry(), [&](std::int64_t first, std::int64_t count) {
    chunk->load(first, count);
    for (std::int64_t i = 0; i < count; ++i) {
      const double at = values[first + i];
      const double terms = std::isfinite(at) ? terms_at(at) : elementwise::Batch::kAmbiguous;
      ASSERT_EQ(chunk->terms(0)[i], terms) << to_string(x.dtype()) << " " << at;
      if (terms < 0) continue;
      ASSERT_EQ(chunk->factors(0)[i], value_at(at)) << at;
    }
  });
}

ON_EVERY_INSTRUCTION_SET(ChunkedReference);

TEST_P(ChunkedReference, MarksKinksAndTheDomainWithOrWithoutATable) {
  elementwise::Contract contract = unary_contract([](double x) { return 3 * x; });
  contract.kinks = [] { return 1.5; };
  contract.domain = {-2, HUGE_VAL};
  Random random(1);
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    const double ulp = float_format(dtype).ulp(1.5);
    Floats values = uniform(20'011, -4, 4, random);
    for (std::size_t i = 0; i < values.size(); i += 7) {
      // 2^-17 and 2^15 share a slot of f16's table.
      values[i] = std::array{kNan, -kInf, 0x1p-17F, 0x1p15F, static_cast<float>(1.5 + ulp)}[i % 5];
    }
    expect_truths(
        contract, vector_of(values, dtype), [](double x) { return 3 * x; },
        [&](double x) {
          if (x < -2) return elementwise::Batch::kOutsideDomain;
          return std::abs(x - 1.5) <= ulp ? elementwise::Batch::kAmbiguous : std::abs(3 * x);
        });
  }
}

TEST_P(ChunkedReference, OfAConstantKeepsNoMarkOfAnEarlierChunk) {
  Floats values(4 * kChunkElements + 5, 1);
  values[2 * kChunkElements + 3] = kNan;
  const auto two = [](double) { return 2.0; };
  expect_truths(unary_contract([] { return 2.0; }), vector_of(values), two, two);
}

}  // namespace
}  // namespace opsweep::test
