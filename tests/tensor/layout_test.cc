// Literal offsets, since a round trip would hide a consistent mistake.

#include "testing/errors.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

using enum DType;
using enum Sharding;
using testing::ElementsAre;
using Core = std::pair<std::int64_t, std::int64_t>;

constexpr Orientation kByRow = Orientation::row_major;
constexpr Orientation kByColumn = Orientation::col_major;

Location locate(const Geometry& geometry, const Shape& index) {
  const Strides strides = contiguous_strides(geometry.shape());
  return geometry.run_at(std::inner_product(index.begin(), index.end(), strides.begin(), 0L)).start;
}

std::vector<Core> cores(const Geometry& geometry) {
  std::vector<Core> list;
  for (const Shard& shard : geometry.shards()) list.emplace_back(shard.core_x, shard.core_y);
  return list;
}

std::vector<std::size_t> buffer_sizes(const Geometry& geometry) {
  std::vector<std::size_t> sizes(geometry.buffer_count());
  for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = geometry.buffer_bytes(i);
  return sizes;
}

Placement with_shards(Placement placement, Extent shard_shape) {
  placement.shard_shape = shard_shape;
  return placement;
}

TEST(Tiles, HoldFourRowMajorFaces) {
  EXPECT_EQ(offset_in_tile(0, 15), 15);
  EXPECT_EQ(offset_in_tile(1, 0), 16);
  EXPECT_EQ(offset_in_tile(0, 16), 256);
  EXPECT_EQ(offset_in_tile(16, 0), 512);
  EXPECT_EQ(offset_in_tile(17, 18), 786);
  EXPECT_EQ(offset_in_tile(31, 31), 1023);
}

TEST(Tiles, AreStoredRowMajor) {
  const Floats data = stored<float>(tensor_of(counting(64 * 96), {{64, 96}, f32, tiled()}));
  for (int r = 0; r < 64; ++r) {
    for (int c = 0; c < 96; ++c) {
      const int tile = r / 32 * 3 + c / 32;
      const int inside = 512 * (r % 32 / 16) + 256 * (c % 32 / 16) + 16 * (r % 16) + c % 16;
      ASSERT_EQ(data[1024 * tile + inside], 1 + 96 * r + c) << r << "," << c;
    }
  }
}

TEST(Tiles, PadTheLastTwoDimensionsBeforeFolding) {
  const Geometry geometry({2, 3, 40}, f32, tiled());
  EXPECT_EQ(geometry.folded(), (Extent{64, 64}));
  EXPECT_EQ(locate(geometry, {0, 2, 39}), (Location{0, 1024 + 32 + 7}));
  EXPECT_EQ(locate(geometry, {1, 0, 0}), (Location{0, 2048}));
  const Floats data = stored<float>(vector_of(counting(3)).to(f32, tiled()));
  EXPECT_EQ(data.size(), 1024U);
  EXPECT_EQ(std::ranges::count(data, 0), 1021);
}

TEST(Tiles, HaveTheirPublishedSizes) {
  EXPECT_EQ(Geometry({}, bf16, tiled()).total_bytes(), 2048U);
  EXPECT_EQ(Geometry({32, 32}, bfp8, tiled()).total_bytes(), 1088U);
  EXPECT_EQ(Geometry({32, 32}, bfp4, tiled()).total_bytes(), 576U);
  EXPECT_EQ(Geometry({33, 33}, bfp4, tiled()).total_bytes(), 4U * 576);
}

TEST(Interleaving, DealsTilesRoundRobinFromBankZero) {
  const Geometry geometry({64, 128}, bf16, {Layout::tile, interleaved, {}, kByRow, {}, 3});
  EXPECT_THAT(buffer_sizes(geometry), ElementsAre(6144, 6144, 4096));
  EXPECT_EQ(locate(geometry, {0, 32}), (Location{1, 0}));
  EXPECT_EQ(locate(geometry, {0, 96}), (Location{0, 1024}));
  EXPECT_EQ(locate(geometry, {33, 112}), (Location{1, 2048 + 256 + 16}));
}

TEST(Interleaving, DealsRowsRoundRobinFromBankZero) {
  const Tensor tensor =
      tensor_of(counting(10), {{5, 2}, f32, {.sharding = interleaved, .banks = 3}});
  EXPECT_THAT(stored<float>(tensor, 0), ElementsAre(1, 2, 7, 8));
  EXPECT_THAT(stored<float>(tensor, 1), ElementsAre(3, 4, 9, 10));
  EXPECT_THAT(stored<float>(tensor, 2), ElementsAre(5, 6));
}

TEST(Shards, TakeTheirShapeFromStrategyAndOrientation) {
  const auto shard = [](Sharding sharding, Orientation orientation) {
    return Geometry({2, 256, 768}, bf16, tiled(sharding, {4, 2}, orientation)).shard_shape();
  };
  for (const Orientation orientation : {kByRow, kByColumn}) {
    EXPECT_EQ(shard(height, orientation), (Extent{64, 768}));
    EXPECT_EQ(shard(width, orientation), (Extent{512, 96}));
  }
  EXPECT_EQ(shard(block, kByRow), (Extent{256, 192}));
  EXPECT_EQ(shard(block, kByColumn), (Extent{128, 384}));
  EXPECT_EQ(shard(matrix, kByRow), (Extent{256, 768}));
  EXPECT_EQ(Geometry({2, 32, 64}, bf16, tiled(matrix, {4, 2}, kByColumn)).shard_shape(),
            (Extent{64, 32}));
}

TEST(Shards, GoToCoresInTheOrderOfTheOrientation) {
  const std::vector<Core> along_x{{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {2, 1}};
  const std::vector<Core> along_y{{0, 0}, {0, 1}, {1, 0}, {1, 1}, {2, 0}, {2, 1}};
  for (const Sharding sharding : {height, width, block}) {
    EXPECT_EQ(cores({{192, 192}, bf16, tiled(sharding, {3, 2}, kByRow)}), along_x);
    EXPECT_EQ(cores({{192, 192}, bf16, tiled(sharding, {3, 2}, kByColumn)}), along_y);
  }
}

TEST(Shards, OfABlockFollowTheGridOrItsTranspose) {
  const Tensor by_row = tensor_of(counting(36), {{6, 6}, f32, rows(block, {3, 2}, kByRow)});
  EXPECT_THAT(stored<float>(by_row, 1), ElementsAre(3, 4, 9, 10, 15, 16));
  EXPECT_THAT(stored<float>(by_row, 3), ElementsAre(19, 20, 25, 26, 31, 32));
  const Tensor by_column = tensor_of(counting(36), {{6, 6}, f32, rows(block, {3, 2}, kByColumn)});
  EXPECT_THAT(stored<float>(by_column, 1), ElementsAre(13, 14, 15, 19, 20, 21));
  EXPECT_THAT(stored<float>(by_column, 3), ElementsAre(4, 5, 6, 10, 11, 12));
}

TEST(Shards, OfABlockLeaveTheGridsSpareColumnsEmpty) {
  const Geometry geometry({64, 64}, bf16, with_shards(tiled(block, {3, 2}), {32, 32}));
  EXPECT_EQ(cores(geometry), (std::vector<Core>{{0, 0}, {1, 0}, {0, 1}, {1, 1}}));
  EXPECT_THAT(buffer_sizes(geometry), ElementsAre(2048, 2048, 0, 2048, 2048, 0));
}

TEST(Shards, NumberTheirTilesByTheirOwnWidth) {
  const Geometry geometry({64, 128}, bf16, tiled(width, {2, 1}));
  EXPECT_EQ(locate(geometry, {0, 64}), (Location{1, 0}));
  EXPECT_EQ(locate(geometry, {32, 0}), (Location{0, 2048}));
  EXPECT_EQ(locate(geometry, {48, 97}), (Location{1, 3072 + 512 + 1}));
  EXPECT_EQ(geometry.locate_tile(7), (Location{1, 3072}));
}

TEST(Shards, AreStoredWholeEvenWhenTheLastIsUneven) {
  const Tensor tensor = tensor_of(counting(10), {{2, 5}, f32, rows(width, {4, 1})});
  EXPECT_THAT(stored<float>(tensor, 1), ElementsAre(3, 4, 8, 9));
  EXPECT_THAT(stored<float>(tensor, 2), ElementsAre(5, 0, 10, 0));
  EXPECT_TRUE(tensor.buffer(3).empty());
  EXPECT_THAT(buffer_sizes({{160, 32}, bfp8, tiled(height, {2, 2}, kByColumn)}),
              ElementsAre(2176, 2176, 2176, 0));
}

TEST(Shards, AreSizedAfterPadding) {
  const Geometry geometry({1, 2, 112, 448}, bf16, tiled(block, {7, 7}));
  EXPECT_EQ(geometry.folded(), (Extent{256, 448}));
  EXPECT_EQ(geometry.shard_shape(), (Extent{64, 64}));
  EXPECT_EQ(geometry.shards().size(), 28U);
  EXPECT_EQ(locate(geometry, {0, 1, 111, 447}), (Location{27, 3072 + 511}));
}

TEST(Shards, OfADerivedShapeGiveEveryElementAPlaceOfItsOwn) {
  Random random(1);
  const auto draw = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
  for (int trial = 0; trial < 300; ++trial) {
    const Placement placement{static_cast<Layout>(random() % 2),
                              std::array{height, width, block}[random() % 3],
                              {draw(8), draw(8)},
                              static_cast<Orientation>(random() % 2)};
    const Geometry geometry({draw(3), draw(100), draw(100)}, f32, placement);
    const Tensor tensor = tensor_of(counting(geometry.size()), geometry);
    ASSERT_EQ(tensor.values(), counting(geometry.size())) << to_string(placement);
    const auto [rows, columns] = geometry.shard_shape();
    ASSERT_EQ(geometry.total_bytes(), geometry.shards().size() * rows * columns * 4);
  }
}

TEST(InvalidPlacements, CountTheShardsAndTheCores) {
  for (const Sharding sharding : {height, block}) {
    const Placement placement = with_shards(tiled(sharding, {3, 3}), {32, 32});
    EXPECT_ERROR(InvalidError, Geometry({416, 32}, bf16, placement), "13 shards");
    EXPECT_ERROR(InvalidError, Geometry({416, 32}, bf16, placement), "9 cores");
  }
  EXPECT_ERROR(InvalidError, Geometry({13, 32, 32}, bf16, tiled(matrix, {3, 3})), "13 shards");
  EXPECT_ERROR(InvalidError,
               Geometry({1, 2, 112, 448}, bf16, with_shards(tiled(block, {7, 7}), {32, 64})),
               "(8 down, 7 across)");
}

TEST(InvalidPlacements, SayWhy) {
  const auto make = [](const Placement& placement) { return Geometry({64, 64}, f32, placement); };
  EXPECT_ERROR(InvalidError, Geometry({64}, bfp8), "only in the tile layout");
  EXPECT_ERROR(InvalidError, make(tiled(block, {0, 2})), "not 0x2");
  EXPECT_ERROR(InvalidError, make(tiled(block, {1L << 40, 1L << 40})), "1 to 65536 cores");
  EXPECT_ERROR(InvalidError, make({.sharding = interleaved, .banks = 0}), "banks, not 0");
  EXPECT_ERROR(InvalidError, make(with_shards(tiled(block), {48, 32})), "not whole 32x32 tiles");
  EXPECT_ERROR(InvalidError, make(with_shards(rows(block), {0, 4})), "holds no element");
  EXPECT_ERROR(InvalidError, make(with_shards(rows(block), {1L << 40, 1L << 40})), "2^48");
  EXPECT_ERROR(InvalidError, make(with_shards(tiled(height), {32, 32})), "2 across");
  EXPECT_ERROR(InvalidError, make(with_shards(tiled(matrix), {64, 64})), "use shard=block");
  EXPECT_ERROR(InvalidError, make({.layout = Layout::tile, .strides = Strides{64, 1}}),
               "strides exist only");
  EXPECT_ERROR(InvalidError, make(strided({1})), "do not match the rank");
  EXPECT_ERROR(InvalidError, make(strided({std::numeric_limits<std::int64_t>::min(), 1})), "2^48");
}

TEST(InvalidShapes, SayWhy) {
  EXPECT_ERROR(InvalidError, Geometry(Shape(17, 1), f32), "rank 17");
  EXPECT_ERROR(InvalidError, Geometry({2, -1}, f32), "negative dimension");
  EXPECT_ERROR(InvalidError, Geometry({0, 1L << 40, 1L << 40}, f32), "2^48");
  EXPECT_ERROR(InvalidError, Geometry({1L << 46, 1, 1}, f32, tiled()), "2^48");
}

}  // namespace
}  // namespace opsweep::test
