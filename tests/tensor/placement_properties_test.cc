// What must hold for any placement, on seeded random ones.

#include <gtest/gtest.h>

#include "opsweep/error.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

// From 1 to `most`, or now and then one at which a product could overflow.
std::int64_t any_number(Random& random, std::int64_t most, bool is_wild) {
  constexpr std::array kWild{
      INT64_MIN,    std::int64_t{-1}, std::int64_t{0}, std::int64_t{1} << 24, std::int64_t{1} << 32,
      kMaxElements, INT64_MAX};
  if (is_wild && random() % 3 == 0) return kWild[random() % kWild.size()];
  return 1 + static_cast<std::int64_t>(random() % most);
}

std::optional<Geometry> any_geometry(Random& random, bool is_wild) {
  const auto number = [&](std::int64_t most) { return any_number(random, most, is_wild); };
  Shape shape(random() % 4);
  std::ranges::generate(shape, [&] { return number(shape.size() == 3 ? 12 : 70); });
  Placement placement{.layout = static_cast<Layout>(random() % 2),
                      .sharding = static_cast<Sharding>(random() % 6),
                      .grid = {number(4), number(4)},
                      .orientation = static_cast<Orientation>(random() % 2),
                      .banks = number(5)};
  if (random() % 3 == 0) placement.shard_shape = {is_wild ? number(64) : 32 * number(3), 32};
  if (is_wild && placement.is_strided()) {
    std::ranges::generate(placement.strides.emplace(shape.size()), [&] { return number(99); });
  }
  try {
    return Geometry(shape, DType::f32, placement);
  } catch (const InvalidError&) {
    return std::nullopt;
  }
}

void expect_within_its_buffer(const Geometry& geometry, Location at) {
  ASSERT_LT(at.buffer, geometry.buffer_count());
  ASSERT_GE(at.offset, 0);
  ASSERT_LT(storage_bytes(DType::f32, at.offset), geometry.buffer_bytes(at.buffer));
}

TEST(AnyPlacement, GivesEachElementAPlaceOfItsOwnAndKeepsItsValue) {
  Random random(1);
  int valid = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const std::optional<Geometry> geometry = any_geometry(random, false);
    if (!geometry) continue;
    ++valid;
    SCOPED_TRACE(format_dims(geometry->shape()) + " " + to_string(geometry->placement()));
    const Floats values = counting(geometry->size());
    const Tensor placed =
        tensor_of(values, {geometry->shape(), DType::f32}).to(DType::f32, geometry->placement());
    for (std::int64_t i = 0; i < geometry->size(); i += 7) {
      const Location at = geometry->run_at(i).start;
      expect_within_its_buffer(*geometry, at);
      ASSERT_EQ(*reinterpret_cast<const float*>(placed.address(at)), values[i]);
    }
    ASSERT_TRUE(placed.to(DType::f32).values() == values);
  }
  EXPECT_GT(valid, 150);
}

// Under the undefined-behaviour sanitizer, an overflow on the way fails this too.
TEST(AnyPlacement, OfExtremeNumbersIsRefusedOrAddressesItsOwnBuffers) {
  Random random(2);
  int valid = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    const std::optional<Geometry> geometry = any_geometry(random, true);
    if (!geometry || geometry->size() == 0) continue;
    ++valid;
    for (const std::int64_t i : {std::int64_t{0}, geometry->size() / 2, geometry->size() - 1}) {
      expect_within_its_buffer(*geometry, geometry->run_at(i).start);
    }
  }
  EXPECT_GT(valid, 500);
}

}  // namespace
}  // namespace opsweep::test
