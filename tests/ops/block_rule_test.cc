// Verdicts on block-float outputs.

#include "testing/calls.h"

namespace opsweep::test {
namespace {

using enum DType;

// A call whose true results are `truths`: elu passes them on by arithmetic, hardtanh by selection.
Call block_call(const char* op, DType dtype, const Floats& truths, const Floats& got) {
  Call call = make_call({op}, {vector_of(truths), vector_of(Floats(truths.size(), 0.5))});
  call.outputs[0] = vector_of(got, dtype);
  return call;
}

std::string computed(DType dtype, const Floats& truths, const Floats& got) {
  return verdicts(block_call("elu_bw", dtype, truths, got));
}

std::string selected(DType dtype, const Floats& truths, const Floats& got) {
  return verdicts(block_call("hardtanh_bw", dtype, truths, got));
}

TEST(Blocks, LoseSmallValuesBesideALargeOne) {
  const Floats truths{100, 1, 0.5, 1.5, -0.3F};
  for (const DType dtype : kBlockTypes) {
    EXPECT_EQ(computed(dtype, truths, truths), "pass/pass");
    EXPECT_EQ(selected(dtype, truths, truths), "pass/pass");
  }
}

TEST(Blocks, GetNoSlackFromAnotherBlockOrRow) {
  Floats truths(17, 100);
  truths[16] = 0.25;
  Floats got = truths;
  got[16] = 0;
  EXPECT_EQ(computed(bfp8, truths, got), "value/value");
  Call call = make_call({"elu_bw"},
                        {tensor_of({100, 0.25}, {{2, 1}, f32}), tensor_of({1, 1}, {{2, 1}, f32})});
  call.outputs[0] = tensor_of({100, 0}, {{2, 1}, bfp8, tiled()});
  EXPECT_EQ(verdicts(call), "value/value");
}

TEST(Blocks, MayNotBeOneStepOff) {
  EXPECT_EQ(selected(bfp8, {100, 3}, {101, 3}), "value/value");
  EXPECT_EQ(selected(bfp8, {100, 3}, {100, 2}), "value/value");
  EXPECT_EQ(selected(bfp4, {96, 32}, {96, 48}), "value/value");
  EXPECT_EQ(computed(bfp8, {100, 3}, {101, 3}), "pass/value");
  EXPECT_EQ(computed(bfp8, {100, 3}, {100, 2}), "pass/value");
  EXPECT_EQ(computed(bfp4, {96, 32}, {80, 32}), "pass/value");
  EXPECT_EQ(computed(bfp8, {100, 3}, {100, 1}), "value/value");
  EXPECT_EQ(computed(bfp8, {100, 3}, {103, 3}), "value/value");
}

TEST(Blocks, MayPassThroughBf16) {
  // 65.3 is 65.5 in bf16, and that tie packs to 66.
  EXPECT_EQ(computed(bfp8, {65.3F}, {65.5}), "pass/pass");
}

TEST(Blocks, MayBeTruncatedOnlyInTheStandardProfile) {
  EXPECT_EQ(selected(bfp8, {100, 3.75}, {100, 3}), "pass/value");
  EXPECT_EQ(computed(bfp8, {100, -3.75}, {100, -3}), "pass/value");
  EXPECT_EQ(computed(bfp4, {96, 28}, {96, 16}), "pass/value");
}

TEST(Blocks, SaturateBelowAPowerOfTwo) {
  EXPECT_EQ(selected(bfp8, {127.9F}, {127}), "pass/pass");
  EXPECT_EQ(selected(bfp4, {7.9F}, {7}), "pass/pass");
  EXPECT_EQ(selected(bfp8, {127.9F}, {126}), "value/value");
}

TEST(Blocks, DropSubnormals) {
  EXPECT_EQ(selected(bfp8, {0x1p-127F}, {0}), "pass/pass");
  EXPECT_EQ(selected(bfp8, {0x1p-126F}, {0}), "range/range");
}

TEST(Blocks, FailWhenPaddingTakesTheExponent) {
  const Floats truths{1, 0.5, 0.25, 0.125};
  for (const DType dtype : kBlockTypes) {
    for (const float padding : {kInf, 1024.0F}) {
      Floats row = truths;
      row.resize(16, padding);
      const Tensor packed = vector_of(row, dtype);
      Call call = block_call("elu_bw", dtype, truths, truths);
      call.outputs[0] = Tensor({{4}, dtype, tiled()}, {packed.buffer(0).data()});
      EXPECT_EQ(verdicts(call), "value/value");
    }
  }
}

TEST(WipedBlocks, SkipTheNeighboursOfARightInfinityOrNan) {
  for (const float wiper : {kInf, -kInf, kNan}) {
    const Floats truths{1, wiper, -3};
    const Call call = block_call("elu_bw", bfp8, truths, truths);
    EXPECT_EQ(verdicts(call), "pass/pass");
    EXPECT_EQ(judge(call, Profile::strict).skipped, 2);
  }
}

TEST(WipedBlocks, StillBoundTheNeighbours) {
  EXPECT_EQ(computed(bfp8, {kInf, 1}, {kInf, kInf}), "value/value");
  EXPECT_EQ(computed(bfp8, {kInf, 1}, {kInf, kNan}), "value/value");
  EXPECT_EQ(computed(bfp8, {kInf, 1}, {kInf, 1e38F}), "value/value");
  EXPECT_EQ(computed(bfp8, {kInf, kNan}, {kInf, 0}), "special/special");
  EXPECT_EQ(computed(bfp8, {kInf, 1}, {-kInf, 0}), "special/special");
}

TEST(WipedBlocks, BlameAWrongInfinityAlone) {
  const Call call = block_call("elu_bw", bfp8, {1, 1e30F, 2}, {1, kInf, 2});
  EXPECT_EQ(verdicts(call), "range/range");
  EXPECT_EQ(judge(call, Profile::strict).wrong, 1);
  EXPECT_EQ(computed(bfp4, {1, 2}, {kInf, 2}), "value/value");
  EXPECT_EQ(selected(bfp8, {3.39e38F}, {kInf}), "range/range");
}

TEST(WipedBlocks, AcceptTheInfinitiesThatPackingMakes) {
  const auto barely_nan = std::bit_cast<float>(0x7F800001U);
  for (const DType dtype : kBlockTypes) {
    EXPECT_EQ(selected(dtype, {kNan, 3.39e38F}, {kNan, 3.39e38F}), "pass/pass");
    EXPECT_EQ(selected(dtype, {barely_nan}, {barely_nan}), "pass/pass");
    EXPECT_EQ(selected(dtype, {kNan}, {kInf}), "special/special");
  }
}

}  // namespace
}  // namespace opsweep::test
