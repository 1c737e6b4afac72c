#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The words in which a case describes Hermitian matrices. docs/operators/eigh.md says what each
/// means.
namespace opsweep::eigh {

enum class MatrixBase : std::uint8_t {
  zero,
  identity,
  arithmetic,
  geometric,
  clustered,
  repeated,
  gaussian,
  signs,
  ones,
  laplacian,
  wilkinson,
  clement,
  arrow,
  rank_one,
  low_rank,
  deficient,
  mixed,
};

enum class MatrixStep : std::uint8_t {
  definite,
  rotated,
  graded,
  glued,
  sparse,
  banded,
  hollow,
  shifted,
  reversed,
  permuted,
};

/// A base and the steps that change it, in order: "wilkinson+glued+rotated".
struct MatrixRecipe {
  MatrixBase base = MatrixBase::gaussian;
  std::vector<MatrixStep> steps;

  /// Nothing unless the text starts with a base. Throws Error for an unknown step.
  static std::optional<MatrixRecipe> find(std::string_view text);
  static std::vector<std::string> base_names();
  [[nodiscard]] std::string to_string() const;
};

/// The named values of `scale`, which depend on the dtype.
enum class NamedScale : std::uint8_t { least, subnormal, tiny, small, eps, large, huge, max };

/// What fills the triangle that must not be read.
enum class Unread : std::uint8_t { given, mirror, poison, noise, zero };

/// Where a NaN or an infinity is put.
enum class Spot : std::uint8_t {
  first,
  middle,
  last,
  first_subdiagonal,
  last_subdiagonal,
  corner,
  imaginary,
  everywhere,
};

/// What happens to a matrix after its entries have been made or read.
struct MatrixFinish {
  double factor = 1;
  std::optional<NamedScale> named_scale;
  Unread unread = Unread::given;
  std::optional<double> non_finite;
  Spot spot = Spot::last_subdiagonal;

  /// Reads the value of one input key, and returns its canonical spelling. Throws Error.
  std::string set(std::string_view key, std::string_view text);
};

}  // namespace opsweep::eigh
