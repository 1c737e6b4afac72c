#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opsweep {

/// A way in which hardware or a library departs from IEEE products and f32 sums. It is allowed for
/// only where it is declared. docs/reference/graphs.md gives each one's error.
enum class Arithmetic : std::uint8_t {
  truncating_accumulator,
  tf32,
  tf32_matmul,
  tf32_convolution,
  tf32_rnn,
  fp8_accumulator,
  split_k,
  hifi4,
  hifi3,
  winograd,
  f16_accumulator,
  bf16_products,
  hifi2,
  bf16_accumulator,
  lofi,
};

using Arithmetics = std::vector<Arithmetic>;

std::string_view to_string(Arithmetic arithmetic);
std::vector<std::string> names_of(const Arithmetics& declared);
/// Sorted, and without repeats. Throws Error, with a suggestion.
Arithmetics parse_arithmetic(std::span<const std::string> names);

/// A clause such as "products are TF32".
std::string_view describe(Arithmetic arithmetic);

}  // namespace opsweep
