#include "ops/graph/families.h"

#include <algorithm>
#include <cmath>

#include "graph/block.h"
#include "inputs/fill.h"
#include "inputs/random_stream.h"
#include "tensor/chunks.h"
#include "tensor/exact_values.h"

namespace opsweep::graph {
namespace {

enum class InputFamily : std::uint8_t {
  example,
  resampled,
  scaled_normal,
  large,
  small,
  negative_mean,
  large_mean,
  spike,
  row_scales,
  masked,
  constant,
  unit_uniform,
};

const NameTable<InputFamily>& family_names() {
  using enum InputFamily;
  static const NameTable<InputFamily> names("input distribution", {{"example", example},
                                                                   {"resampled", resampled},
                                                                   {"scaled_normal", scaled_normal},
                                                                   {"large", large},
                                                                   {"small", small},
                                                                   {"negative_mean", negative_mean},
                                                                   {"large_mean", large_mean},
                                                                   {"spike", spike},
                                                                   {"row_scales", row_scales},
                                                                   {"masked", masked},
                                                                   {"constant", constant},
                                                                   {"unit_uniform", unit_uniform}});
  return names;
}

// In turn: the start of a row, its end, none of it, and all but its middle element.
bool is_masked(std::int64_t row, std::int64_t column, std::int64_t width) {
  return std::array{column<width * 3 / 4, column> width / 2, false, column != width / 2}[row % 4];
}

ValueMaker values_of(InputFamily family, const Case& subject, std::size_t input, std::uint64_t seed,
                     double scale = 1) {
  using enum InputFamily;
  const auto drawn = std::make_shared<Case>(subject);
  Operand& operand = drawn->inputs[input].value();
  operand.source = {
      .distribution = family == unit_uniform ? Distribution::uniform : Distribution::normal,
      .high = 1,
      .mean = family == negative_mean ? -12
              : family == large_mean  ? 1000
              : family == constant    ? 0.7
                                      : 0,
      .deviation = family == large      ? 30
                   : family == small    ? 0.001
                   : family == constant ? 0
                                        : scale};
  return [family, drawn, make = value_maker(*drawn, input, seed),
          width = operand.geometry.matrix().width](std::int64_t first, std::span<float> values) {
    make(first, values);
    for (std::int64_t i = 0; i < std::ssize(values) && family >= spike && family <= masked; ++i) {
      const std::int64_t row = (first + i) / width;
      if (family == spike && (first + i + 1) % width == 0) values[i] += 30;
      if (family == masked && is_masked(row, (first + i) % width, width)) values[i] = -INFINITY;
      // From 1/64 to 64, by factors whose roundings differ.
      if (family == row_scales)
        values[i] *= std::ldexp(1 + static_cast<float>(row * 7 % 16) / 16,
                                static_cast<int>(row * 5 % 12) - 6);
    }
  };
}

// Each thread calls `new_maker` for one of its own.
void write_values(const std::function<ValueMaker()>& new_maker, const Tensor& tensor) {
  write_chunks_in_parallel(tensor.geometry(), [&] {
    return [&, make = new_maker()](std::int64_t first, std::int64_t count) {
      std::array<float, kChunkElements> values;
      make(first, std::span(values).first(count));
      tensor.write(first, std::span(values).first(count));
    };
  });
}

class Example {
 public:
  explicit Example(Tensor tensor) : tensor_(std::move(tensor)), block_(Block::of(tensor_)) {}

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  /// Positions wrap around.
  [[nodiscard]] double at(std::uint64_t position) const {
    std::int64_t offset = 0;
    for (std::size_t d = block_.box.rank; d-- > 0; position /= block_.box.size[d]) {
      offset += static_cast<std::int64_t>(position % block_.box.size[d]) * block_.strides[d];
    }
    return block_.at(0, offset);
  }

  /// The power of two nearest to the RMS of some of its values, or 1 if that is zero.
  [[nodiscard]] double scale() const {
    constexpr int kTaken = 4096;
    double squares = 0;
    for (std::uint64_t i = 0; i < kTaken; ++i) {
      const double value = at(i * 1'000'003);
      if (std::isfinite(value)) squares += value * value;
    }
    return squares == 0 ? 1 : std::ldexp(1, std::ilogb(std::sqrt(2 * squares / kTaken)));
  }

  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all(tensor_.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = at(i);
    return all;
  }

 private:
  Tensor tensor_;
  Block block_;
};

class Filler {
 public:
  Filler(const GraphOperator& op, const Case& subject, std::size_t input, std::uint64_t seed,
         const Tensor& tensor)
      : op_(op),
        subject_(subject),
        input_(input),
        seed_(seed),
        tensor_(tensor),
        stream_(seed, subject.inputs[input].value().name) {
    const auto& example_of = op.definition().example;
    const std::optional<Tensor> given =
        example_of ? example_of(input, subject.problem.attributes) : std::nullopt;
    if (given && given->size() > 0) example_.emplace(*given);
  }

  void fill(InputFamily family) const {
    const bool fits = example_ && example_->tensor().shape() == tensor_.shape();
    if (is_integral(tensor_.dtype())) return fill_integers(fits && family == InputFamily::example);
    if (family == InputFamily::example && fits) return copy(example_->tensor(), tensor_);
    if (family <= InputFamily::resampled && example_) {
      return write(
          [&](std::int64_t /*position*/, std::uint64_t bits) { return example_->at(bits); });
    }
    const bool is_scaled = family == InputFamily::scaled_normal && example_;
    const double scale = is_scaled ? example_->scale() : 1;
    write_values([&] { return values_of(family, subject_, input_, seed_, scale); }, tensor_);
  }

 private:
  // `make` gets each position in turn, with random bits.
  template <class Make>
  void write(const Make& make) const {
    std::array<ExactValue, kChunkElements> values;
    for_each_chunk(tensor_.geometry(), [&](std::int64_t first, std::int64_t count) {
      std::array<std::uint32_t, 2 * kChunkElements> words;
      stream_.words(2 * first, std::span(words).first(2 * count));
      for (std::int64_t i = 0; i < count; ++i) {
        values[i] = make(first + i, std::uint64_t{words[2 * i]} << 32 | words[2 * i + 1]);
      }
      write_exact(tensor_, first, std::span(values).first(count));
    });
  }

  // Indices stay below their limit. They keep the example's order, and its negative markers.
  void fill_integers(bool keeps_example) const {
    const auto& limits = op_.instance_of(subject_.problem)->index_limits;
    if (!limits.contains(input_)) {
      if (keeps_example) return copy(example_->tensor(), tensor_);
      constexpr std::uint64_t kUsualIntegers = 8;
      const std::uint64_t choices = tensor_.dtype() == DType::boolean ? 2 : kUsualIntegers;
      return write([&](std::int64_t /*position*/, std::uint64_t bits) {
        return example_ ? example_->at(bits) : static_cast<double>(bits % choices);
      });
    }
    const auto limit = static_cast<std::uint64_t>(std::max<std::int64_t>(limits.at(input_), 1));
    const std::vector<double> given = example_ ? example_->values() : std::vector<double>();
    // At other sizes, the example's indices would leave a longer axis's end untouched.
    const bool has_usual_sizes = std::ranges::equal(
        op_.signature().dims, std::span(subject_.problem.dims).first(op_.signature().dims.size()),
        {}, &DimSpec::default_extent, &Dim::extent);
    if (keeps_example && has_usual_sizes && std::ranges::max(given) < static_cast<double>(limit)) {
      return copy(example_->tensor(), tensor_);
    }
    const bool is_sorted = given.size() > 2 && std::ranges::is_sorted(given);
    write([&](std::int64_t position, std::uint64_t bits) {
      if (const double marker = example_ ? example_->at(bits >> 32) : 0; marker < 0) return marker;
      if (position + 1 == tensor_.size()) return static_cast<double>(limit - 1);
      if (!is_sorted) return static_cast<double>(bits % limit);
      return std::floor(static_cast<double>(position) * static_cast<double>(limit) /
                        static_cast<double>(tensor_.size()));
    });
  }

  const GraphOperator& op_;
  const Case& subject_;
  std::size_t input_;
  std::uint64_t seed_;
  const Tensor& tensor_;
  RandomStream stream_;
  std::optional<Example> example_;
};

class FamilyGenerator final : public InputGenerator {
 public:
  explicit FamilyGenerator(const GraphOperator& op) : op_(op) {}

  [[nodiscard]] std::string spell_input(std::string_view text) const override {
    return std::string(family_names().name(family_names().parse(text)));
  }

  void fill(const Case& subject, std::size_t input, std::uint64_t seed,
            const Tensor& tensor) const override {
    const InputSource& source = subject.inputs[input].value().source;
    if (source.distribution == Distribution::derived && op_.definition().derivation)
      return fill_derived(subject, input, seed, tensor);
    if (source.distribution != Distribution::own)
      return fill_from_source(subject, input, seed, tensor);
    Filler(op_, subject, input, seed, tensor).fill(family_names().parse(source.name));
  }

 private:
  void fill_derived(const Case& subject, std::size_t input, std::uint64_t seed,
                    const Tensor& tensor) const {
    Operands others;
    for (std::size_t i = 0; i < subject.inputs.size(); ++i) {
      const Operand& operand = subject.inputs[i].value();
      const Tensor other(operand.geometry);
      if (operand.source.distribution != Distribution::derived)
        fill(subject, operand.alias.value_or(i), seed, other);
      others.emplace_back(other);
    }
    const Reference derivation = op_.definition().derivation(input, subject.problem.attributes);
    const Tensor truth = true_values(derivation, others).at(0);
    std::array<ExactValue, kChunkElements> values;
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      read_exact(truth, first, std::span(values).first(count));
      write_exact(tensor, first, std::span(values).first(count));
    });
  }

  const GraphOperator& op_;
};

}  // namespace

std::vector<std::string> real_families() {
  std::vector<std::string> names;
  for (auto i = static_cast<int>(InputFamily::scaled_normal);
       i <= static_cast<int>(InputFamily::unit_uniform); ++i)
    names.emplace_back(family_names().name(static_cast<InputFamily>(i)));
  return names;
}

ValueMaker family_values(std::string_view family, const Case& subject, std::size_t input,
                         std::uint64_t seed) {
  return values_of(family_names().parse(family), subject, input, seed);
}

void fill_family(std::string_view family, const Case& subject, std::size_t input,
                 std::uint64_t seed, const Tensor& tensor) {
  write_values([&] { return family_values(family, subject, input, seed); }, tensor);
}

std::unique_ptr<const InputGenerator> make_generator(const GraphOperator& op) {
  return std::make_unique<FamilyGenerator>(op);
}

}  // namespace opsweep::graph
