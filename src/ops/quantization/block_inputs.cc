// Inputs in which each block of a quantiser has a largest magnitude, and other values, of its own.

#include <algorithm>
#include <array>
#include <cmath>

#include "inputs/fill.h"
#include "inputs/random_stream.h"
#include "ops/input_generator.h"
#include "ops/quantization/operators.h"
#include "ops/quantization/signatures.h"
#include "support/text.h"
#include "tensor/chunks.h"

namespace opsweep::quantization {
namespace {

enum class BlockFamily : std::uint8_t { blocks, ties, thresholds, extremes, non_finite, codes };

const NameTable<BlockFamily>& block_family_names() {
  using enum BlockFamily;
  static const NameTable<BlockFamily> names("input distribution", {{"blocks", blocks},
                                                                   {"ties", ties},
                                                                   {"thresholds", thresholds},
                                                                   {"extremes", extremes},
                                                                   {"non_finite", non_finite},
                                                                   {"codes", codes}});
  return names;
}

// Every element's code under every scale's, in 65,536 elements or fewer. NVFP4 has no negative
// scales.
void fill_codes(const Tensor& tensor) {
  const std::span<std::byte> elements = tensor.buffer(0);
  const std::span<std::byte> scales = tensor.buffer(1);
  const std::size_t scale_codes = tensor.dtype() == DType::nvfp4 ? 128 : 256;
  const std::size_t block_bytes = block_elements(tensor.dtype()) * element_bits(tensor.dtype()) / 8;
  for (std::size_t block = 0; block < scales.size(); ++block) {
    scales[block] = static_cast<std::byte>((block * 37 + scale_codes / 2 - 1) % scale_codes);
    for (std::size_t i = 0; i < block_bytes; ++i) {
      const std::size_t turn = (block + block / scale_codes) * block_bytes + i;
      elements[block * block_bytes + i] = static_cast<std::byte>(turn * 91);
    }
  }
}

// Only exactly rounded operations are used, so that the bits are the same on every machine.
class BlockMaker {
 public:
  BlockMaker(BlockFamily family, DType stored, const Attributes& values)
      : family_(family),
        quantized_(has_scales(stored) ? stored : named_dtype(values, "to")),
        stored_(float_format(has_scales(stored) ? DType::f32 : stored)),
        element_(element_format(quantized_)),
        how_(quantizing_of(values)),
        tensor_scale_(has_scales(stored) ? 1 : how_.tensor_scale),
        element_ties_(ties_of(element_)),
        scale_ties_(ties_of(float_format(DType::e4m3))) {}

  void fill(const RandomStream& stream, const Tensor& tensor) const {
    const std::int64_t length = block_elements(quantized_);
    const RandomStream of_blocks = stream.branch("blocks");
    std::array<std::uint32_t, kChunkElements> words{};
    std::array<std::uint32_t, kChunkElements> block_words{};
    std::array<float, kChunkElements> values{};
    for (std::int64_t first = 0; first < tensor.size(); first += kChunkElements) {
      const std::int64_t count = std::min(kChunkElements, tensor.size() - first);
      stream.words(first, std::span(words).first(count));
      of_blocks.words(first / length, std::span(block_words).first(count / length));
      for (std::int64_t start = 0; start < count; start += length) {
        make((first + start) / length, block_words[start / length],
             std::span(words).subspan(start, length), std::span(values).subspan(start, length));
      }
      tensor.write(first, std::span(values).first(count));
    }
  }

 private:
  void make(std::int64_t block, std::uint32_t word, std::span<const std::uint32_t> words,
            std::span<float> values) const {
    const double largest = std::min(largest_of(block, word), stored_.max_finite);
    // Half of the values are much smaller, as most are beside an outlier.
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float share = static_cast<float>(static_cast<std::int32_t>(words[i]) >> 8) * 0x1p-23F;
      const auto fall = static_cast<float>(1U << (words[i] & 15) * (words[i] >> 4 & 1));
      values[i] = static_cast<float>(largest) * (share / fall);
    }
    for (std::size_t i = 0; i < values.size() && family_ == BlockFamily::ties; ++i) {
      const double tie = element_ties_[(words[i] >> 8) % element_ties_.size()] * scale_of(word);
      if (tie >= largest) continue;
      const double near = stepped(tie, words[i] & 3);
      values[i] = static_cast<float>((words[i] & 4) == 0 ? near : -near);
    }
    float& leader = values[(word >> 24) % values.size()];
    leader = static_cast<float>((word >> 31) == 0 ? largest : -largest);
    if (family_ == BlockFamily::non_finite && block % 2 == 0)
      leader = std::array{NAN, INFINITY, -INFINITY}[block / 2 % 3];
  }

  // A power of two; for half of the blocks of nvfp4, any value of e4m3.
  [[nodiscard]] double scale_of(std::uint32_t word) const {
    const double mantissa = is_mx() || (word & 8) == 0 ? 1 : 1 + (word & 7) / 8.0;
    return std::ldexp(mantissa, static_cast<int>((word >> 8) % 11) - 5) * tensor_scale_;
  }

  [[nodiscard]] double largest_of(std::int64_t block, std::uint32_t word) const {
    const double most = element_.max_finite;
    const double power = std::ldexp(1, std::ilogb(most));
    const double mantissa = 1 + (word >> 12 & 0xFFF) * 0x1p-12;
    switch (family_) {
      case BlockFamily::ties: return (how_.rule == ScaleRule::ceil ? power : most) * scale_of(word);
      case BlockFamily::thresholds: {
        // Where one rule or another goes on to the next scale, and where an element overflows.
        const double step = element_.ulp(most);
        const std::array edges{power, most, most + step / 2, 2 * power - step / 2};
        const std::int64_t turn = block / 4;
        const double edge =
            is_mx() ? edges[turn % 4] * scale_of(word)
                    : scale_ties_[turn % std::ssize(scale_ties_)] * most * tensor_scale_;
        return stepped(edge, block % 4);
      }
      case BlockFamily::extremes: {
        const int lowest = std::ilogb(stored_.ulp(0));
        const int highest = std::ilogb(stored_.max_finite);
        // Zero, the largest value, and then each exponent in turn, from the two ends inward.
        const auto turn = static_cast<int>(block % (highest - lowest + 3));
        if (turn < 2) return turn * stored_.max_finite;
        return std::ldexp(mantissa, turn % 2 == 0 ? lowest + turn / 2 - 1 : highest + 1 - turn / 2);
      }
      default: return std::ldexp(mantissa, static_cast<int>(word % 11) - 3) * tensor_scale_;
    }
  }

  // The nearest value of the input's type for 0 and 3, and its neighbours for 1 and 2.
  [[nodiscard]] double stepped(double value, std::int64_t choice) const {
    const double near = stored_.round(std::min(value, stored_.max_finite));
    if (choice == 1) return near + stored_.ulp(near);
    return choice == 2 ? near - stored_.ulp(near * (1 - stored_.epsilon())) : near;
  }

  [[nodiscard]] bool is_mx() const { return quantized_ != DType::nvfp4; }

  BlockFamily family_;
  DType quantized_;
  FloatFormat stored_;
  FloatFormat element_;
  Quantizing how_;
  double tensor_scale_;
  std::vector<double> element_ties_;
  std::vector<double> scale_ties_;
};

class BlockGenerator final : public InputGenerator {
 public:
  [[nodiscard]] std::string spell_input(std::string_view text) const override {
    return std::string(block_family_names().name(block_family_names().parse(text)));
  }

  void fill(const Case& subject, std::size_t input, std::uint64_t seed,
            const Tensor& tensor) const override {
    const Operand& operand = subject.inputs[input].value();
    if (operand.source.distribution != Distribution::own)
      return fill_from_source(subject, input, seed, tensor);
    const BlockFamily family = block_family_names().parse(operand.source.name);
    const Attributes& values = subject.problem.attributes;
    if (family != BlockFamily::codes)
      return BlockMaker(family, tensor.dtype(), values)
          .fill(RandomStream(seed, operand.name), tensor);
    if (has_scales(tensor.dtype())) return fill_codes(tensor);
    const Tensor codes(Geometry(tensor.shape(), named_dtype(values, "to")));
    fill_codes(codes);
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      std::array<float, kChunkElements> chunk{};
      codes.read(first, std::span(chunk).first(count));
      tensor.write(first, std::span(chunk).first(count));
    });
  }
};

}  // namespace

std::vector<double> ties_of(const FloatFormat& format) {
  const int steps = 1 << (format.precision - 1);
  std::vector<double> ties;
  const auto add_binade = [&](double start) {
    for (int step = steps - 1; step >= 0; --step) {
      const double tie = start + (step + 0.5) * format.ulp(start);
      const bool is_taken = steps <= 8 || step < 2 || step == steps - 1;
      if (is_taken && tie < format.max_finite + format.ulp(start)) ties.push_back(tie);
    }
  };
  for (int power = std::ilogb(format.max_finite); power >= std::ilogb(format.min_normal); --power)
    add_binade(std::ldexp(1, power));
  add_binade(0);
  return ties;
}

const InputGenerator& block_generator() {
  static const BlockGenerator generator;
  return generator;
}

}  // namespace opsweep::quantization
