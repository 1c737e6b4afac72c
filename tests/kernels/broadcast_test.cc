// Broadcast operands, against the same call on copies that are expanded here.

#include "testing/calls.h"
#include "testing/errors.h"

namespace opsweep::test {
namespace {

std::int64_t position_in(const Shape& own, const Shape& index) {
  std::int64_t position = 0;
  for (std::size_t d = 0; d < own.size(); ++d) {
    position = position * own[d] + index[index.size() - own.size() + d] % own[d];
  }
  return position;
}

Tensor expanded(const Tensor& tensor, const Shape& whole) {
  const Floats own = tensor.values();
  Floats values(element_count(whole));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = own[position_in(tensor.shape(), unravel(i, whole))];
  }
  return tensor_of(values, {whole, DType::f32});
}

Shape reduced_at_random(Shape shape, Random& random) {
  shape.erase(shape.begin(), shape.begin() + static_cast<int>(random() % 4 == 0));
  for (std::int64_t& size : shape) size = random() % 3 == 0 ? 1 : size;
  return shape;
}

Call random_broadcast(const Variant& variant, const Shape& whole, Random& random) {
  const std::size_t full = variant.is_gradient() ? 1 : 0;
  return generate_call(variant, [&](std::size_t input) {
    // The first operand has the whole shape.
    const Shape shape = input <= full ? whole : reduced_at_random(whole, random);
    const DType dtype = kKernelTypes[random() % kKernelTypes.size()];
    const std::vector<Placement> placements = placements_for(shape, dtype);
    return tensor_of(uniform(element_count(shape), 0.5, 2, random),
                     {shape, dtype, placements[random() % placements.size()]}, kPoison);
  });
}

TEST(Broadcast, GivesTheSumsOfTheExpandedCall) {
  Random random(1);
  const std::vector<Shape> shapes{{7}, {3, 1100}, {2, 35, 19}, {2, 3, 2, 5, 2}, {4, 0, 3}};
  std::int64_t summed = 0;
  for (const Variant& variant : variants()) {
    if (variant.operand_count() < 2) continue;
    for (const Shape& whole : shapes) {
      const Call call = with_native_results(random_broadcast(variant, whole, random));
      ASSERT_TRUE(passes(call)) << variant.name();
      ASSERT_TRUE(passes(call, Profile::standard)) << variant.name();
      const Call plain =
          generate_call(variant, [&](std::size_t i) { return expanded(*call.inputs[i], whole); });
      for (std::size_t k = 0; k < call.outputs.size(); ++k) {
        if (!call.outputs[k]) continue;
        const std::vector<double> terms = reference_of(plain, k);
        std::vector<double> sums(call.outputs[k]->size());
        for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
          sums[position_in(call.outputs[k]->shape(), unravel(i, whole))] += terms[i];
        }
        ASSERT_EQ(reference_of(call, k), sums) << variant.name();
        summed += sums.size() < terms.size() ? 1 : 0;
      }
    }
  }
  EXPECT_GT(summed, 100);
}

// Operands of one dtype are used where they lie, a row at a time.
TEST(Broadcast, LongRowsOfOneDtypeAreRight) {
  Random random(3);
  const std::vector<Shape> shapes{{7, 131}, {3, 5, 160}, {2, 8200}, {131, 257}};
  for (const char* op : {"add", "div", "add_bw", "sub_bw", "mul_bw", "addcmul_bw"}) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      for (const Shape& whole : shapes) {
        for (const Shape& own : {Shape{whole.back()}, Shape{whole.end()[-2], 1}}) {
          const Variant variant{op};
          const std::size_t full = variant.is_gradient() ? 1 : 0;
          const Call call = generate_call(variant, [&](std::size_t input) {
            const Shape& shape = input <= full ? whole : own;
            return tensor_of(uniform(element_count(shape), 0.5, 2, random), {shape, dtype});
          });
          ASSERT_TRUE(passes(with_native_results(call))) << op << " " << format_dims(whole);
        }
      }
    }
  }
}

TEST(Transposed, InputsWithLongRowsAreRight) {
  Random random(4);
  const std::vector<Shape> shapes{{2, 128}, {33, 513}, {70, 1031}, {3, 35, 140}, {2, 2, 9, 129}};
  for (const char* op : {"exp", "add", "div_bw"}) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      for (const Shape& shape : shapes) {
        const std::int64_t rows = shape.end()[-2];
        Strides strides = Geometry(shape, dtype).strides();
        strides.end()[-2] = 1;
        strides.back() = rows;
        const Call call = generate_call(Variant{op}, [&](std::size_t input) {
          const Floats values = uniform(element_count(shape), 0.5, 2, random);
          if (input == 1) return tensor_of(values, {shape, random() % 2 == 0 ? dtype : DType::f32});
          return tensor_of(values, {shape, dtype, Placement{.strides = strides}});
        });
        ASSERT_TRUE(passes(with_native_results(call))) << op << " " << format_dims(shape);
      }
    }
  }
}

TEST(Broadcast, SumsHaveTheSameBitsOnAnyThreads) {
  Random random(2);
  const Shape whole{700, 301};
  const int before = thread_count();
  for (const Shape& own : {Shape{}, Shape{301}, Shape{700, 1}}) {
    const Tensor grad = tensor_of(uniform(700 * 301, -1, 1, random), {whole, DType::f32});
    const Tensor b = tensor_of(uniform(element_count(own), 1, 2, random), {own, DType::f32});
    const auto db = [&](int threads) {
      set_thread_count(threads);
      return with_native_results(make_call({"atan2_bw"}, {grad, grad, b})).outputs[1]->values();
    };
    EXPECT_EQ(db(1), db(3));
  }
  set_thread_count(before);
}

TEST(Broadcast, TermsMayOverflowWhereTheirSumDoesNot) {
  const Call call =
      with_native_results(make_call({"mul_bw"}, {vector_of({0x1p127F, -0x1p127F, 1}),
                                                 vector_of({8, 8, 0x1p100F}), vector_of({1})}));
  EXPECT_EQ(call.outputs[1]->values(), Floats{0x1p100F});
}

TEST(Broadcast, NamesShapesThatDoNotFit) {
  const Tensor two = vector_of({1, 2});
  const Tensor three = vector_of({1, 2, 3});
  const Tensor one = vector_of({1});
  EXPECT_ERROR(InvalidError, compute("add", {two, three}, {vector_of({0, 0})}),
               "a has shape 2 and b has shape 3, which do not broadcast");
  EXPECT_ERROR(InvalidError, compute("add", {one, three}, {vector_of({0})}),
               "y has shape 1, but the inputs call for 3");
  EXPECT_ERROR(InvalidError, compute("add_bw", {three, one, one}, {vector_of({0}), std::nullopt}),
               "which calls for 1, but grad has shape 3");
}

}  // namespace
}  // namespace opsweep::test
