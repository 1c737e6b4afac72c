#include "tensor/stride_patterns.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "support/text.h"

namespace opsweep {
namespace {

enum class Pattern : std::uint8_t {
  contiguous,
  transposed,
  column_major,
  channels_last,
  padded,
  stepped,
  flipped,
  broadcast,
};

// Odd, so that padded rows start at every alignment.
constexpr std::int64_t kRowGap = 3;

const NameTable<Pattern>& pattern_names() {
  using enum Pattern;
  static const NameTable<Pattern> table("stride pattern", {{"contiguous", contiguous},
                                                           {"transposed", transposed},
                                                           {"column_major", column_major},
                                                           {"channels_last", channels_last},
                                                           {"padded", padded},
                                                           {"stepped", stepped},
                                                           {"flipped", flipped},
                                                           {"broadcast", broadcast}});
  return table;
}

// The dimensions from the innermost in memory to the outermost.
std::vector<std::size_t> memory_order(Pattern pattern, std::size_t rank) {
  std::vector<std::size_t> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (rank < 2) return order;
  if (pattern == Pattern::transposed) std::swap(order[0], order[1]);
  if (pattern == Pattern::column_major) std::ranges::reverse(order);
  if (pattern == Pattern::channels_last)
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

}  // namespace

std::string normalise_strides(std::string_view text) {
  if (std::isalpha(static_cast<unsigned char>(text.at(0))) != 0) {
    return std::string(pattern_names().name(pattern_names().parse(text)));
  }
  const Strides strides = parse_dims(text);
  return strides.empty() ? "contiguous" : format_dims(strides);
}

std::optional<Strides> strides_of(std::string_view value, const Shape& shape) {
  const std::optional<Pattern> pattern = pattern_names().find(value);
  if (!pattern) return parse_dims(value);
  if (pattern == Pattern::contiguous) return std::nullopt;
  element_count(shape);
  Strides strides(shape.size());
  std::int64_t stride = pattern == Pattern::stepped ? 2 : 1;
  for (const std::size_t d : memory_order(*pattern, shape.size())) {
    strides[d] = pattern == Pattern::flipped ? -stride : stride;
    stride *= std::max<std::int64_t>(shape[d], 1);
    if (pattern == Pattern::padded && d + 1 == shape.size()) stride += kRowGap;
  }
  if (pattern == Pattern::broadcast && !strides.empty()) strides[0] = 0;
  return strides;
}

}  // namespace opsweep
