#include "testing/dirty_environment.h"
#include "testing/instruction_sets.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

// A 16-bit format from its definition alone.
struct Model {
  DType dtype;
  int fraction_bits;
  int bias;

  [[nodiscard]] int infinity() const { return (2 * bias + 1) << fraction_bits; }

  // Infinity counts as the next power of two, which is how rounding sees it.
  [[nodiscard]] double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    if (exponent == 0) return std::ldexp(fraction, 1 - bias - fraction_bits);
    return std::ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
  }

  [[nodiscard]] int nearest(float value) const {
    const double target = std::abs(value);
    int below = 0;
    for (int bit = 1 << 14; bit > 0; bit /= 2) {
      if (below + bit < infinity() && magnitude(below + bit) <= target) below += bit;
    }
    const double middle = (magnitude(below) + magnitude(below + 1)) / 2;
    const bool up = target > middle || (target == middle && below % 2 == 1);
    return (std::signbit(value) ? 0x8000 : 0) + below + (up ? 1 : 0);
  }
};

constexpr std::array kModels{Model{DType::f16, 10, 15}, Model{DType::bf16, 7, 127}};

// Every value, every tie, the floats on either side of each tie, and random bits.
Floats rounding_probes(const Model& model) {
  Random random(1);
  Floats probes = random_bits(20001, random);
  std::erase_if(probes, [](float value) { return std::isnan(value); });
  for (int bits = 0; bits < model.infinity(); ++bits) {
    const auto exact = static_cast<float>(model.magnitude(bits));
    const auto tie = static_cast<float>((model.magnitude(bits) + model.magnitude(bits + 1)) / 2);
    for (const float probe : {exact, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, kInf)}) {
      probes.push_back(random() % 2 == 0 ? probe : -probe);
    }
  }
  probes.insert(probes.end(), {kInf, -kInf, 0x1.FFFFFEp127F, 0x1p-149F, -0.0F});
  return probes;
}

ON_EVERY_INSTRUCTION_SET(HalfFloats);

TEST_P(HalfFloats, WidenExactly) {
  for (const Model& model : kModels) {
    const Floats values = all_patterns(model.dtype).values();
    for (int bits = 0; bits < 65536; ++bits) {
      const int rest = bits & 0x7FFF;
      ASSERT_EQ(std::signbit(values[bits]), bits != rest) << bits;
      ASSERT_EQ(std::isnan(values[bits]), rest > model.infinity()) << bits;
      if (rest > model.infinity()) continue;
      ASSERT_EQ(std::abs(values[bits]),
                rest == model.infinity() ? HUGE_VAL : model.magnitude(rest));
    }
  }
}

TEST_P(HalfFloats, RoundToNearestEven) {
  for (const Model& model : kModels) {
    const Floats probes = rounding_probes(model);
    const auto bits = stored<std::uint16_t>(vector_of(probes, model.dtype));
    for (std::size_t i = 0; i < probes.size(); ++i) {
      ASSERT_EQ(bits[i], model.nearest(probes[i])) << to_string(model.dtype) << " " << probes[i];
    }
  }
}

TEST_P(HalfFloats, KeepEveryNanANan) {
  Floats nans;
  for (const std::uint32_t bits : {0x7F800001U, 0xFF800001U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    nans.push_back(std::bit_cast<float>(bits));
  }
  EXPECT_EQ(stored<std::uint16_t>(vector_of(nans, DType::bf16)),
            (std::vector<std::uint16_t>{0x7FC0, 0xFFC0, 0x7FFF, 0xFFFF}));
  EXPECT_EQ(stored<std::uint16_t>(vector_of(nans, DType::f16)),
            (std::vector<std::uint16_t>{0x7E00, 0xFE00, 0x7FFF, 0xFFFF}));
}

TEST_P(HalfFloats, TouchNothingPastATail) {
  for (const Model& model : kModels) {
    for (int length = 0; length <= 35; ++length) {
      const Tensor tensor = filled({{64}, model.dtype}, kPoison);
      tensor.write(1, counting(length));
      EXPECT_EQ(std::ranges::count(stored<std::uint16_t>(tensor), 0xFFFF), 64 - length);
      Floats values(64, 0);
      tensor.read(1, std::span(values).first(length));
      Floats expected = counting(length);
      expected.resize(64);
      EXPECT_EQ(values, expected);
    }
  }
}

TEST_P(HalfFloats, IgnoreTheCallersRoundingAndFlushing) {
  for (const Model& model : kModels) {
    const Floats probes = rounding_probes(model);
    const auto clean = bits_of(vector_of(probes, model.dtype).values());
    const DirtyFloatEnvironment dirty;
    EXPECT_TRUE(bits_of(vector_of(probes, model.dtype).values()) == clean);
  }
}

TEST(FloatFormat, RoundsAsTheModelDoes) {
  for (const Model& model : kModels) {
    const FloatFormat format = float_format(model.dtype);
    EXPECT_EQ(format.max_finite, model.magnitude(model.infinity() - 1));
    for (const float probe : rounding_probes(model)) {
      const int bits = model.nearest(probe) & 0x7FFF;
      const double size = bits == model.infinity() ? HUGE_VAL : model.magnitude(bits);
      ASSERT_EQ(format.round(probe), std::copysign(size, probe)) << probe;
    }
    for (int bits = 0; bits < model.infinity(); ++bits) {
      ASSERT_EQ(format.ulp(-model.magnitude(bits)),
                model.magnitude(bits + 1) - model.magnitude(bits));
    }
  }
}

}  // namespace
}  // namespace opsweep::test
