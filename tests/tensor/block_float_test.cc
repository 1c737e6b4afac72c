#include "testing/dirty_environment.h"
#include "testing/errors.h"
#include "testing/instruction_sets.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

using enum DType;
using Bytes = std::vector<std::uint8_t>;

Bytes slice(const Bytes& bytes, std::size_t first, std::size_t count) {
  return {bytes.data() + first, bytes.data() + first + count};
}

// The format's rule for one element, in arithmetic rather than on bits.
int model_code(float value, int shared, int bits) {
  const int largest = (1 << (bits - 1)) - 1;
  if (!std::isnormal(value)) return 0;
  const double aligned = std::floor(std::ldexp(std::abs(double{value}), 150 - shared));
  const int magnitude =
      std::min(static_cast<int>(std::rint(std::ldexp(aligned, bits - 25))), largest);
  return magnitude == 0 || value > 0 ? magnitude : magnitude + largest + 1;
}

ON_EVERY_INSTRUCTION_SET(BlockFloats);

TEST_P(BlockFloats, MatchTheHostPackersExamples) {
  struct Example {
    Floats input;
    int exponent;
    Bytes codes;
    Floats as_bfp8;
    Floats as_bfp4;
  };
  const std::vector<Example> examples{
      {{1, 0.5, -0.75, 0.1F},
       127,
       {0x40, 0x20, 0xB0, 0x06},
       {1, 0.5, -0.75, 0.09375},
       {1, 0.5, -0.75, 0}},
      {{100, 1, 0.5, 1.5, -0.3F},
       133,
       {0x64, 0x01, 0x00, 0x02, 0x00},
       {100, 1, 0, 2, 0},
       {96, 0, 0, 0, 0}},
      {{1.999F, 1.0078125, 1.0234375},
       127,
       {0x7F, 0x40, 0x42},
       {1.984375, 1, 1.03125},
       {1.75, 1, 1}},
      {{kInf, 1, kNan}, 255, {0x40, 0x00, 0x60}, {kInf, 0, kNan}, {kInf, 0, kNan}}};
  for (const Example& example : examples) {
    const Tensor wide = vector_of(example.input, bfp8);
    EXPECT_EQ(stored<std::uint8_t>(wide)[0], example.exponent);
    EXPECT_EQ(slice(stored<std::uint8_t>(wide), 64, example.codes.size()), example.codes);
    EXPECT_EQ(bits_of(wide.values()), bits_of(example.as_bfp8));
    const Tensor narrow = vector_of(example.input, bfp4);
    EXPECT_EQ(stored<std::uint8_t>(narrow)[0], example.exponent);
    EXPECT_EQ(bits_of(narrow.values()), bits_of(example.as_bfp4));
  }
}

TEST_P(BlockFloats, PutTheLowNibbleFirst) {
  const Bytes bytes = stored<std::uint8_t>(vector_of({1, 0.5, -0.75, 0.1F, 1.75}, bfp4));
  EXPECT_EQ(slice(bytes, 64, 4), (Bytes{0x24, 0x0B, 0x07, 0x00}));
}

TEST_P(BlockFloats, StoreExponentsThenElementsInFaceOrder) {
  Floats values(32 * 64);
  values[17 * 64 + 32 + 19] = -6;  // second tile, last face, its row 1 and column 3
  Bytes expected(2 * 1088);
  expected[1088 + 49] = 129;
  expected[1088 + 64 + 787] = 0xE0;
  EXPECT_EQ(stored<std::uint8_t>(tensor_of(values, {{32, 64}, bfp8, tiled()})), expected);
  expected.assign(2 * 576, 0);
  expected[576 + 49] = 129;
  expected[576 + 64 + 393] = 0xE0;
  EXPECT_EQ(stored<std::uint8_t>(tensor_of(values, {{32, 64}, bfp4, tiled()})), expected);
}

TEST_P(BlockFloats, DiscardShiftedBitsBeforeRounding) {
  // Just over half a step, but the excess is shifted out, and the tie then goes to even.
  EXPECT_EQ(vector_of({64, std::nextafter(0.5F, 1.0F)}, bfp8).values(), (Floats{64, 0}));
}

TEST_P(BlockFloats, DropSubnormalsAndTheSignOfZero) {
  const Bytes bytes = stored<std::uint8_t>(vector_of({0x1p-126F, -0x1.FCp-127F, -0.0F}, bfp8));
  EXPECT_EQ(bytes[0], 1);
  EXPECT_EQ(slice(bytes, 64, 3), (Bytes{0x40, 0, 0}));
}

TEST_P(BlockFloats, PackAsTheModelDoesAtEveryExponent) {
  Random random(1);
  for (const DType dtype : kBlockTypes) {
    const int bits = element_bits(dtype);
    for (int trial = 0; trial < 2550; ++trial) {
      Floats block(16);
      int shared = 0;
      for (float& value : block) {
        const int exponent =
            std::max(trial / 10 - static_cast<int>(random() % (1 << trial % 7)), 0);
        const std::uint32_t kept =
            trial % 2 == 0 ? 0x807FFFFF : 0x807F0000;  // the latter ties often
        value =
            std::bit_cast<float>(static_cast<std::uint32_t>((random() & kept) | exponent << 23));
        shared = std::max(shared, exponent);
      }
      const Bytes bytes = stored<std::uint8_t>(vector_of(block, dtype));
      ASSERT_EQ(bytes[0], shared);
      for (int i = 0; i < 16; ++i) {
        const int code = bits == 8 ? bytes[64 + i] : bytes[64 + i / 2] >> 4 * (i % 2) & 0xF;
        ASSERT_EQ(code, model_code(block[i], shared, bits)) << block[i] << " under " << shared;
      }
    }
  }
}

TEST_P(BlockFloats, DecodeEveryCodeUnderEveryExponent) {
  for (const DType dtype : kBlockTypes) {
    const int sign = 1 << (element_bits(dtype) - 1);
    const Tensor tensor(Geometry({16, 16}, dtype, tiled()));
    for (int i = 0; i < 256; ++i) tensor.buffer(0)[64 + i] = static_cast<std::byte>(i);
    for (int exponent = 0; exponent < 256; ++exponent) {
      std::ranges::fill(tensor.buffer(0).first(64), static_cast<std::byte>(exponent));
      const Floats values = [&] {
        const DirtyFloatEnvironment dirty;
        return tensor.values();
      }();
      for (int i = 0; i < 256; ++i) {
        const int code = dtype == bfp8 ? i : (i / 2) >> 4 * (i % 2) & 0xF;
        const double size = std::ldexp(code % sign, exponent - (dtype == bfp8 ? 133 : 129));
        ASSERT_EQ(std::isnan(values[i]), size > 0x1p128);
        if (size > 0x1p128) continue;
        ASSERT_EQ(values[i], (code < sign ? 1 : -1) * (size < 0x1p128 ? size : HUGE_VAL));
      }
    }
  }
}

TEST_P(BlockFloats, TakeNoExponentFromPadding) {
  for (const DType dtype : kBlockTypes) {
    EXPECT_EQ(tensor_of({1, 0.5, 0.25}, {{3}, dtype, tiled()}, kPoison).values(),
              (Floats{1, 0.5, 0.25}));
  }
}

TEST_P(BlockFloats, AreReadFromAnyPositionButWrittenInWholeBlocks) {
  const Tensor tensor = tensor_of(counting(80), {{2, 40}, bfp8, tiled()});
  Floats part(5);
  tensor.read(37, part);
  EXPECT_EQ(part, (Floats{38, 39, 40, 41, 42}));
  EXPECT_ERROR(Error, tensor.write(0, part), "divides a block");
  EXPECT_ERROR(Error, tensor.write(11, part), "divides a block");
  tensor.write(72, Floats(8, 3));
  EXPECT_EQ(tensor.values().back(), 3);
}

}  // namespace
}  // namespace opsweep::test
