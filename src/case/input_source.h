#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace opsweep {

/// docs/reference/cases.md says what each holds.
enum class Distribution : std::uint8_t {
  uniform,
  normal,
  near_one,
  moderate,
  gradient,
  loss_scaled,
  wide,
  fractions,
  similar,
  bits,
  patterns,
  exhaustive,
  special,
  mask,
  heavy_tailed,
  positive,
  channels,
  hard_channels,
  extreme_channels,
  non_finite_channels,
  indices,
  derived,
  // For the ranks of a mesh.
  traced,
  summands,
  literal,
  file,
  own,  ///< one that the operator's generator has
};

/// Where an input's values come from: the value of a case's `input` key.
struct InputSource {
  Distribution distribution = Distribution::uniform;
  /// Numbers, or names whose value depends on the dtype. They repeat to fill the tensor.
  std::vector<std::string> literals;
  std::string path;
  double low = 0;
  double high = 0;
  double mean = 0;
  double deviation = 2;
  /// For the operator's generator: its own distribution, and the input keys that apply.
  std::string name;
  Settings keys;

  /// Throws Error. Leaves the numbers and input keys, which are settings of their own.
  static InputSource parse(std::string_view text, const Operator& op);
  [[nodiscard]] std::string to_string() const;

  [[nodiscard]] std::vector<float> literal_values(DType dtype) const;
  /// Not rounded. Only those of an operator that takes complex types may have imaginary parts.
  [[nodiscard]] std::vector<std::complex<double>> exact_literals(DType dtype) const;
};

}  // namespace opsweep
