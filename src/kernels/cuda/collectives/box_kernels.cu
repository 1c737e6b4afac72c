// Each thread handles 16 bytes of elements: in one access if they are contiguous and aligned, and
// otherwise word by word.

#include <array>
#include <cstring>
#include <type_traits>

#include "kernels/cuda/collectives/box_kernels.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/storage.cuh"
#include "support/integers.h"

namespace opsweep::cuda {
namespace {

using collectives::Reduction;

constexpr int kUnitBytes = 16;
using Unit = __uint128_t;

struct Box {
  Box(DType dtype, std::int64_t elements)
      : size(elements),
        element_bytes(element_bits(dtype) / 8),
        word_bytes(element_bits(real_type(dtype)) / 8),
        unit_length(kUnitBytes / element_bytes) {}

  std::int64_t size;
  int element_bytes;
  /// A complex number is two words, and has only the alignment of one.
  int word_bytes;
  int unit_length;

  [[nodiscard]] std::int64_t units() const { return divide_up(size, unit_length); }
  [[nodiscard]] OPSWEEP_DEVICE std::int64_t first() const { return thread_number() * unit_length; }

  // Calls `whole(address)` if the thread's 16 bytes can be one access. Otherwise calls `word(place,
  // byte within the element, byte within the unit)` for each word.
  template <class Whole, class Word>
  OPSWEEP_DEVICE void visit(const Storage& storage, const Whole& whole, const Word& word) const {
#pragma unroll 1
    for (int i = 0; i < unit_length && first() + i < size; ++i) {
      const Place place = locate(storage, first() + i);
      if (i == 0 && !is_block_float(storage.dtype) && first() + unit_length <= size &&
          place.run >= unit_length) {
        std::byte* const address = place.buffer + place.offset * element_bytes;
        if (reinterpret_cast<std::uintptr_t>(address) % kUnitBytes == 0) return whole(address);
      }
#pragma unroll 1
      for (int byte = 0; byte < element_bytes; byte += word_bytes) {
        word(place, byte, i * element_bytes + byte);
      }
    }
  }

  // Calls `action(Word{})` with the unsigned type of a word.
  template <class Action>
  OPSWEEP_DEVICE void with_word_type(const Action& action) const {
    if (word_bytes == 1) return action(std::uint8_t{});
    if (word_bytes == 2) return action(std::uint16_t{});
    if (word_bytes == 4) return action(std::uint32_t{});
    action(std::uint64_t{});
  }
};

OPSWEEP_SHARED_DEVICE Unit load(const Box& box, const Storage& storage) {
  Unit unit = 0;
  box.visit(
      storage, [&](const std::byte* address) { unit = *reinterpret_cast<const Unit*>(address); },
      [&](const Place& place, int byte, int unit_byte) {
        std::uint64_t bits = 0;
        if (is_block_float(storage.dtype)) {
          bits = __float_as_uint(load_float(storage.dtype, place.buffer, place.offset));
        } else {
          const std::byte* const address = place.buffer + place.offset * box.element_bytes + byte;
          box.with_word_type(
              [&](auto word) { bits = *reinterpret_cast<const decltype(word)*>(address); });
        }
        unit |= Unit{bits} << unit_byte * 8;
      });
  return unit;
}

OPSWEEP_SHARED_DEVICE void store(const Box& box, const Storage& storage, Unit unit) {
  box.visit(
      storage, [&](std::byte* address) { *reinterpret_cast<Unit*>(address) = unit; },
      [&](const Place& place, int byte, int unit_byte) {
        std::byte* const address = place.buffer + place.offset * box.element_bytes + byte;
        box.with_word_type([&](auto word) {
          using Word = decltype(word);
          *reinterpret_cast<Word*>(address) = static_cast<Word>(unit >> unit_byte * 8);
        });
      });
}

struct Move {
  static constexpr int kMostThreads = 256;
  Box box;
  Storage from;
  Storage to;

  OPSWEEP_DEVICE void operator()() const {
    if (box.first() >= box.size) return;
    store(box, to, from.data == nullptr && from.buffers == nullptr ? 0 : load(box, from));
  }
};

// Terms are stored as Word and accumulated as Total. If Total is float, Word is f16 or bf16 bits.
template <class Word, class Total>
struct Reduce {
  static constexpr int kMostThreads = 256;
  static constexpr int kWords = kUnitBytes / sizeof(Word);
  static constexpr bool kIsHalf = std::is_same_v<Total, float>;
  Box box;
  Reduction reduction;
  const Storage* terms;
  std::size_t count;
  Storage to;

  [[nodiscard]] OPSWEEP_DEVICE Total combine(Total total, Total term) const {
    if (reduction == Reduction::sum) {
      if constexpr (std::is_integral_v<Total>) {
        return static_cast<Total>(static_cast<std::uint64_t>(total) +
                                  static_cast<std::uint64_t>(term));
      }
      return total + term;
    }
    const bool is_nan = term != term;  // NOLINT(misc-redundant-expression)
    return is_nan || (reduction == Reduction::min ? term < total : term > total) ? term : total;
  }

  OPSWEEP_DEVICE void operator()() const {
    if (box.first() >= box.size) return;
    std::array<Word, kWords> words;
    std::array<Total, kWords> totals{};
    for (std::size_t k = 0; k < count; ++k) {
      const Unit unit = load(box, terms[k]);
      std::memcpy(words.data(), &unit, kUnitBytes);
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const Total term = kIsHalf ? static_cast<Total>(widen(to.dtype, words[i])) : words[i];
        totals[i] = k == 0 ? term : combine(totals[i], term);
      }
    }
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] =
          kIsHalf ? static_cast<Word>(narrow(to.dtype, totals[i])) : static_cast<Word>(totals[i]);
    }
    Unit unit = 0;
    std::memcpy(&unit, words.data(), kUnitBytes);
    store(box, to, unit);
  }
};

}  // namespace

void launch_move(const Storage& from, const Storage& to, std::int64_t size, cudaStream_t stream) {
  const Box box(to.dtype, size);
  launch_threads(Move{box, from, to}, box.units(), stream);
}

void launch_reduction(Reduction reduction, std::span<const Storage> terms, const Storage& to,
                      std::int64_t size, cudaStream_t stream) {
  const Box box(to.dtype, size);
  const Workspace table(std::as_bytes(terms), stream);
  if (to.dtype == DType::boolean && reduction == Reduction::sum) reduction = Reduction::max;
  const auto start = [&](auto word, auto total) {
    using Body = Reduce<decltype(word), decltype(total)>;
    launch_threads(Body{box, reduction, table.data<Storage>(), terms.size(), to}, box.units(),
                   stream);
  };
  switch (real_type(to.dtype)) {
    case DType::f64: return start(double{}, double{});
    case DType::f32: return start(float{}, double{});
    case DType::boolean:
    case DType::u8: return start(std::uint8_t{}, std::uint8_t{});
    case DType::i8: return start(std::int8_t{}, std::int8_t{});
    case DType::i16: return start(std::int16_t{}, std::int16_t{});
    case DType::i32: return start(std::int32_t{}, std::int32_t{});
    case DType::i64: return start(std::int64_t{}, std::int64_t{});
    default: return start(std::uint16_t{}, float{});
  }
}

}  // namespace opsweep::cuda
