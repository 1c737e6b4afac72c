// Where the operands lie, and in which types, must not change a result.

#include "testing/calls.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using enum DType;

template <class List>
auto pick(const List& list, Random& random) {
  return list[random() % list.size()];
}

Geometry any_geometry(const Shape& shape, Random& random) {
  const DType dtype = pick(kKernelTypes, random);
  return {shape, dtype, pick(placements_for(shape, dtype), random)};
}

// The results of the same call on contiguous f32 copies.
Call plain_results(const Variant& variant, const Call& call) {
  return with_native_results(
      generate_call(variant, [&](std::size_t i) { return call.inputs[i]->to(f32); }));
}

ON_EVERY_INSTRUCTION_SET(Placements);

TEST_P(Placements, AndDtypesMixFreely) {
  Random random(1);
  const std::vector<Shape> shapes{{},       {1},         {17},          {1025},    {33, 1},
                                  {32, 64}, {2, 17, 50}, {3, 1, 33, 5}, {2, 2100}, {3, 0, 5}};
  for (int trial = 0; trial < 400; ++trial) {
    const Variant variant = pick(variants(), random);
    const Shape shape = pick(shapes, random);
    Call call = generate_call(variant, [&](std::size_t) {
      return tensor_of(uniform(element_count(shape), -8, 8, random), any_geometry(shape, random),
                       kPoison);
    });
    for (std::optional<Tensor>& output : call.outputs) {
      if (output) output = filled(any_geometry(shape, random), kPoison);
      if (random() % 5 == 0) output.reset();
    }
    const Call plain = plain_results(variant, call);
    ASSERT_TRUE(passes(with_native_results(call))) << trial << ": " << variant.name();
    for (std::size_t k = 0; k < call.outputs.size(); ++k) {
      if (!call.outputs[k]) continue;
      const Tensor expected = plain.outputs[k]->to(call.outputs[k]->dtype(), tiled());
      ASSERT_TRUE(bits_of(call.outputs[k]->values()) == bits_of(expected.values())) << trial;
    }
  }
}

TEST_P(Placements, ThatAreAllAlikeWorkInPlace) {
  Random random(2);
  const Shape shape{2, 33, 70};
  for (const DType dtype : {f32, bf16, bfp8}) {
    for (const Placement& placement : placements_for(shape, dtype)) {
      const Call apart = with_native_results(generate_call({"lerp_bw"}, [&](std::size_t) {
        return tensor_of(uniform(element_count(shape), -8, 8, random), {shape, dtype, placement});
      }));
      const Operands overwritten{apart.inputs[0], apart.inputs[3], apart.inputs[1]};
      compute("lerp_bw", apart.inputs, overwritten);
      for (std::size_t k = 0; k < overwritten.size(); ++k) {
        ASSERT_TRUE(overwritten[k]->values() == apart.outputs[k]->values()) << to_string(placement);
      }
    }
  }
}

TEST_P(Placements, ReadBroadcastInputsAndBoolConditions) {
  Floats row{1, 2, 3};
  const Tensor grad = Tensor::view(row.data(), {{2, 3}, f32, strided({0, 1})});
  const Tensor like(Geometry({2, 3}, bf16));
  for (const Placement& placement : placements_for({2, 3}, boolean)) {
    const Tensor cond = tensor_of({1, 0, 1, 0, 0, 1}, {{2, 3}, boolean, placement});
    const Call call = with_native_results(make_call({"where_bw"}, {grad, cond, like, like}));
    EXPECT_EQ(call.outputs[0]->values(), (Floats{1, 0, 3, 0, 0, 3}));
    EXPECT_EQ(call.outputs[1]->values(), (Floats{0, 2, 0, 1, 2, 0}));
  }
}

TEST_P(Placements, LeaveTheGapsOfAStridedOutputAlone) {
  Floats memory(2 * 1100, -1);
  const Tensor ones = vector_of(Floats(1100, 1));
  compute("elu_bw", {ones, ones}, {Tensor::view(memory.data(), {{1100}, f32, strided({2})})});
  for (std::size_t i = 0; i < memory.size(); ++i) ASSERT_EQ(memory[i], i % 2 == 0 ? 1 : -1);
}

TEST_P(Placements, PadOutputsWithZerosWhateverTheInputsPaddingHolds) {
  Random random(3);
  for (const Variant& variant : variants()) {
    for (const DType dtype : kKernelTypes) {
      const Geometry geometry({2, pick(Shape{3, 17, 40}, random), pick(Shape{4, 19, 33}, random)},
                              dtype, tiled());
      const Floats values = uniform(geometry.size(), 0.5, 2, random);
      const auto run = [&](std::uint8_t padding) {
        return with_native_results(generate_call(
            variant, [&](std::size_t) { return tensor_of(values, geometry, padding); }));
      };
      const Call clean = run(0);
      for (const std::uint8_t padding : {0x7E, 0xFF}) {
        const Call dirty = run(padding);
        for (std::size_t k = 0; k < clean.outputs.size(); ++k) {
          if (!clean.outputs[k]) continue;
          ASSERT_TRUE(stored<char>(*dirty.outputs[k]) ==
                      stored<char>(tensor_of(clean.outputs[k]->values(), geometry)))
              << variant.name() << " " << to_string(dtype);
        }
      }
    }
  }
}

TEST_P(Placements, KeepAQuotientOfPaddingOutOfTheSharedExponent) {
  const Tensor ones = vector_of({1, 1, 1, 1}, bfp8);
  const Call call = with_native_results(
      make_call({"addcdiv_bw"}, {ones, ones, ones, vector_of({1, 2, 4, 8}, bfp8)}));
  EXPECT_EQ(call.outputs[1]->values(), (Floats{1, 0.5, 0.25, 0.125}));
}

TEST_P(Placements, ReachEveryPaddedRowOfABlockShardedTensor) {
  Random random(4);
  const Geometry geometry({1, 2, 112, 448}, bf16, tiled(Sharding::block, {7, 7}));
  EXPECT_TRUE(passes(with_native_results(generate_call({"elu_bw"}, [&](std::size_t) {
    return tensor_of(uniform(geometry.size(), -100, 100, random), geometry);
  }))));
}

}  // namespace
}  // namespace opsweep::test
