// The evaluator's true values, against plain loops. tests/peers compares them with PyTorch's.

#include <gmock/gmock.h>

#include "graph/schedule.h"
#include "graph/traced.h"

namespace opsweep::graph::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

// The same moves on a list of positions, by index arithmetic alone.
struct Moved {
  Shape shape;
  Doubles values;

  template <class Source>
  void remap(const Shape& to, const Source& source) {
    Doubles next;
    const Strides strides = contiguous_strides(shape);
    for (std::int64_t i = 0; i < element_count(to); ++i) {
      const Shape index = source(unravel(i, to));
      next.push_back(values[std::inner_product(index.begin(), index.end(), strides.begin(), 0L)]);
    }
    *this = {to, next};
  }
};

TEST(GraphValues, ChainsOfMovesTakeTheRightElementsAcrossTiles) {
  opsweep::test::Random random(7);
  for (int trial = 0; trial < 40; ++trial) {
    Moved expected{{12, 35, 6, 20}, Doubles(50400)};
    std::iota(expected.values.begin(), expected.values.end(), 0);
    const Tensor x = tensor_with(expected.shape, {expected.values.begin(), expected.values.end()});
    const Traced traced({x}, [&](Builder& b, const Inputs& in) {
      NodeId id = b.apply("abs", {in[0]}, DType::f32);
      for (int step = 0; step < 5; ++step) {
        Shape to = expected.shape;
        const std::size_t axis = random() % to.size();
        if (const auto choice = random() % 3; choice == 0) {
          Axes order(to.size());
          std::iota(order.begin(), order.end(), 0);
          std::swap(order[axis], order.back());
          std::swap(to[axis], to.back());
          id = b.permute(id, order);
          expected.remap(to,
                         [&](Shape index) { return std::swap(index[axis], index.back()), index; });
        } else if (choice == 1 && to[axis] > 2) {
          const std::int64_t last = --to[axis];
          id = b.slice(id, static_cast<std::int64_t>(axis), last, last, -1);
          expected.remap(to, [&](Shape index) { return index[axis] = last - index[axis], index; });
        } else {
          std::ranges::shuffle(to, random);
          id = b.reshape(id, expected.shape = to);
        }
        id = b.apply("abs", {id}, DType::f32);
      }
      return id;
    });
    ASSERT_EQ(traced.truth(), expected.values) << "trial " << trial;
  }
}

TEST(GraphValues, ConvolutionsAndTheirGradientsAreAdjoint) {
  opsweep::test::Random random(3);
  const auto pick = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  };
  for (unsigned trial = 0; trial < 30; ++trial) {
    Convolution form{.groups = pick(1, 2)};
    Shape image{2, 3 * form.groups};
    Shape filters{2 * form.groups, 3};
    for (std::int64_t d = pick(1, 3); d > 0; --d) {
      form.stride.push_back(pick(1, 3));
      form.padding.push_back(pick(0, 3));
      form.dilation.push_back(pick(1, 2));
      image.push_back(pick(5, 9));
      filters.push_back(pick(1, 3));
    }
    const Tensor x = normal(image, trial);
    const Tensor w = normal(filters, trial + 100);
    const Traced forward({x, w}, [&](Builder& b, const Inputs& in) {
      return b.convolution(in[0], in[1], form, DType::f32);
    });
    const Tensor grad = normal(forward.shape(), trial + 200);
    const Traced dx({grad, w}, [&](Builder& b, const Inputs& in) {
      return b.transposed_convolution(in[0], in[1], form, {image.begin() + 2, image.end()},
                                      DType::f32);
    });
    const Traced dw({grad, x}, [&](Builder& b, const Inputs& in) {
      return b.convolution_weight_gradient(in[0], in[1], form, {filters.begin() + 2, filters.end()},
                                           DType::f32);
    });
    const auto inner = [](const Traced& traced, const Tensor& other) {
      const Doubles values = traced.truth();
      return std::inner_product(values.begin(), values.end(), other.values().begin(), 0.0);
    };
    EXPECT_NEAR(inner(dx, x), inner(forward, grad), 1e-9) << "trial " << trial;
    EXPECT_NEAR(inner(dw, w), inner(forward, grad), 1e-9) << "trial " << trial;
  }
}

TEST(GraphValues, AConvolutionSlidesItsFilterOverThePaddedInput) {
  const Traced traced({tensor_with({1, 1, 5}, {1, 2, 3, 4, 5}), tensor_with({1, 1, 2}, {10, 1})},
                      [](Builder& b, const Inputs& in) {
                        return b.convolution(in[0], in[1], {{2}, {1}, {2}}, DType::f32);
                      });
  EXPECT_THAT(traced.truth(), ElementsAre(2, 24, 40));
}

TEST(GraphValues, ALongReductionIsStoredAndSummedInParts) {
  const Tensor x = normal({3000, 1000}, 1, DType::f32, 2);
  const Traced traced({x}, [](Builder& b, const Inputs& in) {
    const NodeId shifted =
        b.apply("subtract", {in[0], b.reduce("max", in[0], {0, 1}, DType::f32)}, DType::f32);
    return b.reduce("mean", shifted, {0, 1}, DType::f32);
  });
  const Floats values = x.values();
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / 3e6;
  EXPECT_THAT(traced.truth(), Pointwise(DoubleNear(1e-10), {mean - std::ranges::max(values)}));
}

TEST(GraphValues, RowsOfHugeInputsAreJudgedInLittleMemory) {
  Builder b;
  const NodeId x = b.input(0, {16384, 32768}, DType::f32);
  const NodeId centred =
      b.apply("subtract", {x, b.reduce("mean", x, {0, 1}, DType::f32)}, DType::f32);
  const NodeId q = b.input(1, {64, 8192, 128}, DType::f32);
  const NodeId scores = b.matmul(q, b.permute(q, {0, 2, 1}), DType::f32);
  const Graph graph = b.finish({softmax(b, centred), b.matmul(softmax(b, scores), q, DType::f32)});
  const Model model = make_model(graph, {DType::f32, DType::f32}, 2, Profile::standard, {});
  for (const Detail detail : {Detail::variances, Detail::samples}) {
    const Schedule schedule = make_schedule(model, detail);
    EXPECT_LT(schedule.peak_stored_bytes, 1 << 28);
    EXPECT_LT(schedule.peak_bytes_per_thread, 1 << 29);
  }
}

TEST(GraphValues, SortsScansGathersAndScatters) {
  const Tensor x = tensor_with({5}, {3, -1, 4, 1, -5});
  const Tensor at = indices_with({3}, {4, 0, 4});
  const auto values = [&](const Make& make) { return Traced({x, at}, make).truth(); };
  EXPECT_THAT(values([](Builder& b, const Inputs& in) { return b.sort(in[0], 0, 3, false); }),
              ElementsAre(-5, -1, 1));
  EXPECT_THAT(
      values([](Builder& b, const Inputs& in) { return b.argsort(in[0], 0, 2, true, "sorted"); }),
      ElementsAre(2, 0));
  EXPECT_THAT(
      values([](Builder& b, const Inputs& in) { return b.scan("prod", in[0], 0, DType::f32); }),
      ElementsAre(3, -3, -12, -12, 60));
  EXPECT_THAT(
      values([](Builder& b, const Inputs& in) { return b.scan("min", in[0], 0, DType::f32); }),
      ElementsAre(3, -1, -1, -1, -5));
  EXPECT_THAT(values([](Builder& b, const Inputs& in) { return b.gather(in[0], in[1], 0); }),
              ElementsAre(-5, 3, -5));
  EXPECT_THAT(values([](Builder& b, const Inputs& in) {
                return b.scatter(in[0], in[1], b.slice(in[0], 0, 0, 3), 0, "add");
              }),
              ElementsAre(2, -1, 4, 1, 2));
  EXPECT_THAT(
      [&] {
        values([](Builder& b, const Inputs& in) {
          return b.gather(b.slice(in[0], 0, 0, 4), in[1], 0);
        });
      },
      ThrowsMessage<InvalidError>(HasSubstr("index 4 of an axis of length 4")));
}

TEST(GraphJson, ReadsWhatItWrote) {
  Traced traced({normal({3, 4}, 1)}, [](Builder& b, const Inputs& in) {
    return softmax(b, b.pad(in[0], 1, 1, -1, -HUGE_VAL));
  });
  const Doubles expected = traced.truth();
  const std::string text = to_json(*traced.reference.graph);
  traced.reference.graph = std::make_shared<Graph>(from_json(text));
  EXPECT_EQ(traced.truth(), expected);
  EXPECT_EQ(to_json(*traced.reference.graph), text);
}

TEST(GraphJson, NamesWhatIsWrongAndWhere) {
  const auto reading = [](const std::string& node, int format = 1) {
    return [=] {
      from_json(R"({"format":)" + std::to_string(format) +
                R"(,"outputs":[1],"nodes":[{"primitive":"input","shape":[4],"dtype":"f32"})" +
                node + "]}");
    };
  };
  EXPECT_THAT(reading("", 2), ThrowsMessage<Error>(HasSubstr("format 2")));
  for (const std::string operand : {"4294967296", "0.5", "1e20"}) {
    EXPECT_THAT(
        reading(R"(,{"primitive":"exp","shape":[4],"dtype":"f32","operands":[)" + operand + "]}"),
        ThrowsMessage<Error>(HasSubstr("is not a whole number within range")));
  }
  EXPECT_THAT(reading(""), ThrowsMessage<Error>(HasSubstr("output 1 is no node")));
  EXPECT_THAT(reading(R"(,{"primitive":"exp","operands":[1],"shape":[4],"dtype":"f32"})"),
              ThrowsMessage<Error>(
                  HasSubstr("node 1 of the graph: exp(): an operand does not come before it")));
  EXPECT_THAT(
      reading(
          R"(,{"primitive":"view","operands":[0],"shape":[3],"dtype":"f32","axes":[0],"steps":[2],"starts":[0]})"),
      ThrowsMessage<Error>(HasSubstr("reaches past its operand")));
}

}  // namespace
}  // namespace opsweep::graph::test
