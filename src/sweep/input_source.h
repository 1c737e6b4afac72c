#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opsweep/dtype.h"
#include "sweep/matrix_recipe.h"

namespace opsweep {

/// docs/cases.md says what each family holds.
enum class Family : std::uint8_t {
  uniform,
  normal,
  near_one,
  moderate,
  gradient,
  loss_scaled,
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
  derived,
  traced,
  summands,
  literal,
  file,
  matrix,
};

/// Where an input's values come from: the value of a case's `input` key.
struct InputSource {
  Family family = Family::uniform;
  /// Numbers, or names whose value depends on the dtype. They repeat to fill the tensor.
  std::vector<std::string> literals;
  std::string path;
  double low = 0;
  double high = 0;
  double mean = 0;
  double deviation = 2;
  /// For Hermitian matrices.
  MatrixRecipe recipe;
  MatrixFinish finish;

  /// Throws Error. Leaves the numbers, which have keys of their own.
  static InputSource parse(std::string_view text, bool for_matrices = false);
  [[nodiscard]] std::string to_string() const;

  [[nodiscard]] std::vector<float> literal_values(DType dtype) const;
  /// Not rounded. Only those of matrices may have imaginary parts.
  [[nodiscard]] std::vector<std::complex<double>> exact_literals(DType dtype) const;
};

}  // namespace opsweep
