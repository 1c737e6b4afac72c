#include "testing/calls.h"
#include "testing/dirty_environment.h"
#include "testing/errors.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::FloatNear;

constexpr const char* kTrain = "batch_norm_train";
constexpr const char* kInfer = "batch_norm_infer";
constexpr const char* kBackward = "batch_norm_bw";

enum class Order : std::uint8_t { first, last, column_major, stepped_backwards };
constexpr std::array kDenseOrders{Order::first, Order::last};
constexpr std::array kOrders{Order::first, Order::last, Order::column_major,
                             Order::stepped_backwards};

Geometry laid_out(const Shape& shape, DType dtype, Order order) {
  std::vector<std::size_t> inner_first(shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (order == Order::column_major) std::ranges::reverse(inner_first);
  if (order == Order::last)
    std::ranges::stable_partition(inner_first, [](auto d) { return d == 1; });
  Strides strides(shape.size());
  std::int64_t stride = order == Order::stepped_backwards ? -2 : 1;
  for (const std::size_t d : inner_first) {
    strides[d] = stride;
    stride *= shape[d];
  }
  return {shape, dtype, strided(strides)};
}

// A call with every output. Each channel of x has a mean and a spread of its own.
struct Recipe {
  Variant variant;
  Shape shape{5, 19, 3, 7};
  /// Of x, grad and the output.
  std::array<DType, 3> dtypes{f32, f32, f32};
  std::array<Order, 3> orders{};
  DType parameter_dtype = f32;
  bool has_statistics = true;
  /// Maps a draw from [-1, 1] and its channel to a value of x.
  std::function<double(double, std::int64_t)> x_value = [](double draw, std::int64_t channel) {
    return static_cast<double>(channel % 7 - 3) + draw * static_cast<double>(1 + channel % 5);
  };

  Recipe& all(DType dtype, Order order) {
    dtypes.fill(dtype);
    orders.fill(order);
    return *this;
  }

  [[nodiscard]] std::string name() const {
    std::string text = variant.name() + " " + format_dims(shape);
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      const Geometry geometry = laid_out(shape, dtypes[i], orders[i]);
      text += " " + std::string(to_string(dtypes[i])) + ":" + format_dims(geometry.strides());
    }
    return text;
  }

  [[nodiscard]] Tensor make_x(Random& random) const {
    Floats values = uniform(element_count(shape), -1, 1, random);
    const std::int64_t plane = element_count({shape.begin() + 2, shape.end()});
    for (std::int64_t i = 0; float& value : values) {
      value = static_cast<float>(x_value(value, i++ / plane % shape[1]));
    }
    return tensor_of(values, laid_out(shape, dtypes[0], orders[0]));
  }

  [[nodiscard]] bool has(const Input& input) const {
    if (input.option.empty()) return true;
    if (input.option == "activation") return variant.attributes.contains("activation");
    return has_statistics && input.option == (variant.op == kBackward ? "saved" : "running");
  }

  [[nodiscard]] Call call() const {
    Random random(1);
    const Signature& signature = variant.signature();
    const bool is_spatial = !has_choice(variant.attributes, "mode", "per_activation");
    const Geometry parameter(Shape(shape.begin() + 1, is_spatial ? shape.begin() + 2 : shape.end()),
                             parameter_dtype);
    Operands inputs;
    for (const Input& input : signature.inputs) {
      const Geometry geometry =
          is_parameter(input.role) ? parameter : laid_out(shape, dtypes[1], orders[1]);
      if (!has(input)) {
        inputs.emplace_back();
      } else if (input.name == "x") {
        inputs.emplace_back(make_x(random));
      } else {
        const double low = input.role == Role::statistic ? 0.25 : -1;
        inputs.emplace_back(tensor_of(uniform(geometry.size(), low, 2, random), geometry));
      }
    }
    Call made = make_call(variant, inputs);
    made.outputs[0] = filled(laid_out(shape, dtypes[2], orders[2]), kPoison);
    return made;
  }
};

std::vector<Recipe> directions(const Attributes& attributes = {}) {
  return {{.variant = {kTrain, attributes}},
          {.variant = {kInfer, attributes}},
          {.variant = {kInfer, attributes}, .has_statistics = false},
          {.variant = {kBackward, attributes}},
          {.variant = {kBackward, attributes}, .has_statistics = false}};
}

void expect_right(const Recipe& recipe) {
  EXPECT_TRUE(passes(with_native_results(recipe.call()))) << recipe.name();
}

std::vector<std::vector<std::uint32_t>> output_bits(const Call& call) {
  std::vector<std::vector<std::uint32_t>> bits;
  for (const std::optional<Tensor>& output : call.outputs) {
    bits.push_back(bits_of(output ? output->values() : Floats()));
  }
  return bits;
}

// Training with a scale of 1 and a bias of 0.
Call standardised(const Tensor& x, DType parameter_dtype = f32) {
  const auto constant = [&](float value) {
    return vector_of(Floats(x.shape()[1], value), parameter_dtype);
  };
  return with_native_results(make_call({kTrain}, {x, constant(1), constant(0), {}, {}}));
}

double largest_error(const Call& call) {
  const std::vector<double> truth = reference_of(call);
  double largest = 0;
  for (std::size_t i = 0; const float value : call.outputs[0]->values()) {
    const double error = std::abs(value - truth[i++]);
    largest = std::isnan(error) ? HUGE_VAL : std::max(largest, error);
  }
  return largest;
}

ON_EVERY_INSTRUCTION_SET(BatchNorm);

TEST_P(BatchNorm, IsRightForEachWayOfCuttingAShapeIntoRows) {
  const std::vector<Shape> shapes{{2, 1},        {67, 33},       {1500, 3},      {9, 2100},
                                  {9, 37, 7, 7}, {1, 3, 40, 41}, {3, 2, 2100},   {300, 2, 2},
                                  {3, 64, 9},    {3, 1, 1, 5},   {2, 3, 4, 5, 6}};
  for (Recipe recipe : directions()) {
    for (const Shape& shape : shapes) {
      recipe.shape = shape;
      for (const Order order : kOrders) {
        for (const DType dtype : kPlainTypes) expect_right(recipe.all(dtype, order));
      }
    }
  }
}

TEST_P(BatchNorm, TakesEachOperandInAnyTypeAndLayout) {
  Random random(2);
  for (const char* mode : {"spatial", "per_activation"}) {
    for (Recipe recipe : directions({{"mode", mode}})) {
      for (int turn = 0; turn < 30; ++turn) {
        recipe.shape.resize(2 + random() % 3);
        for (std::int64_t& size : recipe.shape) size = 1 + random() % 9;
        recipe.shape[0] += 1;
        recipe.shape[random() % recipe.shape.size()] *= 1 + random() % 24;
        for (DType& dtype : recipe.dtypes) dtype = kPlainTypes[random() % kPlainTypes.size()];
        for (Order& order : recipe.orders) order = kOrders[random() % kOrders.size()];
        recipe.parameter_dtype = kPlainTypes[random() % kPlainTypes.size()];
        expect_right(recipe);
      }
    }
  }
}

TEST_P(BatchNorm, FusesActivations) {
  for (const char* activation : {"relu", "clip", "clamp"}) {
    for (Recipe recipe : directions({{"activation", activation}, {"max_val", 1.5}})) {
      for (const Order order : kOrders) {
        for (const DType dtype : kPlainTypes) expect_right(recipe.all(dtype, order));
      }
    }
  }
}

TEST_P(BatchNorm, StaysAccurateWhereF32SumsWouldNot) {
  const std::vector<std::function<double(double)>> hard_channels{
      [](double draw) { return 1e4 + draw; },
      [](double /*draw*/) { return 0.3; },
      [](double draw) { return draw > 0.97 ? 1e3 : draw / 64; },
      [](double draw) { return draw * 1e25; },
      [](double draw) { return std::copysign(3e38, draw - 0.5); },
      [](double draw) { return draw * 1e-25; },
      [](double draw) { return draw > 0.9 ? HUGE_VAL : draw; },
      [](double draw) { return draw > 0.9 ? NAN : draw; }};
  for (const double eps : {1e-5, 0.0}) {
    for (Recipe recipe : directions({{"eps", eps}})) {
      if (recipe.has_statistics && recipe.variant.op != kTrain) continue;
      for (const auto& hard : hard_channels) {
        recipe.x_value = [&](double draw, auto channel) {
          return channel == 9 ? hard(draw) : draw;
        };
        for (const Order order : kDenseOrders) {
          for (const DType dtype : {f32, bf16}) expect_right(recipe.all(dtype, order));
        }
      }
    }
  }
}

TEST_P(BatchNorm, RoundsEveryBrainFloatTieToEvenAndKeepsNan) {
  const Tensor patterns = all_patterns(bf16);
  const Tensor x(Geometry({65536, 1}, bf16), {patterns.address({})});
  const auto infer = [&](DType dtype, float scale) {
    const Tensor y(Geometry(x.shape(), dtype));
    compute(kInfer, {x, vector_of({scale}), vector_of({0}), {}, {}, vector_of({0}), vector_of({1})},
            {y});
    return y;
  };
  for (const float scale : {1.5F, 0.3F}) {
    EXPECT_TRUE(bits_of(infer(bf16, scale).values()) ==
                bits_of(infer(f32, scale).to(bf16).values()));
  }
}

TEST_P(BatchNorm, PassesNanThroughAnActivation) {
  const Tensor x = tensor_of({kNan, -5, 0.5, 5}, {{4, 1}, f32});
  const Tensor y(x.geometry());
  compute(kInfer, {x, vector_of({1}), vector_of({0}), {}, {}, vector_of({0}), vector_of({1})}, {y},
          {{"activation", "clamp"}});
  EXPECT_THAT(y.values(), ElementsAre(testing::IsNan(), -1, 0.5, 1));
}

TEST_P(BatchNorm, PassesAGradientThroughReluWhereOnlyF32Overflows) {
  const Tensor x = tensor_of({3e38F, -1}, {{2, 1}, f32});
  const Tensor grad = tensor_of({1e-20F, 1}, x.geometry());
  const Tensor dbias = vector_of({0});
  compute(kBackward, {grad, x, vector_of({4}), vector_of({0}), vector_of({0}), vector_of({1})},
          {{}, {}, dbias}, {{"activation", "relu"}});
  EXPECT_THAT(dbias.values(), ElementsAre(1e-20F));
}

TEST_P(BatchNorm, GivesTheSameBitsOnAnyNumberOfThreadsAndInAnyEnvironment) {
  const int before = thread_count();
  for (Recipe recipe : {directions()[0], directions()[4]}) {
    for (const Shape& shape : {Shape{8, 3, 128, 130}, Shape{9, 200, 14, 14}}) {
      recipe.shape = shape;
      for (const Order order : {Order::first, Order::last, Order::stepped_backwards}) {
        const Call call = recipe.all(f32, order).call();
        set_thread_count(1);
        const auto alone = output_bits(with_native_results(call));
        for (const int threads : {2, 3, 7}) {
          for (const auto& output : call.outputs) std::ranges::fill(output->buffer(0), std::byte{});
          set_thread_count(threads);
          const DirtyFloatEnvironment dirty;
          EXPECT_TRUE(output_bits(with_native_results(call)) == alone) << recipe.name();
        }
      }
    }
  }
  set_thread_count(before);
}

TEST_P(BatchNorm, WorksInPlace) {
  for (Recipe recipe : {directions()[0], directions()[1], directions()[3]}) {
    for (const Order order : kOrders) {
      for (const DType dtype : {f32, bf16}) {
        const auto expected = output_bits(with_native_results(recipe.all(dtype, order).call()));
        Call call = recipe.call();
        // y over x and dx over grad; then each other output over a parameter.
        for (std::size_t i = 0; i < call.outputs.size(); ++i) {
          call.outputs[i] = call.inputs[recipe.variant.op == kBackward ? 2 * i : i];
        }
        EXPECT_TRUE(output_bits(with_native_results(call)) == expected) << recipe.name();
      }
    }
  }
}

TEST_P(BatchNorm, GivesEachOutputAlone) {
  for (const Recipe& recipe : {directions()[0], directions()[4]}) {
    const auto expected = output_bits(with_native_results(recipe.call()));
    for (std::size_t wanted = 0; wanted < expected.size(); ++wanted) {
      Call call = recipe.call();
      for (std::size_t i = 0; i < expected.size(); ++i) {
        if (i != wanted) call.outputs[i].reset();
      }
      EXPECT_EQ(output_bits(with_native_results(call))[wanted], expected[wanted]) << wanted;
    }
  }
}

// Large enough to be prefetched and streamed. Each image is the same, and must come out as it does
// by itself.
TEST_P(BatchNorm, WritesLargeOutputsAtAnyAlignment) {
  constexpr std::int64_t kImages = 180;
  for (const Order order : kDenseOrders) {
    for (const DType dtype : {f32, bf16}) {
      Recipe recipe{.variant = {kInfer}, .shape = {1, 64, 28, 28}};
      Call call = with_native_results(recipe.all(dtype, order).call());
      const Tensor expected = *call.outputs[0];
      const std::span<std::byte> image = expected.buffer(0);
      const Geometry large = laid_out({kImages, 64, 28, 28}, dtype, order);
      Strides repeating = large.strides();
      repeating[0] = 0;
      call.inputs[0] =
          Tensor(Geometry(large.shape(), dtype, strided(repeating)), {call.inputs[0]->address({})},
                 std::make_shared<Tensor>(*call.inputs[0]));
      for (const int offset : {0, 16, 44}) {
        const Tensor room(Geometry({large.size() + 128}, dtype));
        const auto misalignment = reinterpret_cast<std::uintptr_t>(room.address({})) % 64;
        std::byte* next = room.address({}) + 64 - misalignment + offset;
        call.outputs[0] = Tensor::view(next, large);
        with_native_results(call);
        EXPECT_EQ(next[-1] | next[large.total_bytes()], std::byte{}) << recipe.name();
        for (std::int64_t n = 0; n < kImages; ++n, next += image.size()) {
          ASSERT_EQ(std::memcmp(next, image.data(), image.size()), 0) << recipe.name();
        }
      }
    }
  }
}

TEST_P(BatchNorm, FindsASmallVarianceBesideALargeMean) {
  Random random(3);
  for (const Order order : kDenseOrders) {
    const Geometry geometry = laid_out({8, 3, 32, 32}, f32, order);
    const double reach = std::sqrt(3.0);
    const Floats x = uniform(geometry.size(), 1e4 - reach, 1e4 + reach, random);
    EXPECT_LT(largest_error(standardised(tensor_of(x, geometry))), 1e-6);
  }
}

TEST_P(BatchNorm, DoesNotRoundStatisticsTo16Bits) {
  const Call call = standardised(tensor_of({256, 258}, {{2, 1}, bf16}), bf16);
  EXPECT_THAT(call.outputs[0]->values(), ElementsAre(-1, 1));
}

TEST(BatchNormSums, StayAccurateOverMillionsOfValues) {
  Random random(4);
  const Geometry geometry = laid_out({4, 2, 1024, 1024}, f32, Order::last);
  const Tensor x = tensor_of(uniform(geometry.size(), 0, 2, random), geometry);
  EXPECT_LT(largest_error(standardised(x)), 4e-7);
}

TEST(BatchNormCalls, UpdateRunningStatisticsWithTheUnbiasedVariance) {
  const Tensor mean = vector_of({10});
  const Tensor variance = vector_of({4});
  compute(kTrain,
          {tensor_of({1, 2, 6}, {{3, 1}, f32}), vector_of({1}), vector_of({0}), mean, variance},
          {{}, {}, {}, mean, variance}, {{"momentum", 0.25}});
  EXPECT_THAT(mean.values(), ElementsAre(FloatNear(8.25, 1e-6)));
  EXPECT_THAT(variance.values(), ElementsAre(FloatNear(4.75, 1e-6)));
}

TEST(BatchNormCalls, RefuseOneValuePerStatisticExceptInInference) {
  const Shape shape{1, 256, 1, 1};
  for (const char* op : {kTrain, kBackward}) {
    const Call call = Recipe{.variant = {op}, .shape = shape}.call();
    EXPECT_ERROR(InvalidError, with_native_results(call), "one value per statistic");
  }
  expect_right({.variant = {kInfer}, .shape = shape});
  expect_right({.variant = {kInfer}, .shape = shape, .has_statistics = false});
}

TEST(BatchNormCalls, RefuseTilesAndShardsByName) {
  Call call = Recipe{.variant = {kTrain}}.call();
  call.outputs[0] = call.outputs[0]->to(f32, rows(Sharding::height));
  EXPECT_ERROR(Error, with_native_results(call), "takes no tiles or shards, but y has");
  call.inputs[0] = call.inputs[0]->to(f32, tiled());
  EXPECT_ERROR(Error, with_native_results(call), "but x has layout=tile");
}

}  // namespace
}  // namespace opsweep::test
