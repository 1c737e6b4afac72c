// The fast paths, held to the errors that kernels/fast/forms-inl.h states.

#include <cstdlib>

#include "kernels/cpu/fast/fast_kernels.h"
#include "testing/calls.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

std::optional<cpu::FastKernel> fast_path(const Variant& variant) {
  const Signature& signature = variant.signature();
  auto kernel = cpu::make_fast_kernel(
      variant.op, numbers_of(signature, with_defaults(signature, variant.attributes)));
  return kernel && kernel->may_give_up ? kernel : std::nullopt;
}

// Either sign, and every exponent from `low` up to `high` alike.
Floats spread(std::size_t count, int low, int high, Random& random) {
  Floats values(count);
  for (float& value : values) {
    const auto exponent = static_cast<std::uint32_t>(127 + low + random() % (high - low));
    value =
        std::bit_cast<float>((static_cast<std::uint32_t>(random()) & 0x807FFFFF) | exponent << 23);
  }
  return values;
}

ON_EVERY_INSTRUCTION_SET(FastPaths);

// An error counts most where the result is just below a power of two, so grad puts it there.
// OPSWEEP_TEST_ROUNDS asks for more rounds where an error nears the bound, and prints the worst.
TEST_P(FastPaths, StayWithinTheStrictBoundForTheWorstGrad) {
  constexpr std::size_t kCount = 1 << 14;
  const char* const rounds = std::getenv("OPSWEEP_TEST_ROUNDS");
  Random random(1);
  for (const Variant& variant : variants()) {
    if (!fast_path(variant)) continue;
    double worst = 0;
    for (int round = 0; round < (rounds != nullptr ? std::stoi(rounds) : 3); ++round) {
      if (round >= 30 && worst < 0.6) break;
      const auto [low, high] =
          std::array{std::pair(-2, 3), std::pair(-6, 7), std::pair(-14, 15)}[round % 3];
      const Call call = with_native_results(generate_call(variant, [&](std::size_t input) {
        const bool is_grad = input == 0 && variant.is_gradient();
        return vector_of(is_grad ? Floats(kCount, 1) : spread(kCount, low, high, random));
      }));
      if (variant.is_gradient()) {
        const std::size_t output = call.outputs.back() ? round % call.outputs.size() : 0;
        Floats grads = call.outputs[output]->values();
        for (std::size_t i = 0; i < kCount; ++i) {
          grads[i] = std::isnormal(grads[i]) ? (1 - 0x1p-20F * (1 + i % 4096)) / grads[i] : 1;
        }
        call.inputs[0]->write(0, grads);
        with_native_results(call);
      }
      const Comparison comparison = judge(call, Profile::strict);
      EXPECT_FALSE(comparison.kind) << variant.name() << ": " << comparison.reason;
      worst = std::max(worst, comparison.worst_error.value_or(0));
    }
    if (rounds != nullptr) std::cout << worst << " " << variant.name() << "\n";
  }
}

// Over a wide range, the leaning of a rounded constant hides among other errors.
TEST_P(FastPaths, LeanNoWayInNarrowRanges) {
  const int windows = std::getenv("OPSWEEP_TEST_ROUNDS") != nullptr ? 600 : 20;
  Random random(4);
  for (const Variant& variant : variants()) {
    if (!fast_path(variant)) continue;
    for (const float centre : spread(windows, -10, 5, random)) {
      const Call call = generate_call(variant, [&](std::size_t input) {
        const bool is_grad = input == 0 && variant.is_gradient();
        return vector_of(is_grad ? Floats(512, 1) : uniform(512, centre, 1.01 * centre, random));
      });
      EXPECT_TRUE(passes(with_native_results(call))) << variant.name() << " near " << centre;
    }
  }
}

// Here the answers for beta as typed and as rounded lie about one bound apart.
TEST_P(FastPaths, ThatRoundAnAttributeAreNotTakenToLean) {
  Random random(5);
  const Tensor x = vector_of(uniform(4096, 28.44, 28.72, random));
  EXPECT_TRUE(passes(with_native_results(make_call({"softplus", {{"beta", -0.3}}}, {x}))));
}

// Next to a pole the reduced angle has been rounded twice, and a square doubles both errors.
TEST_P(FastPaths, HoldTheSlopeOfTanAtEveryPole) {
  Floats x;
  for (int pole = 0; pole < 5300; ++pole) {
    const auto nearest = static_cast<float>((pole + 0.5) * std::numbers::pi);
    x.insert(x.end(), {std::nextafter(nearest, 0.0F), nearest, std::nextafter(nearest, kInf)});
  }
  Floats grads;
  for (const double each : x)
    grads.push_back(static_cast<float>(0.999 * std::pow(std::cos(each), 2)));
  EXPECT_TRUE(passes(with_native_results(make_call({"tan_bw"}, {vector_of(grads), vector_of(x)}))));
}

TEST_P(FastPaths, ReachBothEndsOfAnInterpolation) {
  const Call call =
      make_call({"lerp"}, {vector_of({1e10, 1}), vector_of({1, 1e10}), vector_of({1, 0})});
  EXPECT_EQ(with_native_results(call).outputs[0]->values(), (Floats{1, 1}));
}

// bf16 holds the first limit, and rounds the second down to it.
TEST_P(FastPaths, DoNotRoundAScalarToTheTensorsType) {
  const Tensor ones = vector_of(Floats(5000, 1), DType::bf16);
  for (const auto& [low, slope] : {std::pair(1.0, 1.0F), std::pair(1.001, 0.0F)}) {
    const Call call = make_call({"clamp_bw", {{"min", low}, {"max", 2.0}}}, {ones, ones, {}, {}});
    EXPECT_EQ(with_native_results(call).outputs[0]->values(), Floats(5000, slope)) << low;
  }
}

TEST_P(FastPaths, CoverUsualInputsAndGiveUpOnOthers) {
  const auto kernel = fast_path({"exp"});
  ASSERT_EQ(kernel.has_value(), GetParam() != "sse4" && GetParam() != "baseline");
  if (!kernel) return;
  Floats x(cpu::kFastStep, 1);
  Floats y(x.size());
  const cpu::Stretch stretch{{x.data()}, {y.data()}, cpu::kFastStep};
  EXPECT_TRUE(kernel->on_f32(*kernel, stretch));
  x[19] = -100;
  EXPECT_FALSE(kernel->on_f32(*kernel, stretch));
  EXPECT_TRUE(std::isnan(y[19]));
  EXPECT_FLOAT_EQ(y[18], std::numbers::e_v<float>);
  EXPECT_FALSE(fast_path({"elu", {{"alpha", 1e30}}}));
}

TEST_P(FastPaths, GiveAnElementOneResultWhateverItsNeighboursAndEvenInPlace) {
  Random random(2);
  for (const Variant& variant : variants()) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const Call usual = with_native_results(generate_call(
          variant, [&](std::size_t) { return vector_of(spread(2112, -2, 2, random), dtype); }));
      Call mixed = generate_call(variant, [&](std::size_t i) {
        Floats values = usual.inputs[i]->values();
        for (std::size_t at = 0; at < values.size(); at += 97) values[at] = -3e30F;
        return vector_of(values, dtype);
      });
      const Floats apart = with_native_results(mixed).outputs[0]->values();
      mixed.outputs[0] = mixed.inputs[variant.signature().outputs[0].like];
      const Floats in_place = with_native_results(mixed).outputs[0]->values();
      const Floats expected = usual.outputs[0]->values();
      const auto is_same = [](float a, float b) {
        return a == b || (std::isnan(a) && std::isnan(b));
      };
      for (std::size_t i = 0; i < apart.size(); ++i) {
        ASSERT_TRUE(is_same(apart[i], in_place[i]) &&
                    (i % 97 == 0 || is_same(apart[i], expected[i])))
            << variant.name() << " " << to_string(dtype) << " at " << i;
      }
    }
  }
}

TEST_P(FastPaths, StreamLargeResultsToAnyAddress) {
  constexpr std::int64_t kCount = (1 << 22) + 5;
  Random random(3);
  Floats values = uniform(kCount, -8, 8, random);
  values[kCount / 3] = 88;
  const Tensor x = vector_of(values);
  const Tensor memory(Geometry({kCount + 4}, DType::f32));
  for (const std::int64_t offset : {0, 1, 4}) {
    const Tensor y = Tensor::view(memory.address({0, offset}), x.geometry());
    y.write(0, values);
    compute("exp", {x}, {y});
    EXPECT_TRUE(passes({&find_signature("exp"), {x}, {y}})) << offset;
  }
}

}  // namespace
}  // namespace opsweep::test
