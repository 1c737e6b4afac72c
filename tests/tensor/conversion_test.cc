#include "testing/errors.h"
#include "testing/instruction_sets.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

using enum DType;
using testing::ElementsAre;

ON_EVERY_INSTRUCTION_SET(Conversion);

TEST_P(Conversion, KeepsValuesBetweenAnyTwoPlacements) {
  Random random(1);
  const Shape shape{2, 35, 70};
  const Floats values = uniform(element_count(shape), -100, 100, random);
  for (const auto& [from, to] : {std::pair{f32, f32},
                                 {bf16, bf16},
                                 {bfp8, bfp8},
                                 {bfp4, bfp4},
                                 {f32, f16},
                                 {bf16, bfp8},
                                 {bfp4, f64}}) {
    const Floats rounded = tensor_of(values, {shape, from, tiled()}).values();
    const Floats expected =
        from == to ? rounded : tensor_of(rounded, {shape, to, tiled()}).values();
    for (const Placement& source : placements_for(shape, from)) {
      const Tensor tensor = tensor_of(values, {shape, from, source}, kPoison);
      for (const Placement& target : placements_for(shape, to)) {
        ASSERT_TRUE(tensor.to(to, target).values() == expected)
            << to_string(from) << " " << to_string(source) << " to " << to_string(to) << " "
            << to_string(target);
      }
    }
  }
}

TEST_P(Conversion, HandlesRowsLongerThanAChunk) {
  Random random(2);
  const Tensor source = tensor_of(uniform(2 * 2055, -9, 9, random), {{2, 2055}, f32});
  for (const DType dtype : kKernelTypes) {
    const Floats expected = tensor_of(source.values(), {source.shape(), dtype, tiled()}).values();
    for (const Placement& placement : placements_for(source.shape(), dtype)) {
      ASSERT_TRUE(source.to(dtype, placement).values() == expected) << to_string(placement);
    }
  }
}

TEST(Copies, KeepTheBitsOfEveryPatternAndOfIntegers) {
  const Tensor patterns = all_patterns(f16);
  for (const DType dtype : {f16, bf16, u8, i32, i64, f64}) {
    const Shape shape{32, 32768 / element_bits(dtype)};
    const Tensor source = Tensor::view(patterns.buffer(0).data(), {shape, dtype});
    for (const Placement& placement : placements_for(shape, dtype)) {
      const Tensor back = source.to(dtype, placement).to(dtype, tiled()).to(dtype);
      ASSERT_TRUE(stored<char>(back) == stored<char>(source)) << to_string(placement);
    }
  }
}

// The rows are aligned to 32 bytes, to 16, and to less.
TEST_P(Conversion, ToAndFromTilesKeepsLargeRaggedTensors) {
  Random random(1);
  for (const auto& [shape, dtype] : {std::pair(Shape{3, 1061, 1048}, f32),
                                     {{3, 1061, 1044}, f32},
                                     {{2, 1040, 1601}, f32},
                                     {{3, 1061, 2064}, bf16}}) {
    const Tensor plain = tensor_of(uniform(element_count(shape), -1, 1, random), {shape, dtype});
    const Tensor tiles = plain.to(dtype, tiled(Sharding::block, {3, 2}));
    const Floats values = plain.values();
    EXPECT_TRUE(tiles.values() == values);
    EXPECT_TRUE(tiles.to(dtype).values() == values);
  }
}

TEST(Copies, WorkAtEveryRank) {
  for (std::size_t rank = 0; rank <= kMaxRank; ++rank) {
    Shape shape(rank, 1);
    for (std::size_t d = 0; d < rank; d += 3) shape[d] = 2 + static_cast<std::int64_t>(d % 2);
    const Floats values = counting(element_count(shape));
    const Tensor source = tensor_of(values, {shape, f32});
    for (const Placement& placement : placements_for(shape, f16)) {
      ASSERT_EQ(source.to(f16, placement).values(), values) << rank << " " << to_string(placement);
    }
  }
}

TEST(Copies, OfEmptyTensorsTakeNoMemory) {
  for (const Shape& shape : {Shape{0}, Shape{0, 40}, Shape{40, 0}, Shape{0, 40, 40}}) {
    for (const Placement& source : placements_for(shape, f32)) {
      const Tensor empty(Geometry(shape, f32, source));
      EXPECT_EQ(empty.geometry().total_bytes(), 0U);
      EXPECT_TRUE(empty.to(f32).values().empty());
      EXPECT_TRUE(empty.to(f32, tiled()).to(bfp8, tiled(Sharding::matrix)).values().empty());
    }
  }
}

TEST(Copies, OfBoolsMeanNotZero) {
  const Tensor flags = vector_of({0, -0.0F, 0.25, kNan, 256}).to(boolean);
  EXPECT_THAT(stored<std::uint8_t>(flags), ElementsAre(0, 0, 1, 1, 1));
  flags.buffer(0)[0] = std::byte{7};
  EXPECT_THAT(flags.values(), ElementsAre(1, 0, 1, 1, 1));
}

TEST(Copies, RefuseWhatTheyCannotDo) {
  const Tensor tensor(Geometry({2, 3}, f32));
  EXPECT_ERROR(InvalidError, copy(tensor, Tensor(Geometry({3, 2}, f32))), "2x3 to shape 3x2");
  EXPECT_ERROR(InvalidError, tensor.to(f32, strided({0, 1})), "may overlap");
  EXPECT_ERROR(Error, tensor.to(i32), "i32 values cannot be converted");
  EXPECT_ERROR(Error, tensor.write(4, Floats(3)), "do not lie in a tensor of 6");
  EXPECT_ERROR(Error, tensor.write(-1, Floats(1)), "do not lie in a tensor of 6");
  EXPECT_ERROR(Error, Tensor({{4}, f32, rows(Sharding::width)}, {nullptr}), "needs 64 buffers");
}

TEST(Views, StartAtTheFirstElementWhateverTheStrides) {
  Floats memory = counting(6);
  EXPECT_THAT(Tensor::view(&memory[3], {{2, 3}, f32, strided({-3, 1})}).values(),
              ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(Tensor::view(&memory[1], {{2, 2}, f32, strided({0, 4})}).values(),
              ElementsAre(2, 6, 2, 6));
  Tensor::view(&memory[5], {{3}, f32, strided({-2})}).write(0, Floats{-1, -2, -3});
  EXPECT_THAT(memory, ElementsAre(1, -3, 3, -2, 5, -1));
}

TEST(Views, FollowRandomStrides) {
  Random random(3);
  Floats memory = counting(4001);
  for (int trial = 0; trial < 2000; ++trial) {
    Shape shape(random() % 5);
    Strides strides;
    for (std::int64_t& size : shape) {
      size = static_cast<std::int64_t>(1 + random() % 5);
      strides.push_back(static_cast<std::int64_t>(random() % 25) - 12);
    }
    const Tensor view = Tensor::view(&memory[2000], {shape, f32, strided(strides)});
    Floats expected;
    for (std::int64_t i = 0; i < view.size(); ++i) {
      const Shape index = unravel(i, shape);
      expected.push_back(
          memory[std::inner_product(index.begin(), index.end(), strides.begin(), 2000L)]);
    }
    ASSERT_EQ(view.values(), expected) << format_dims(shape) << " by " << format_dims(strides);
    std::ranges::sort(expected);
    ASSERT_EQ(view.buffer(0).size(), 4 * (expected.back() - expected.front() + 1));
    if (std::ranges::adjacent_find(expected) != expected.end()) {
      ASSERT_TRUE(view.geometry().may_overlap_itself());
    }
  }
}

}  // namespace
}  // namespace opsweep::test
