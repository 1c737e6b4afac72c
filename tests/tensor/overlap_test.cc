#include "tensor/overlap.h"

#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

namespace opsweep {
namespace {

std::set<const std::byte*> bytes_of_elements(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const Strides& strides = tensor.geometry().strides();
  const int width = element_bits(tensor.dtype()) / 8;
  const std::byte* first = tensor.buffer(0).data();
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (strides[d] < 0) first -= (shape[d] - 1) * strides[d] * width;
  }
  std::set<const std::byte*> bytes;
  for (std::int64_t position = 0; position < tensor.size(); ++position) {
    std::int64_t offset = 0;
    std::int64_t rest = position;
    for (std::size_t d = 0; d < shape.size(); rest /= shape[d++]) {
      offset += rest % shape[d] * strides[d];
    }
    for (int i = 0; i < width; ++i) bytes.insert(first + offset * width + i);
  }
  return bytes;
}

TEST(Overlap, AgreesWithAListOfEveryByte) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  std::vector<float> memory(1000);
  const auto any_view = [&] {
    Shape shape(between(1, 3));
    Strides strides(shape.size());
    for (std::int64_t& size : shape) size = between(1, 4);
    for (std::int64_t& stride : strides) stride = between(-20, 20);
    return Tensor::view(
        memory.data() + between(480, 520),
        {shape, between(0, 1) == 0 ? DType::f32 : DType::bf16, {.strides = strides}});
  };
  int overlapping = 0;
  for (int turn = 0; turn < 3000; ++turn) {
    const Tensor a = any_view();
    const Tensor b = any_view();
    std::set<const std::byte*> taken = bytes_of_elements(a);
    std::set<const std::byte*> shared = bytes_of_elements(b);
    taken.merge(shared);
    ASSERT_EQ(elements_overlap(a, b), !shared.empty()) << turn;
    overlapping += shared.empty() ? 0 : 1;
  }
  EXPECT_GT(overlapping, 500);
  EXPECT_LT(overlapping, 2500);
}

TEST(Overlap, TellsTheColumnsOfAHugeMatrixApart) {
  float first = 0;
  const Geometry half({1 << 24, 50}, DType::f32, {.strides = Strides{100, 1}});
  const auto from_column = [&](std::uintptr_t column) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(&first) + 4 * column;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is never followed
    return Tensor::view(reinterpret_cast<void*>(address), half);
  };
  EXPECT_FALSE(elements_overlap(from_column(0), from_column(50)));
  EXPECT_TRUE(elements_overlap(from_column(0), from_column(51)));
}

}  // namespace
}  // namespace opsweep
