#include "sweep/inputs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>

#include "support/float_environment.h"
#include "support/hash.h"
#include "sweep/channel_families.h"
#include "sweep/matrix_inputs.h"
#include "sweep/mesh_inputs.h"
#include "sweep/npy.h"
#include "sweep/random_stream.h"
#include "tensor/chunks.h"
#include "tensor/exact_values.h"
#include "tensor/raw_elements.h"

// Only exactly rounded operations are used here, since a maths library differs between machines.
namespace opsweep {
namespace {

using Words = std::array<std::uint32_t, kChunkElements>;

FloatFormat format_of(const Operand& operand) {
  const DType dtype = operand.geometry.dtype();
  return float_format(is_floating(dtype) && dtype != DType::f64 ? dtype : DType::f32);
}

// The sign and significand of `word`, with the given exponent.
float with_exponent(std::uint32_t word, int exponent) {
  return std::bit_cast<float>((word & 0x807FFFFF) | static_cast<std::uint32_t>(exponent + 127)
                                                        << 23);
}

// From `low` up to but without `high`.
int pick(std::uint32_t word, int low, int high) {
  return low + static_cast<int>((word >> 16) * static_cast<std::uint32_t>(high - low) >> 16);
}

// Every 16-bit value once in each 65,536 positions, in an order that puts unlike ones side by side.
std::uint32_t pattern_at(std::int64_t position, std::uint32_t key) {
  std::uint32_t bits = (static_cast<std::uint32_t>(position) + key) * 0x9E37 & 0xFFFF;
  bits = (bits ^ bits >> 7) * 0x2D97 & 0xFFFF;
  return bits ^ bits >> 9;
}

class InputFiller {
 public:
  InputFiller(const Case& subject, std::size_t input, std::uint64_t seed)
      : operand_(subject.inputs[input].value()),
        family_(operand_.source.family),
        format_(format_of(operand_)),
        stream_(seed, operand_.name),
        shared_(seed, "all operands"),
        origin_(subject.calls.first * operand_.geometry.size()) {
    stream_.branch("order").words(0, std::span(&pattern_key_, 1));
    if (family_ == Family::exhaustive) patterns_.emplace(subject, input);
    if (family_ == Family::literal)
      cycle_ = operand_.source.literal_values(operand_.geometry.dtype());
    if (family_ != Family::special) return;
    // Operands count like the digits of a number, so that every combination comes up.
    cycle_ = special_values(subject, input);
    for (std::size_t later = input + 1; later < subject.inputs.size(); ++later) {
      const std::optional<Operand>& other = subject.inputs[later];
      if (other && other->source.family == Family::special) {
        dwell_ *= std::ssize(special_values(subject, later));
      }
    }
  }

  void fill(const Tensor& tensor) {
    const bool raw = family_ == Family::bits || family_ == Family::patterns || patterns_;
    for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
      first_ = origin_ + first;
      count_ = count;
      make_values();
      if (raw && element_bits(tensor.dtype()) == 16) {
        write_upper_halves(tensor);
      } else {
        tensor.write(first, std::span(values_).first(count));
      }
    });
  }

  void make(std::int64_t first, std::span<float> values) {
    first_ = origin_ + first;
    count_ = std::ssize(values);
    make_values();
    std::copy_n(values_.begin(), count_, values.begin());
  }

 private:
  void make_values() {
    switch (family_) {
      case Family::normal: make_normal(operand_.source.mean, operand_.source.deviation); break;
      case Family::heavy_tailed: make_heavy_tailed(); break;
      case Family::positive:
        make_magnitudes(-4, 4);
        for (float& value : values_) value = std::abs(value);
        break;
      case Family::channels:
      case Family::hard_channels:
      case Family::extreme_channels:
      case Family::non_finite_channels:
        make_normal(0, 1);
        shape_channels(operand_, first_, std::span(values_).first(count_));
        break;
      case Family::near_one: make_near_one(); break;
      case Family::moderate: make_magnitudes(-3, 3); break;
      case Family::gradient: make_magnitudes(-4, 4); break;
      case Family::loss_scaled: make_magnitudes(8, 13); break;
      case Family::similar: make_similar(); break;
      case Family::bits:
        from_words([](auto word, auto) { return std::bit_cast<float>(word); });
        break;
      case Family::patterns:
        from_words([&](auto word, auto i) {
          return std::bit_cast<float>(pattern_at(first_ + i, pattern_key_) << 16 | word >> 16);
        });
        break;
      case Family::exhaustive: patterns_->fill(first_, std::span(values_).first(count_)); break;
      case Family::mask:
        from_words([](auto word, auto) { return static_cast<float>(word >> 31); });
        break;
      case Family::literal:
      case Family::special:
        for (std::int64_t i = 0; i < count_; ++i) {
          values_[i] = cycle_[(first_ + i) / dwell_ % std::ssize(cycle_)];
        }
        break;
      default:
        stream_.uniform(first_, operand_.source.low, operand_.source.high,
                        std::span(values_).first(count_));
    }
  }

  template <class Make>
  void from_words(const Make& make) {
    stream_.words(first_, std::span(words_).first(count_));
    for (std::int64_t i = 0; i < count_; ++i) values_[i] = make(words_[i], i);
  }

  void draw_choices(std::string_view name) {
    stream_.branch(name).words(first_, std::span(choices_).first(count_));
  }

  // The sum of eight uniform values, scaled. It ends at 4.9 deviations.
  void make_normal(double mean, double deviation) {
    std::array<std::int32_t, kChunkElements> sums{};
    for (const std::string_view name : {"a", "b", "c", "d"}) {
      draw_choices(name);
      for (std::int64_t i = 0; i < count_; ++i) {
        sums[i] += static_cast<std::int32_t>((choices_[i] >> 16) + (choices_[i] & 0xFFFF)) - 0xFFFF;
      }
    }
    const double scale = deviation * std::sqrt(1.5) / 65536;
    for (std::int64_t i = 0; i < count_; ++i)
      values_[i] = static_cast<float>(mean + sums[i] * scale);
  }

  // Normal values over the root of a uniform one, whose variance has no limit but the 256 here.
  void make_heavy_tailed() {
    make_normal(0, operand_.source.deviation);
    from_words([&](auto word, auto i) {
      const double share = ((word >> 16) + 1) * 0x1p-16;
      return static_cast<float>(operand_.source.mean + values_[i] / std::sqrt(share));
    });
  }

  void make_near_one() {
    draw_choices("exponent");
    from_words([&](auto word, auto i) {
      const float near = 1 + with_exponent(word, pick(choices_[i], -format_.precision, 0));
      return (choices_[i] & 1) == 0 ? near : -near;
    });
  }

  void make_magnitudes(int low, int high) {
    draw_choices("exponent");
    from_words(
        [&](auto word, auto i) { return with_exponent(word, pick(choices_[i], low, high)); });
  }

  // Neighbours share their scale too, or a block float would keep one value in sixteen.
  void make_similar() {
    const std::int64_t first_block = first_ / kBlockElements;
    shared_.words(first_block, std::span(choices_).first(count_ / kBlockElements + 2));
    const int lowest = std::ilogb(format_.min_normal);
    const int highest = std::ilogb(format_.max_finite);
    const auto largest = static_cast<float>(format_.max_finite);
    from_words([&](auto word, auto i) {
      const std::uint32_t scale = choices_[(first_ + i) / kBlockElements - first_block];
      const int exponent = pick(scale, lowest, highest - 1) + pick(word << 1, 0, 3);
      return std::clamp(with_exponent(word, exponent), -largest, largest);
    });
  }

  // Without a conversion, which would make signalling NaNs quiet.
  void write_upper_halves(const Tensor& tensor) const {
    std::array<std::uint16_t, kChunkElements> halves{};
    for (std::int64_t i = 0; i < count_; ++i) {
      halves[i] = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(values_[i]) >> 16);
    }
    write_raw(tensor, first_ - origin_, count_, reinterpret_cast<const std::byte*>(halves.data()));
  }

  const Operand& operand_;
  Family family_;
  FloatFormat format_;
  RandomStream stream_;
  RandomStream shared_;
  // Where this call's values start, in a stream of calls.
  std::int64_t origin_;
  std::optional<PatternSequence> patterns_;
  std::uint32_t pattern_key_ = 0;
  std::vector<float> cycle_;
  std::int64_t dwell_ = 1;

  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
  alignas(64) std::array<float, kChunkElements> values_{};
  alignas(64) Words words_{};
  alignas(64) Words choices_{};
};

// The entries of matrices that do not come from a matrix family. The general families give f32
// values, and a second draw of them is the imaginary parts.
std::optional<Tensor> matrix_entries(const Case& subject, std::size_t input, std::uint64_t seed) {
  const Operand& operand = subject.inputs[input].value();
  const Geometry& geometry = operand.geometry;
  if (operand.source.family == Family::matrix) return std::nullopt;
  if (operand.source.family == Family::file) return read_npy(operand.source.path);
  std::vector<ExactValue> values(geometry.size());
  if (operand.source.family == Family::literal) {
    const std::vector<ExactValue> cycle = operand.source.exact_literals(geometry.dtype());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = cycle[i % cycle.size()];
  } else {
    const Tensor parts(Geometry(geometry.shape(), DType::f32));
    InputFiller(subject, input, seed).fill(parts);
    read_exact(parts, 0, values);
    if (is_complex(geometry.dtype())) {
      InputFiller(subject, input, ~seed).fill(parts);
      const std::vector<float> imaginary = parts.values();
      for (std::size_t i = 0; i < values.size(); ++i) values[i].imag(imaginary[i]);
    }
  }
  Tensor entries(Geometry(geometry.shape(), DType::c128));
  write_exact(entries, 0, values);
  return entries;
}

bool may_be_non_finite(const Operand& operand) {
  const InputSource& source = operand.source;
  const auto is_finite = [](float value) { return std::isfinite(value); };
  switch (source.family) {
    case Family::uniform: return std::max(-source.low, source.high) > format_of(operand).max_finite;
    case Family::literal:
      return !std::ranges::all_of(source.literal_values(operand.geometry.dtype()), is_finite);
    case Family::normal:
    case Family::heavy_tailed:
      return std::abs(source.mean) + 5 * 256 * source.deviation > format_of(operand).max_finite;
    case Family::bits:
    case Family::patterns:
    case Family::exhaustive:
    case Family::special:
    case Family::non_finite_channels:
    case Family::file: return true;
    default: return false;
  }
}

}  // namespace

std::vector<float> special_values(const Case& subject, std::size_t input) {
  const FloatFormat format = format_of(subject.inputs[input].value());
  if (subject.op->signature().inputs[input].role == Role::gradient) {
    return {1, -2, 0, INFINITY, NAN};
  }
  const double least = format.min_normal * format.epsilon();
  std::vector<double> magnitudes{0, 1, 2.5, INFINITY, format.max_finite, format.min_normal, least};
  // With more operands, these would make too many combinations.
  const std::size_t lead = subject.op->signature().lead();
  const auto is_tensor = &std::optional<Operand>::has_value;
  if (std::ranges::none_of(std::span(subject.inputs).subspan(lead + 1), is_tensor)) {
    magnitudes.insert(magnitudes.end(),
                      {format.min_normal - least, format.epsilon(), 1 - format.epsilon() / 2,
                       1 + format.epsilon(), std::sqrt(format.min_normal),
                       std::sqrt(format.max_finite), format.max_finite / 2});
  }
  std::vector<float> values{NAN};
  const auto add = [&](double value) { values.push_back(static_cast<float>(format.round(value))); };
  for (const double magnitude : magnitudes) {
    add(magnitude);
    add(-magnitude);
  }
  if (input != lead) return values;
  std::vector<double> targets = subject.op->kinks(subject.attributes);
  std::ranges::copy(subject.op->landmarks(), std::back_inserter(targets));
  for (const double kink : targets) {
    for (const double steps : {-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0}) {
      add(kink + steps * format.ulp(kink));
    }
  }
  return values;
}

ValueMaker value_maker(const Case& subject, std::size_t input, std::uint64_t seed) {
  return [filler = std::make_shared<InputFiller>(subject, input, seed)](
             std::int64_t first, std::span<float> values) { filler->make(first, values); };
}

std::uint64_t warmup_seed(const Case& subject, std::int64_t warmup) {
  return scramble(subject.seed) + warmup;
}

void fill_inputs(const Case& subject, std::uint64_t seed, const Call& call) {
  const CleanFloatEnvironment environment;
  const Operands& tensors = call.inputs;
  if (subject.ranks > 0) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      fill_rank_input(subject, call.rank.value_or(i), seed, tensors[i].value());
    }
    return;
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::optional<Tensor>& tensor = tensors[i];
    if (!tensor) continue;
    const InputSource& source = subject.inputs[i].value().source;
    if (const std::string& triangle = subject.op->signature().inputs[i].triangle;
        !triangle.empty()) {
      const Operand& operand = subject.inputs[i].value();
      fill_matrices(operand, subject.attributes.at(triangle) == AttributeValue("L"),
                    RandomStream(seed, operand.name), matrix_entries(subject, i, seed), *tensor);
    } else if (source.family == Family::file) {
      tensor->write(0, read_npy(source.path).values());
    } else if (source.family == Family::derived) {
      const std::vector<double> values = subject.op->derive(call, i);
      tensor->write(0, std::vector<float>(values.begin(), values.end()));
    } else {
      InputFiller(subject, i, seed).fill(*tensor);
    }
  }
}

bool may_be_non_finite(const Case& subject) {
  const auto is_matrix = [](const Input& input) { return !input.triangle.empty(); };
  if (std::ranges::any_of(subject.op->signature().inputs, is_matrix)) return true;
  return std::ranges::any_of(subject.inputs, [](const std::optional<Operand>& operand) {
    return operand && may_be_non_finite(*operand);
  });
}

}  // namespace opsweep
