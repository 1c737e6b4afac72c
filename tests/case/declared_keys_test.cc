// The keys that an operator's own signature adds to a case line.

#include "case/case.h"
#include "testing/declared_operator.h"
#include "testing/errors.h"

namespace opsweep::test {
namespace {

// The padding lengthens the result.
class Pad final : public DeclaredOperator {
 public:
  Pad()
      : DeclaredOperator({.name = "pad",
                          .dims = {{"L", 4}, {"P"}},
                          .inputs = {{.name = "x", .dims = {"L"}}},
                          .outputs = {{.name = "y", .dims = {"P"}}},
                          .attributes = {{"padding", AttributeType::size, 0.0},
                                         {"mean", AttributeType::flag, 0.0},
                                         {"value"}}}) {}

 private:
  [[nodiscard]] std::optional<std::int64_t> derive_extent(std::string_view /*dim*/,
                                                          const Problem& so_far,
                                                          const Attributes& values) const override {
    return so_far.dims[0].extent + 2 * static_cast<std::int64_t>(number(values, "padding"));
  }
};

class DeclaredKeys : public testing::Test {
 protected:
  DeclaredKeys() {
    operators_.add(declare(lookup_signature()));
    operators_.add(declare(join_signature()));
    operators_.add(std::make_shared<Pad>());
  }

  [[nodiscard]] Case read(std::string_view line) const {
    Case subject = parse_case(line, operators_);
    EXPECT_EQ(parse_case(subject.line, operators_).line, subject.line);
    return subject;
  }

  [[nodiscard]] std::string why_invalid(std::string_view line) const {
    return read(line).invalid.value_or("valid");
  }

  Registry operators_;
};

TEST_F(DeclaredKeys, SizeDimensionsByNameOrByShape) {
  const std::string line = "lookup V=9 M=3 D=2 dtype=f32 input=uniform";
  EXPECT_EQ(read("lookup d=2 V=9").line, line);
  EXPECT_EQ(read("lookup table.shape=9x2").line, line);
  EXPECT_EQ(read(line).outputs[0].value().geometry.shape(), (Shape{3, 2}));
  EXPECT_EQ(why_invalid("lookup V=8 table.shape=9x2"),
            "lookup: table has shape 9x2, but its dimensions V,D call for 8x2");
  EXPECT_ERROR(Error, read("lookup shape=9x2"), "unknown lookup key 'shape'");
  EXPECT_ERROR(Error, read("lookup V=-1"), "V: -1 is not from 0");
}

TEST_F(DeclaredKeys, KeepIndicesWithinTheirDimension) {
  const Operand ids = read("lookup dtype=bf16 input=normal").inputs[1].value();
  EXPECT_EQ(ids.geometry.dtype(), DType::i64);
  EXPECT_EQ(ids.source.distribution, Distribution::indices);
  EXPECT_EQ(why_invalid("lookup V=5 ids.dtype=i32 ids.input=[0,4]"), "valid");
  EXPECT_EQ(why_invalid("lookup V=5 ids.input=[0,5]"), "ids: 5 is no index from 0 to 4");
  EXPECT_EQ(why_invalid("lookup V=5 ids.input=-1"), "ids: -1 is no index from 0 to 4");
  EXPECT_EQ(why_invalid("lookup V=5 ids.input=0.5"), "ids: 0.5 is no index from 0 to 4");
  EXPECT_THAT(why_invalid("lookup ids.input=normal"), testing::HasSubstr("takes input=indices"));
  EXPECT_THAT(why_invalid("relu input=indices"), testing::HasSubstr("indexes a dimension"));
}

TEST_F(DeclaredKeys, CountTheMembersOfAVariadicInput) {
  EXPECT_EQ(read("join").line, "join M=2 W0=3 W1=3 dtype=f32 count=2 input=uniform");
  const Case one = read("join count=1 W1=8 x1.dtype=f16");
  EXPECT_EQ(one.line, "join M=2 W0=3 dtype=f32 count=1 input=uniform");
  EXPECT_FALSE(one.inputs[2] || one.inputs[3]);
  EXPECT_EQ(read("join count=3 W2=8").inputs[3].value().geometry.shape(), (Shape{2, 8}));
  EXPECT_EQ(why_invalid("join count=4"), "join: count must be from 1 to 3, not 4");
  EXPECT_EQ(why_invalid("join count=0"), "join: count must be from 1 to 3, not 0");
}

TEST_F(DeclaredKeys, ChooseAnOptionalInput) {
  EXPECT_FALSE(read("join").inputs[0]);
  EXPECT_EQ(read("join biased=no bias.dtype=f16").line, read("join").line);
  EXPECT_EQ(read("join biased=yes M=7").inputs[0].value().geometry.shape(), Shape{7});
}

TEST_F(DeclaredKeys, ShadowTheKeysOfEveryCase) {
  const Case both = read("pad case.padding=zero padding=3");
  EXPECT_EQ(both.line, "pad L=4 P=10 dtype=f32 padding=3 mean=no input=uniform case.padding=zero");
  EXPECT_TRUE(both.zero_padding);
  EXPECT_EQ(both.outputs[0].value().geometry.shape(), Shape{10});
  EXPECT_FALSE(read("pad padding=0").zero_padding);
  EXPECT_ERROR(Error, read("pad padding=zero"), "padding: ");

  const Case normal = read("pad input=normal mean=yes case.mean=5");
  EXPECT_EQ(normal.inputs[0].value().source.mean, 5);
  EXPECT_EQ(number(normal.problem.attributes, "mean"), 1);
  // The prefix is always allowed, and is printed only where it is needed.
  EXPECT_EQ(read("relu case.padding=zero").line, read("relu padding=zero").line);
}

TEST_F(DeclaredKeys, LeaveAnOptionalAttributeUnset) {
  EXPECT_EQ(read("pad value=none").line, read("pad").line);
  EXPECT_EQ(read("eigh last=none").line, read("eigh").line);
  EXPECT_EQ(read("all_reduce cluster_axis=none").line, read("all_reduce").line);
  EXPECT_ERROR(Error, read("pad padding=none"), "padding: ");
}

}  // namespace
}  // namespace opsweep::test
