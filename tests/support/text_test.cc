#include "support/text.h"

#include "support/integers.h"
#include "testing/errors.h"

namespace opsweep::test {
namespace {

using testing::ElementsAre;

TEST(Text, SplitsAtAnySeparatorAndKeepsEmptyPieces) {
  EXPECT_THAT(split(" a, b;;c ", ",;"), ElementsAre("a", "b", "", "c"));
  EXPECT_THAT(split("", ","), ElementsAre(""));
  EXPECT_EQ(trim("[ 2x3 ]", "[] "), "2x3");
  EXPECT_EQ(lower_case("BFloat8_B"), "bfloat8_b");
}

TEST(Text, ReadsWholeNumbersOnly) {
  EXPECT_EQ(parse_integer(" +42 "), 42);
  EXPECT_EQ(parse_real("-1.5e3"), -1500);
  for (const char* text : {"", "1.5", "4x", "+-1", "1 2"}) {
    EXPECT_ERROR(Error, parse_integer(text), "is not a whole number");
  }
  EXPECT_ERROR(Error, parse_integer("9223372036854775808"), "out of range");
  EXPECT_ERROR(Error, parse_real("1e999"), "out of range");
  EXPECT_ERROR(Error, parse_real("1,5"), "is not a number");
}

TEST(Text, SuggestsANearNameOrListsTheChoices) {
  const std::vector<std::string> known{"height", "width", "block"};
  EXPECT_EQ(unknown_name("shard", "Hieght", known),
            "unknown shard 'Hieght'; did you mean 'height'?");
  EXPECT_EQ(unknown_name("shard", "diagonal", known),
            "unknown shard 'diagonal'; choose from height, width, block");
  EXPECT_EQ(unknown_name("attribute", "beta", {}), "unknown attribute 'beta'");
}

TEST(Integers, RoundUp) {
  EXPECT_EQ(divide_up(0, 32), 0);
  EXPECT_EQ(divide_up(33, 32), 2);
  EXPECT_EQ(round_up(32, 32), 32);
  EXPECT_EQ(round_up(33, 32), 64);
}

}  // namespace
}  // namespace opsweep::test
