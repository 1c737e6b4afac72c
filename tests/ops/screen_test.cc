// The vector screen is only a shortcut: the judge must count exactly the elements that the full
// rule rejects when it is applied to each.

#include "judge/judge.h"
#include "ops/elementwise/element_rule.h"
#include "ops/elementwise/packing.h"
#include "testing/calls.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using elementwise::Accepted;
using elementwise::Contract;

constexpr std::int64_t kWidth = 37;
constexpr std::int64_t kCount = 30 * kWidth;

// A kink, a flat branch, a limited domain, cancellation, a pole and an exact output, all in one
// operator.
Contract awkward_contract() {
  return {.signature = {.name = "awkward_bw",
                        .inputs = {{"grad", Role::gradient}, {"a"}, {"b"}},
                        .outputs = {{"da", 1}, {"db", 2}}},
          .factors =
              [](double a, double b) {
                using elementwise::ReferenceValue;
                const double terms = std::abs(a) + std::abs(1 / b);
                return std::array<ReferenceValue, 2>{
                    a < -3 ? 0 : ReferenceValue(a - 1 / b, 1 + terms, terms), a > 1 ? 1 : 0};
              },
          .budgets = {elementwise::kShortFormula, elementwise::kExact},
          .kinks = [] { return 1.0; },
          .domain = {-1e20, HUGE_VAL}};
}

Tensor random_input(DType dtype, bool wild, Random& random) {
  const Floats specials = special_values(dtype);
  Floats values = uniform(kCount, -5, 5, random);
  for (float& value : values) {
    if (wild && random() % 4 == 0) value = random_bits(1, random)[0];
    if (wild && random() % 32 == 0) value = specials[random() % specials.size()];
    if (std::isnan(value)) value = kNan;
  }
  return tensor_of(values, {{kCount / kWidth, kWidth}, dtype, tiled()});
}

std::vector<Accepted> accepted_results(const Contract& contract, const Call& call,
                                       std::size_t output, const Criteria& criteria) {
  const elementwise::ElementRule rule(contract, call, output, criteria);
  const Floats grad = call.inputs[0]->values();
  const Floats a = call.inputs[1]->values();
  const Floats b = call.inputs[2]->values();
  std::vector<Accepted> all(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) rule.accept(grad[i], {a[i], b[i]}, all[i]);
  return all;
}

// Results on and around the edges of their bounds.
Floats borderline_results(const std::vector<Accepted>& all, DType dtype, Random& random) {
  const FloatFormat format = float_format(dtype);
  Floats results;
  for (const Accepted& accepted : all) {
    const auto any = [&] { return static_cast<double>(random() % 3) - 1; };
    const double edge = accepted.expected + any() * accepted.bound;
    const double step = format.ulp(is_block_float(dtype) ? 4 : edge);
    results.push_back(static_cast<float>(edge + any() * step / 2 + any() * step / 2));
  }
  return results;
}

std::int64_t count_rejected(std::span<const Accepted> block, std::span<const float> got,
                            DType dtype, Profile profile) {
  double reach = 0;
  bool wiped = false;
  bool may_be_wiped = false;
  for (std::size_t i = 0; i < block.size(); ++i) {
    reach = std::fmax(std::max(reach, block[i].reach()), block[i].anything ? std::abs(got[i]) : 0);
    wiped |= !std::isfinite(got[i]);
    may_be_wiped |= block[i].contains(kNan) || block[i].contains(kInf) || block[i].contains(-kInf);
  }
  const elementwise::PackingError packing(float_format(dtype), profile, reach, wiped);
  std::int64_t rejected = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    const double slack = is_block_float(dtype) ? packing.at(block[i].reach()) : 0;
    const bool rounded_up = is_block_float(dtype) && may_be_wiped && std::isinf(got[i]) &&
                            block[i].contains(std::copysign(0x1p128, got[i]), slack);
    rejected += block[i].contains(got[i], slack) || rounded_up ? 0 : 1;
  }
  return rejected;
}

ON_EVERY_INSTRUCTION_SET(Screen);

TEST_P(Screen, ClearsNothingThatTheFullRuleRejects) {
  const Contract contract = awkward_contract();
  Random random(1);
  const auto any_dtype = [&] { return kKernelTypes[random() % kKernelTypes.size()]; };
  std::int64_t all_rejected = 0;
  constexpr int kTrials = 300;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Criteria criteria{kProfiles[random() % 2], {any_dtype()}};
    const DType dtype = any_dtype();
    const bool wild = random() % 2 == 0;
    const std::size_t output = random() % 2;
    Call call{&contract.signature, {}, Operands(2)};
    for (int i = 0; i < 3; ++i) {
      call.inputs.emplace_back(random_input(random() % 2 == 0 ? dtype : any_dtype(), wild, random));
    }
    const Tensor result(Geometry(call.inputs[0]->shape(), dtype, tiled()));
    call.outputs[output] = result;
    const std::vector<Accepted> accepted = accepted_results(contract, call, output, criteria);
    result.write(0, borderline_results(accepted, dtype, random));

    const Floats got = result.values();
    std::int64_t rejected = 0;
    for (std::int64_t first = 0, length = 0; first < kCount; first += length) {
      length = std::min(kBlockElements, kWidth - first % kWidth);
      rejected += count_rejected(std::span(accepted).subspan(first, length),
                                 std::span(got).subspan(first, length), dtype, criteria.profile);
    }
    Judge books(call, criteria);
    elementwise::expect(contract, call, books);
    ASSERT_EQ(std::move(books).finish().wrong, rejected)
        << "trial " << trial << ", " << to_string(dtype) << " " << to_string(criteria.profile);
    all_rejected += rejected;
  }
  // The results really do fall on both sides of the bounds.
  EXPECT_GT(all_rejected, kTrials * kCount / 10);
  EXPECT_LT(all_rejected, kTrials * kCount * 9 / 10);
}

}  // namespace
}  // namespace opsweep::test
