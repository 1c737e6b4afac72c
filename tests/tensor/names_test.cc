#include "testing/errors.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

TEST(Names, OfDtypesAreReadBackWithTheirAliases) {
  for (int number = 0; number <= static_cast<int>(DType::c128); ++number) {
    const auto dtype = static_cast<DType>(number);
    EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
  }
  EXPECT_EQ(parse_dtype("BFLOAT8_B"), DType::bfp8);
  EXPECT_EQ(to_string(parse_dtype("float32")), "f32");
  EXPECT_ERROR(Error, parse_dtype("bf61"), "did you mean 'bf16'?");
}

TEST(Names, OfPlacementsAreTheWordsOfACaseLine) {
  EXPECT_EQ(to_string(tiled(Sharding::height, {4, 2})),
            "layout=tile shard=height grid=4x2 orientation=row_major");
  EXPECT_EQ(to_string(strided({-1, 3})), "layout=row_major strides=-1x3");
  EXPECT_EQ(parse_sharding("tensor_wh"), Sharding::matrix);
  EXPECT_EQ(parse_orientation("COL_MAJOR"), Orientation::col_major);
  EXPECT_ERROR(Error, parse_layout("tlie"), "did you mean 'tile'?");
}

TEST(Names, OfShapesTakeCrossesOrCommas) {
  EXPECT_EQ(parse_dims("2x64X96"), (Shape{2, 64, 96}));
  EXPECT_EQ(parse_dims("[1, 0, 3]"), (Shape{1, 0, 3}));
  EXPECT_EQ(parse_dims("(5,)"), Shape{5});
  EXPECT_EQ(parse_dims(format_dims({})), Shape{});
  EXPECT_ERROR(Error, parse_dims("2xx3"), "not of the form 2x64x96");
}

}  // namespace
}  // namespace opsweep::test
