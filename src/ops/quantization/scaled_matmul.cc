// The product of two quantised matrices. Its bounds are those of a graph.

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "graph/compare.h"
#include "graph/tape.h"
#include "inputs/random_stream.h"
#include "ops/graph/families.h"
#include "ops/quantization/operators.h"
#include "ops/quantization/signatures.h"
#include "ops/sweep_space.h"
#include "support/text.h"
#include "tensor/chunks.h"

namespace opsweep::quantization {
namespace {

enum class ProductFamily : std::uint8_t { blocks, with_nan, scales };

const NameTable<ProductFamily>& product_family_names() {
  using enum ProductFamily;
  static const NameTable<ProductFamily> names(
      "input distribution", {{"blocks", blocks}, {"with_nan", with_nan}, {"scales", scales}});
  return names;
}

// Neighbouring blocks have unlike scales, but none so small that its terms could be lost unseen.
// Results stay within f16 at any K of a sweep.
class ProductGenerator final : public InputGenerator {
 public:
  [[nodiscard]] std::string spell_input(std::string_view text) const override {
    return std::string(product_family_names().name(product_family_names().parse(text)));
  }

  void fill(const Case& subject, std::size_t input, std::uint64_t seed,
            const Tensor& tensor) const override {
    const Operand& operand = subject.inputs[input].value();
    if (operand.source.distribution != Distribution::own)
      return fill_from_source(subject, input, seed, tensor);
    const ProductFamily family = product_family_names().parse(operand.source.name);
    const ValueMaker make_normal = graph::family_values("scaled_normal", subject, input, seed);
    const RandomStream stream = RandomStream(seed, operand.name).branch("blocks");
    const std::int64_t block = block_elements(tensor.dtype());
    const std::int64_t width = tensor.geometry().matrix().width;
    std::array<float, kChunkElements> values{};
    std::array<std::uint32_t, kChunkElements> words{};
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      make_normal(first, std::span(values).first(count));
      stream.words(first / block, std::span(words).first((count + block - 1) / block));
      for (std::int64_t i = 0; i < count; ++i) {
        const std::uint32_t word = words[i / block];
        if (family == ProductFamily::scales) values[i] = 0x1p-4F + (word >> 9) * 0x1p-27F;
        values[i] *= static_cast<float>(1U << (word % 5)) / 4;
      }
      for (std::int64_t i = 0; i < count && family == ProductFamily::with_nan; ++i) {
        const std::int64_t row = (first + i) / width;
        if (row % 3 == 1 && (first + i) % width == row * 11 % width) values[i] = NAN;
      }
      tensor.write(first, std::span(values).first(count));
    });
  }
};

class ScaledMatmul final : public Operator {
 public:
  ScaledMatmul() : Operator(scaled_matmul_signature()) {}

  [[nodiscard]] Settings spell_sizes(const GivenOperands& given,
                                     const Attributes& values) const override {
    Settings sizes = Operator::spell_sizes(without_scalar_shapes(given, values), values);
    for (const std::size_t scale : kScales) {
      const Shape shape = given.shapes[scale].value_or(Shape());
      if (is_per_tensor(scale, values) && !shape.empty())
        sizes.emplace_back(signature().inputs[scale].name + ".shape", format_dims(shape));
    }
    return sizes;
  }

  [[nodiscard]] Cost cost(const Problem& problem) const override {
    return {.flops = 2 * Operator::cost(problem).flops, .is_of_products = true};
  }

  [[nodiscard]] SweepSpace sweep_space() const override { return product_space(signature()); }
  [[nodiscard]] const InputGenerator* generator() const override { return &generator_; }

  // Without narrow products, kernels dequantise both operands to the result's type. If that has 16
  // bits it costs accuracy, which only the standard profile allows.
  [[nodiscard]] Comparison compare(const Call& call, const Criteria& criteria) const override {
    const auto compare_with = [&](Order order) {
      return graph::compare(std::array{graph_of(call, order)}, call, criteria);
    };
    Comparison found = compare_with(Order::product_first);
    if (!found.kind || criteria.profile == Profile::strict || criteria.error_map != nullptr ||
        named_dtype(call.attributes, "to") == DType::f32) {
      return found;
    }
    Comparison dequantized = compare_with(Order::scales_first);
    if (dequantized.kind || !dequantized.reason.empty()) return found;
    dequantized.passes_strict = false;
    return dequantized;
  }

  [[nodiscard]] std::optional<Tensor> reference(const Call& call, std::size_t /*output*/,
                                                const ChunkReader& /*ranks*/) const override {
    return graph::true_values(graph_of(call, Order::product_first), call.inputs)[0];
  }

 private:
  enum class Order : std::uint8_t { product_first, scales_first };
  static constexpr std::array<std::size_t, 2> kScales{ProductInput::scale_a, ProductInput::scale_b};

  static graph::Reference graph_of(const Call& call, Order order) {
    graph::Tape tape(DType::f32);
    std::vector<std::optional<graph::Value>> in(call.inputs.size());
    for (std::int64_t i = 0; i < std::ssize(in); ++i) {
      if (call.inputs[i]) in[i] = tape.input(i, call.inputs[i]->shape(), DType::f32, false);
    }
    const auto scaled = [&](const graph::Value& x, std::size_t scale, Order when) {
      if (!in[scale] || order != when) return x;
      const bool is_of_columns = scale == ProductInput::scale_b && in[scale]->rank() == 2;
      return x * (is_of_columns ? in[scale]->transposed() : *in[scale]);
    };
    const auto [scale_a, scale_b] = kScales;
    graph::Value y =
        matmul(scaled(in[ProductInput::a].value(), scale_a, Order::scales_first),
               scaled(in[ProductInput::b].value().transposed(), scale_b, Order::scales_first));
    y = scaled(scaled(y, scale_a, Order::product_first), scale_b, Order::product_first);
    if (const auto& bias = in[ProductInput::bias]) y = y + *bias;
    return {std::make_shared<graph::Graph>(tape.builder().finish({y.node()}))};
  }

  [[nodiscard]] bool is_per_tensor(std::size_t scale, const Attributes& values) const {
    return has_choice(values, signature().inputs[scale].option, "per_tensor");
  }

  // The signature has the dimensions of a scale for each row.
  [[nodiscard]] GivenOperands without_scalar_shapes(GivenOperands given,
                                                    const Attributes& values) const {
    for (const std::size_t scale : kScales) {
      if (is_per_tensor(scale, values)) given.shapes[scale].reset();
    }
    return given;
  }

  // A direct call need not say what the shape of a scale shows.
  void settle(const GivenOperands& given, Attributes& values) const override {
    for (const std::size_t scale : kScales) {
      if (scale >= given.shapes.size()) return;
      if (const std::optional<Shape>& shape = given.shapes[scale]) {
        values.try_emplace(signature().inputs[scale].option,
                           shape->empty() ? "per_tensor" : "per_row");
      }
    }
  }

  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override {
    Problem problem = Operator::infer(without_scalar_shapes(given, values), values);
    for (const std::size_t scale : kScales) {
      const Input& input = signature().inputs[scale];
      if (const DType dtype = given.dtypes[scale].value_or(DType::f32); dtype != DType::f32)
        throw InvalidError(fmt::format("{} must be f32, not {}", input.name, to_string(dtype)));
      if (!is_per_tensor(scale, values)) continue;
      if (const Shape shape = given.shapes[scale].value_or(Shape()); !shape.empty()) {
        throw InvalidError(fmt::format("{} has shape {}, but {}=per_tensor calls for a scalar",
                                       input.name, format_dims(shape), input.option));
      }
      problem.inputs[scale].emplace();
    }
    return problem;
  }

  ProductGenerator generator_;
};

}  // namespace

std::unique_ptr<Operator> make_scaled_matmul() { return std::make_unique<ScaledMatmul>(); }

}  // namespace opsweep::quantization
