#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "inputs/random_stream.h"
#include "ops/eigh/matrix_recipe.h"
#include "tensor/exact_values.h"

/// Makes Hermitian matrices in f64, with the same bits on every machine.
namespace opsweep::eigh {

/// Row-major.
struct SquareMatrix {
  explicit SquareMatrix(std::int64_t order) : n(order), entries(order * order) {}

  ExactValue& operator()(std::int64_t row, std::int64_t column) {
    return entries[row * n + column];
  }
  /// Sets an entry and its mirror image. The diagonal takes the real part.
  void set(std::int64_t row, std::int64_t column, ExactValue value);

  std::int64_t n;
  std::vector<ExactValue> entries;
};

/// Numbers from a stream, one after another.
class Draws {
 public:
  explicit Draws(RandomStream stream) : stream_(stream) {}

  /// From 0 up to but without `count`.
  std::int64_t below(std::int64_t count);
  /// From -1 to 1, with all 53 bits.
  double uniform();
  /// The sum of six uniform values, scaled to a deviation of 1.
  double normal();

 private:
  std::uint32_t word();

  RandomStream stream_;
  std::int64_t position_ = 0;
  std::array<std::uint32_t, 64> words_{};
};

/// The recipe's base must not be `mixed`. Spreads and gaps follow the precision of `dtype`.
SquareMatrix make_matrix(const MatrixRecipe& recipe, std::int64_t n, DType dtype, Draws& draws);

}  // namespace opsweep::eigh
