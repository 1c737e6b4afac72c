#include "tensor/stride_patterns.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "support/integers.h"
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
  past_2g,
  past_4g,
};

// Odd, so that padded rows start at every alignment.
constexpr std::int64_t kRowGap = 3;
// Rows that are far apart stay aligned, so that a kernel takes the path that a large tensor would.
constexpr std::int64_t kFarRowAlignment = 64;

const NameTable<Pattern>& pattern_names() {
  using enum Pattern;
  static const NameTable<Pattern> table("stride pattern", {{"contiguous", contiguous},
                                                           {"transposed", transposed},
                                                           {"column_major", column_major},
                                                           {"channels_last", channels_last},
                                                           {"padded", padded},
                                                           {"stepped", stepped},
                                                           {"flipped", flipped},
                                                           {"broadcast", broadcast},
                                                           {"past_2g", past_2g},
                                                           {"past_4g", past_4g}});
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

// Gives the outermost dimension that is longer than 1 the least stride that takes its last index
// past `offset`. An offset then overflows, though a stride that is kept in 32 bits may not.
void stretch_past(std::int64_t offset, const Shape& shape, Strides& strides) {
  const auto longer = std::ranges::find_if(shape, [](std::int64_t size) { return size > 1; });
  if (longer == shape.end()) return;
  std::int64_t& stride = strides[longer - shape.begin()];
  stride = std::max(stride, round_up(offset / (*longer - 1) + 1, kFarRowAlignment));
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
  if (pattern == Pattern::past_2g) stretch_past(std::int64_t{1} << 31, shape, strides);
  if (pattern == Pattern::past_4g) stretch_past(std::int64_t{1} << 32, shape, strides);
  return strides;
}

}  // namespace opsweep
