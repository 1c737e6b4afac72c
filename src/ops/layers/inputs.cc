#include "ops/layers/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "inputs/random_stream.h"
#include "ops/graph/families.h"
#include "support/text.h"
#include "tensor/chunks.h"
#include "tensor/exact_values.h"

namespace opsweep::layers {
namespace {

enum class LayerFamily : std::uint8_t {
  with_nan,
  ties,
  large_negative_mean,
  factors,
  factors_with_zeros,
  // For a mask.
  band,
  key_padding,
  masked_rows,
  // For an index.
  repeated,
  ascending,
  ignored,
};

const NameTable<LayerFamily>& layer_families() {
  using enum LayerFamily;
  static const NameTable<LayerFamily> names("input distribution",
                                            {{"with_nan", with_nan},
                                             {"ties", ties},
                                             {"large_negative_mean", large_negative_mean},
                                             {"factors", factors},
                                             {"factors_with_zeros", factors_with_zeros},
                                             {"band", band},
                                             {"key_padding", key_padding},
                                             {"masked_rows", masked_rows},
                                             {"repeated", repeated},
                                             {"ascending", ascending},
                                             {"ignored", ignored}});
  return names;
}

// Makes each element of one of those families from a normal value and random bits.
class ElementMaker {
 public:
  ElementMaker(LayerFamily family, const Case& subject, std::size_t input, const Tensor& tensor)
      : family_(family),
        spec_(subject.problem.inputs[input].value()),
        matrix_(tensor.geometry().matrix()),
        size_(tensor.size()),
        limit_(spec_.indexes ? subject.problem.dims[*spec_.indexes].extent : 1),
        terms_(std::max<std::int64_t>(subject.op->reduction(subject.problem).value_or(1), 1)) {}

  [[nodiscard]] double at(std::int64_t position, double normal, std::uint32_t bits) const {
    using enum LayerFamily;
    const std::int64_t line = position / matrix_.width;
    const std::int64_t row = line % matrix_.height;
    const std::int64_t column = position % matrix_.width;
    switch (family_) {
      case with_nan: return line % 3 == 0 && column == line * 5 % matrix_.width ? NAN : normal;
      case ties: return std::clamp(std::round(normal), -1.0, 1.0);
      case large_negative_mean: return normal - 1000;
      case factors_with_zeros:
        if ((bits >> 1) % terms_ == 0) return 0;
        [[fallthrough]];
      // Their product stays near 1, however many there are.
      case factors:
        return (bits % 2 == 0 ? 1 : -1) *
               (1 + normal / std::sqrt(static_cast<double>(terms_ + 35)));
      case band: return masked(std::abs(row * matrix_.width / matrix_.height - column) > 8, normal);
      case key_padding: {
        const bool pads_start = line / matrix_.height % 2 == 0;
        return masked((pads_start ? column : matrix_.width - 1 - column) < matrix_.width * 2 / 3,
                      normal);
      }
      case masked_rows: return masked(row % 3 == 1 || (bits % 4 == 0 && column > 0), normal);
      case repeated: return static_cast<double>(bits % 4 == 0 ? 0 : limit_ - 1);
      case ascending: return std::floor(static_cast<double>(position) * limit_ / size_);
      case ignored:
        if (position % 3 == 0 && size_ > 1 && spec_.ignored_index) return *spec_.ignored_index;
    }
    return static_cast<double>(bits % limit_);
  }

 private:
  // A mask of numbers is added to the scores.
  [[nodiscard]] double masked(bool is_hidden, double bias) const {
    if (spec_.dtype == DType::boolean) return is_hidden ? 0 : 1;
    return is_hidden ? -HUGE_VAL : bias;
  }

  LayerFamily family_;
  const OperandSpec& spec_;
  Extent matrix_;
  std::int64_t size_;
  std::int64_t limit_;
  std::int64_t terms_;
};

class LayerInputs final : public InputGenerator {
 public:
  [[nodiscard]] std::string spell_input(std::string_view text) const override {
    std::vector<std::string> names = graph::real_families();
    for (int i = 0; i <= static_cast<int>(LayerFamily::ignored); ++i)
      names.emplace_back(layer_families().name(static_cast<LayerFamily>(i)));
    const auto found = std::ranges::find(names, lower_case(text));
    if (found == names.end()) throw Error(unknown_name("input distribution", text, names));
    return *found;
  }

  [[nodiscard]] bool makes_indices(std::string_view name) const override {
    return layer_families().find(name) >= LayerFamily::repeated;
  }

  void fill(const Case& subject, std::size_t input, std::uint64_t seed,
            const Tensor& tensor) const override {
    const Operand& operand = subject.inputs[input].value();
    if (operand.source.distribution != Distribution::own)
      return fill_from_source(subject, input, seed, tensor);
    const std::optional<LayerFamily> own = layer_families().find(operand.source.name);
    if (!own) return graph::fill_family(operand.source.name, subject, input, seed, tensor);

    const ValueMaker make_normal = graph::family_values("scaled_normal", subject, input, seed);
    const ElementMaker maker(*own, subject, input, tensor);
    const RandomStream stream(seed, operand.name + ".choices");
    std::array<float, kChunkElements> normal{};
    std::array<std::uint32_t, kChunkElements> bits{};
    std::array<ExactValue, kChunkElements> values;
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      make_normal(first, std::span(normal).first(count));
      stream.words(first, std::span(bits).first(count));
      for (std::int64_t i = 0; i < count; ++i) values[i] = maker.at(first + i, normal[i], bits[i]);
      write_exact(tensor, first, std::span(values).first(count));
    });
  }
};

}  // namespace

const InputGenerator& input_generator() {
  static const LayerInputs generator;
  return generator;
}

}  // namespace opsweep::layers
