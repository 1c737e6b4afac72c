#include "inputs/rank_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/hash.h"
#include "tensor/codec.h"
#include "tensor/npy.h"

namespace opsweep {
namespace {

// Gives each number a code of some bits. Those within one stretch of 2^bits get different ones.
class Coder {
 public:
  Coder(std::uint64_t key, int bits)
      : key_(key),
        bits_(std::min(bits, 63)),
        mask_(~std::uint64_t{0} >> (64 - bits)),
        shift_((bits + 1) / 2) {}

  std::uint64_t code_of(std::uint64_t number) {
    if (number >> bits_ != stretch_) {
      stretch_ = number >> bits_;
      offset_ = scramble(key_ + stretch_);
    }
    std::uint64_t code = (number + offset_) * 0x9E3779B97F4A7C15 & mask_;
    code = (code ^ code >> shift_) * 0xBF58476D1CE4E5B9 & mask_;
    return code ^ code >> shift_;
  }

 private:
  std::uint64_t key_;
  int bits_;
  std::uint64_t mask_;
  int shift_;
  std::uint64_t stretch_ = ~std::uint64_t{0};
  std::uint64_t offset_ = 0;
};

// The power of ten by which a legible value counts ranks.
std::int64_t rank_unit(std::int64_t size) {
  std::int64_t unit = 10;
  while (unit < size) unit *= 10;
  return unit;
}

}  // namespace

RankValues::RankValues(const Case& subject, std::int64_t rank, std::uint64_t seed)
    : subject_(subject),
      x_(subject.inputs.at(0).value()),
      dtype_(x_.geometry.dtype()),
      rank_(subject.op->twins(subject.problem, rank).input),
      seed_(seed),
      own_(seed, fmt::format("rank {}", rank_)),
      shared_(seed, "all ranks") {}

void RankValues::make(Chunk chunk, std::byte* plain) {
  parts_.resize(chunk.count * part_count(dtype_));
  switch (x_.source.distribution) {
    case Distribution::traced: return make_traced(chunk, plain);
    case Distribution::summands: make_summands(chunk); break;
    case Distribution::uniform:
      if (real_type(dtype_) != DType::f64) return make_general(chunk, plain);
      make_wide_uniform(chunk);
      break;
    case Distribution::special: make_special(chunk); break;
    case Distribution::literal: make_literal(chunk); break;
    case Distribution::file:
      if (!file_) {
        file_ = read_npy(path_for_rank(x_.source.path, rank_));
        if (file_->dtype() != plain_type(dtype_)) file_ = file_->to(plain_type(dtype_));
      }
      return read_plain(*file_, chunk.first, chunk.count, plain);
    case Distribution::bits:
    case Distribution::patterns:
      if (!is_floating(dtype_) || dtype_ == DType::f64) return make_random_bits(chunk, plain);
      [[fallthrough]];
    default: return make_general(chunk, plain);
  }
  store_parts(plain);
}

std::span<const std::uint32_t> RankValues::draw(const RandomStream& stream, std::int64_t first,
                                                std::int64_t count) {
  words_.resize(count);
  stream.words(first, words_);
  return words_;
}

// At one position all ranks differ, and so do all elements for as long as the type has codes.
void RankValues::make_traced(Chunk chunk, std::byte* plain) {
  const auto slots = std::bit_ceil(static_cast<std::uint64_t>(subject_.problem.ranks()));
  const std::int64_t parts = part_count(dtype_);
  const auto number_of = [&](std::int64_t part) {
    return (chunk.first * parts + part) * slots + rank_;
  };
  const std::uint64_t key = hash_text("traced", seed_);
  if (is_integral(dtype_)) {
    Coder coder(key, dtype_ == DType::boolean ? 1 : element_bits(dtype_));
    const std::int64_t bytes = plain_bytes(dtype_);
    for (std::int64_t i = 0; i < chunk.count; ++i) {
      const std::uint64_t code = coder.code_of(number_of(i));
      std::memcpy(plain + i * bytes, &code, bytes);
    }
    return;
  }
  const int fraction_bits = float_format(dtype_).precision - 1;
  constexpr int kLegibleFractionBits = 5;
  if (element_bits(dtype_) >= 32 && subject_.problem.ranks() * rank_unit(x_.geometry.size()) >>
                                            (fraction_bits - kLegibleFractionBits) ==
                                        0) {
    make_legible(chunk);
    return store_parts(plain);
  }
  // A sign, a fraction and one of 16 exponents. A block has one of three exponents for all, so
  // that regrouping drops up to two bits, which tells rounding from truncation.
  const int exponent_bits = is_block_float(dtype_) ? 0 : 4;
  Coder coder(key, 1 + exponent_bits + fraction_bits);
  for (std::int64_t i = 0; i < std::ssize(parts_); ++i) {
    const std::uint64_t code = coder.code_of(number_of(i));
    const std::uint64_t sign = code >> (exponent_bits + fraction_bits);
    const std::uint64_t magnitude = code ^ sign << (exponent_bits + fraction_bits);
    const std::uint64_t lowest = std::bit_cast<std::uint64_t>(exponent_bits == 0 ? 1 : 0x1p-8);
    parts_[i] = std::bit_cast<double>(sign << 63 | (lowest + (magnitude << (52 - fraction_bits))));
  }
  const std::int64_t width = x_.geometry.matrix().width;
  for (std::int64_t i = 0; is_block_float(dtype_) && i < chunk.count; ++i) {
    const std::int64_t block = i - (chunk.first + i) % width % block_elements(dtype_);
    parts_[i] *= 1 << scramble(~key + number_of(block)) % 3;
  }
  store_parts(plain);
}

// Rank 2's position 31 of 100 reads as 231 and a random fraction, which fills the other bits.
void RankValues::make_legible(Chunk chunk) {
  const std::int64_t parts = part_count(dtype_);
  const std::int64_t start = rank_ * rank_unit(x_.geometry.size()) + chunk.first;
  const auto words = draw(own_, chunk.first * parts, std::ssize(parts_));
  for (std::int64_t i = 0; i < std::ssize(parts_); ++i) {
    const std::int64_t whole = start + i / parts;
    const double value = static_cast<double>(whole) + 0.0625 + words[i] * 0x1.Cp-33;
    parts_[i] = i % parts == 0 ? value : -value;
  }
}

// Whole numbers, so small that the sum of any ranks in any order is exact, and none of them zero
// while the type has room for that.
void RankValues::make_summands(Chunk chunk) {
  const std::int64_t ranks = subject_.problem.ranks();
  const std::int64_t first = chunk.first * part_count(dtype_);
  if (dtype_ == DType::boolean) {
    // One rank at most differs from the others, so that it alone decides `and` or `or`.
    std::ranges::transform(draw(shared_, first, chunk.count), parts_.begin(), [&](auto word) {
      return (word & 1) ^ ((word >> 1) % (ranks + 1) == rank_ ? 1 : 0);
    });
    return;
  }
  const std::int64_t room = is_integral(dtype_)
                                ? largest_integer(dtype_)
                                : (std::int64_t{1} << float_format(dtype_).precision) - 1;
  const auto limit =
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(room / ranks, 1, 1U << 31));
  std::ranges::transform(draw(own_, first, std::ssize(parts_)), parts_.begin(), [&](auto word) {
    const auto magnitude = static_cast<double>(1 + ((word >> 1) * limit >> 31));
    return (word & 1) == 0 || dtype_ == DType::u8 ? magnitude : -magnitude;
  });
  if (room >= ranks) return;
  const auto turns = draw(shared_, first, std::ssize(parts_));
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if ((turns[i] + rank_) % ranks >= room) parts_[i] = 0;
  }
}

// With all the bits of an f64. The families make f32 values, whose sums in f64 are mostly exact.
void RankValues::make_wide_uniform(Chunk chunk) {
  const auto words = draw(own_, 2 * chunk.first * part_count(dtype_), 2 * std::ssize(parts_));
  const InputSource& source = x_.source;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const double fraction = words[2 * i] * 0x1p-32 + (words[2 * i + 1] >> 11) * 0x1p-53;
    parts_[i] = std::min(source.low + (source.high - source.low) * fraction, source.high);
  }
}

void RankValues::make_random_bits(Chunk chunk, std::byte* plain) {
  const std::int64_t bytes = plain_bytes(dtype_);
  const std::int64_t each = std::max<std::int64_t>(bytes / 4, 1);
  const auto words = draw(own_, chunk.first * each, chunk.count * each);
  for (std::int64_t i = 0; i < chunk.count; ++i) {
    std::memcpy(plain + i * bytes, &words[i * each], bytes);
    if (dtype_ == DType::boolean) plain[i] &= std::byte{1};
  }
}

// Drawn at random, so that the ranks' values cross.
void RankValues::make_special(Chunk chunk) {
  if (choices_.empty()) {
    const std::vector<float> values = special_values(subject_, 0);
    choices_.assign(values.begin(), values.end());
    if (real_type(dtype_) == DType::f64) {
      const FloatFormat format = float_format(DType::f64);
      for (const double magnitude :
           {format.max_finite, format.min_normal, format.min_normal * format.epsilon()}) {
        choices_.insert(choices_.end(), {magnitude, -magnitude});
      }
    }
  }
  std::ranges::transform(draw(own_, chunk.first * part_count(dtype_), std::ssize(parts_)),
                         parts_.begin(),
                         [&](auto word) { return choices_[word * choices_.size() >> 32]; });
}

// The list goes on from one rank to the next.
void RankValues::make_literal(Chunk chunk) {
  if (choices_.empty()) {
    const bool is_rounded = !is_integral(dtype_) && !is_block_float(dtype_);
    for (const auto value : x_.source.exact_literals(is_integral(dtype_) ? DType::f64 : dtype_)) {
      for (const double part : {value.real(), value.imag()}) {
        choices_.push_back(is_rounded ? float_format(dtype_).round(part) : part);
      }
    }
  }
  const std::int64_t start = rank_ * x_.geometry.size() + chunk.first;
  const std::int64_t parts = part_count(dtype_);
  for (std::int64_t i = 0; i < chunk.count; ++i) {
    std::copy_n(&choices_[2 * (start + i) % std::ssize(choices_)], parts, &parts_[i * parts]);
  }
}

void RankValues::make_general(Chunk chunk, std::byte* plain) {
  const std::int64_t parts = part_count(dtype_);
  for (std::int64_t part = std::ssize(makers_); part < parts; ++part) {
    const std::string name = fmt::format("rank {} part {}", rank_, part);
    makers_.push_back(value_maker(subject_, 0, hash_text(name, seed_)));
  }
  floats_.resize(chunk.count);
  const bool is_raw = x_.source.distribution == Distribution::bits ||
                      x_.source.distribution == Distribution::patterns;
  for (std::int64_t part = 0; part < parts; ++part) {
    makers_[part](chunk.first, floats_);
    for (std::int64_t i = 0; i < chunk.count; ++i) parts_[i * parts + part] = floats_[i];
  }
  if (!is_raw) return store_parts(plain);
  // The upper bytes, without a conversion, which would make signalling NaNs quiet.
  const std::int64_t bytes = plain_bytes(dtype_);
  for (std::int64_t i = 0; i < chunk.count; ++i) {
    std::memcpy(plain + i * bytes, reinterpret_cast<const std::byte*>(&floats_[i] + 1) - bytes,
                bytes);
  }
}

void RankValues::store_parts(std::byte* plain) {
  const DType part = plain_type(real_type(dtype_));
  if (part == DType::f64) {
    std::memcpy(plain, parts_.data(), parts_.size() * sizeof(double));
  } else if (is_integral(part)) {
    const std::int64_t bytes = plain_bytes(part);
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      store_integer(part, saturate(part, parts_[i]), plain + i * bytes);
    }
  } else {
    floats_.assign(parts_.begin(), parts_.end());
    codec_for(part).encode(floats_.data(), std::ssize(floats_), plain, 0);
  }
}

}  // namespace opsweep
