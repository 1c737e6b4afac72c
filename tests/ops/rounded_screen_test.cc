// The quick look at 16-bit results may pass only what the full judge passes.

#include "testing/calls.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

// Large enough to be screened, and not a multiple of any vector width.
constexpr std::int64_t kScreened = (1 << 18) + 809;

Call computed_call(const Variant& variant, DType dtype, Random& random) {
  Call call = generate_call(variant, [&](std::size_t) {
    return vector_of(uniform(kScreened, -100, 100, random), dtype);
  });
  compute(variant.op, call.inputs, call.outputs, variant.attributes);
  return call;
}

ON_EVERY_INSTRUCTION_SET(RoundedScreen);

TEST_P(RoundedScreen, GivesTheFullJudgesVerdictAndFigures) {
  Random random(1);
  for (const Variant& variant :
       {Variant{"elu_bw", {{"alpha", 1.5}}}, {"floor_bw"}, {"hardtanh_bw"}}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const Call call = computed_call(variant, dtype, random);
      const auto judge = [&](bool in_full) {
        return find_operator(variant.op).compare(call, {Profile::strict, {}, Poison::nan, in_full});
      };
      const Comparison quick = judge(false);
      EXPECT_TRUE(!quick.kind && quick.worst.empty()) << variant.name();
      EXPECT_EQ(quick.elements, kScreened);
      EXPECT_NEAR(quick.pcc.value_or(2), judge(true).pcc.value_or(2), 1e-12);
      EXPECT_NEAR(quick.worst_error.value(), judge(true).worst_error.value_or(0), 1e-9);
      EXPECT_NEAR(quick.worst_ulps.value(), judge(true).worst_ulps.value(), 1e-9);

      for (const std::int64_t position : {std::int64_t{0}, std::int64_t{4321}, kScreened - 1}) {
        const Floats right = call.outputs[0]->values();
        const double two_off = right[position] + 2 * float_format(dtype).ulp(right[position]);
        for (const float wrong : {static_cast<float>(two_off), kNan, INFINITY}) {
          call.outputs[0]->write(position, Floats{wrong});
          EXPECT_EQ(judge(false).wrong, 1) << variant.name() << " with " << wrong;
        }
        call.outputs[0]->write(0, right);
      }
    }
  }
}

TEST_P(RoundedScreen, DoesNotPassAFiniteResultForAnInfiniteGradient) {
  Random random(2);
  const Call call = computed_call({"elu_bw"}, DType::bf16, random);
  call.inputs[0]->write(77, Floats{INFINITY});
  EXPECT_EQ(find_operator("elu_bw").compare(call, {Profile::strict, {}, Poison::nan, false}).wrong,
            1);
}

}  // namespace
}  // namespace opsweep::test
