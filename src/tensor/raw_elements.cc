#include "tensor/raw_elements.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "support/threads.h"
#include "tensor/sparse.h"

namespace opsweep {
namespace {

template <std::int64_t kBytes>
void move_sized(const std::byte* from, std::int64_t from_step, std::byte* to, std::int64_t to_step,
                std::int64_t count) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(count * kBytes));
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes, kBytes);
  }
}

// Signed, as steps are.
template <class Word>
constexpr std::int64_t kWidth = sizeof(Word);

// A square of 16 bytes a side. Each round of interleaving moves one bit of the index.
template <class Word, std::size_t... kLanes>
void transpose_square(const std::byte* from, std::int64_t from_step, std::byte* to,
                      std::int64_t to_step, std::index_sequence<kLanes...> /*lanes*/) {
  constexpr std::size_t kSide = sizeof...(kLanes);
  using Line [[gnu::vector_size(16)]] = Word;
  struct Square {
    Line lines[kSide];  // NOLINT(modernize-avoid-c-arrays): std::array would drop the attribute
  } now;
  (std::memcpy(&now.lines[kLanes], from + std::int64_t{kLanes} * from_step * kWidth<Word>, 16),
   ...);
  for (std::size_t round = 1; round < kSide; round *= 2) {
    const Square before = now;
    for (std::size_t i = 0; i < kSide / 2; ++i) {
      const Line a = before.lines[i];
      const Line b = before.lines[i + kSide / 2];
      now.lines[2 * i] = __builtin_shufflevector(a, b, (kLanes / 2 + kLanes % 2 * kSide)...);
      now.lines[2 * i + 1] =
          __builtin_shufflevector(a, b, ((kSide + kLanes) / 2 + kLanes % 2 * kSide)...);
    }
  }
  (std::memcpy(to + std::int64_t{kLanes} * to_step * kWidth<Word>, &now.lines[kLanes], 16), ...);
}

template <class Word>
void transpose_words(const std::byte* from, std::int64_t step, std::int64_t rows,
                     std::int64_t width, std::byte* packed) {
  constexpr std::int64_t kSide = 16 / sizeof(Word);
  constexpr std::int64_t kAhead = 16;
  constexpr std::int64_t kLine = 64;
  const auto move = [&](std::int64_t row, std::int64_t column) {
    std::memcpy(packed + (row * width + column) * kWidth<Word>,
                from + (column * step + row) * kWidth<Word>, sizeof(Word));
  };
  for (std::int64_t column = 0; column < width; column += kSide) {
    // Columns lie too far apart for the processor to fetch the next ones by itself.
    for (std::int64_t c = column + kAhead; c < std::min(column + kAhead + kSide, width); ++c) {
      for (std::int64_t byte = 0; byte < rows * kWidth<Word> + kLine - 1; byte += kLine)
        __builtin_prefetch(from + c * step * kWidth<Word> +
                           std::min(byte, rows * kWidth<Word> - 1));
    }
    std::int64_t row = 0;
    for (; row + kSide <= rows && column + kSide <= width; row += kSide) {
      transpose_square<Word>(from + (column * step + row) * kWidth<Word>, step,
                             packed + (row * width + column) * kWidth<Word>, width,
                             std::make_index_sequence<kSide>());
    }
    for (; row < rows; ++row) {
      for (std::int64_t c = column; c < std::min(column + kSide, width); ++c) move(row, c);
    }
  }
}

auto mover_for(std::int64_t bytes) {
  switch (bytes) {
    case 1: return move_sized<1>;
    case 2: return move_sized<2>;
    case 4: return move_sized<4>;
    case 8: return move_sized<8>;
    default: return move_sized<16>;
  }
}

// How many whole runs like this one, from `position` on, start at neighbouring elements.
std::int64_t transposed_rows(const Geometry& geometry, std::int64_t position, const Run& run,
                             std::int64_t most) {
  std::int64_t rows = 1;
  for (; rows < most; ++rows) {
    const Run next = geometry.run_at(position + rows * run.length);
    if (next.length != run.length || next.start.offset != run.start.offset + rows) break;
  }
  return rows;
}

}  // namespace

void read_transposed(std::int64_t bytes, const std::byte* from, std::int64_t step,
                     std::int64_t rows, std::int64_t columns, std::byte* packed) {
  const auto transpose =
      bytes == 2 ? transpose_words<std::uint16_t> : transpose_words<std::uint32_t>;
  transpose(from, step, rows, columns, packed);
}

void read_raw(const Tensor& tensor, std::int64_t first, std::int64_t count, std::byte* packed) {
  const std::int64_t bytes = element_bits(tensor.dtype()) / 8;
  const auto move = mover_for(bytes);
  std::int64_t read_until = 0;
  tensor.geometry().for_each_run(first, count, [&](const Run& run, std::int64_t done) {
    if (done < read_until) return;
    const std::byte* const from = tensor.address(run.start);
    const bool may_transpose = run.step != 1 && (bytes == 2 || bytes == 4);
    const std::int64_t rows = may_transpose ? transposed_rows(tensor.geometry(), first + done, run,
                                                              (count - done) / run.length)
                                            : 1;
    if (rows == 1) return move(from, run.step, packed + done * bytes, 1, run.length);
    read_transposed(bytes, from, run.step, rows, run.length, packed + done * bytes);
    read_until = done + rows * run.length;
  });
}

void write_raw(const Tensor& tensor, std::int64_t first, std::int64_t count,
               const std::byte* packed) {
  const std::int64_t bytes = element_bits(tensor.dtype()) / 8;
  const auto move = mover_for(bytes);
  tensor.geometry().for_each_run(first, count, [&](const Run& run, std::int64_t done) {
    move(packed + done * bytes, 1, tensor.address(run.start), run.step, run.length);
  });
}

bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(used_bytes(a), used_bytes(b), [](auto one, auto other) {
    std::atomic_flag differs;
    parallel_bytes(one.size(), [&](std::size_t first, std::size_t count) {
      if (std::memcmp(&one[first], &other[first], count) != 0) differs.test_and_set();
    });
    return !differs.test();
  });
}

void copy_bytes(const Tensor& from, const Tensor& to) {
  const std::vector<std::span<std::byte>> targets = used_bytes(to);
  auto target = targets.begin();
  for (const std::span<std::byte> piece : used_bytes(from)) {
    std::byte* const start = (target++)->data();
    parallel_bytes(piece.size(), [&](std::size_t first, std::size_t count) {
      std::memmove(start + first, &piece[first], count);
    });
  }
}

}  // namespace opsweep
