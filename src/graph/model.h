#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "judge/comparison.h"

/// Where a sound kernel may round, and by how much. docs/reference/graphs.md derives each figure.
namespace opsweep::graph {

/// How many deviations an error may reach.
inline constexpr double kDeviations = 8;

/// How many partial sums a sound kernel may store in 16 bits. More are a 16-bit accumulator.
constexpr double kStoredPartialSums = 4;

/// The error of a sum of n terms t, from S = |sum t|, M = sum |t| and Q = sum t^2. Figures are in
/// units of Rounding::unit.
struct SumRounding {
  /// The rounding of each addition.
  double accumulator = 1;
  /// Roundings that lean one way are counted for this many terms at most.
  double most_leaning_terms = 0x1p15;
  /// The share of terms after which the accumulator is truncated, however many there are.
  double truncations = 0;
  /// What each product loses of its operands: the sum of the largest losses, and of their squares.
  double loss = 0;
  double loss_squares = 0;
  /// The sum of the squared roundings of partial sums.
  double partial_squares = 0;
  /// For a scatter that may add straight into 16-bit memory: the rounding of one such addition,
  /// and how many of the terms bring none.
  double stored_addition = 0;
  double free_terms = 0;

  /// For an element of a scatter, with this many terms that are not zero.
  [[nodiscard]] SumRounding scattering(double nonzero_terms) const {
    SumRounding all = *this;
    all.partial_squares += std::clamp(nonzero_terms - free_terms, 0.0, kStoredPartialSums) *
                           stored_addition * stored_addition;
    return all;
  }

  /// The random error is `unit * spread / sqrt(3)`.
  [[nodiscard]] double spread(double n, double s, double q) const {
    return std::sqrt(accumulator * accumulator * n * (s * s / 3 + q / 2) + loss_squares * q +
                     partial_squares * (s * s + q));
  }
  /// The error that does not average is `unit * drift / 6`.
  [[nodiscard]] double drift(double n, double s, double m, double q) const {
    const double leaning = n < most_leaning_terms ? n : most_leaning_terms;
    const double same_sign = m > 0 ? s * (s / m) : 0;
    return accumulator * leaning * same_sign + 2 * n * truncations * (s + std::sqrt(q)) + loss * s;
  }
};

struct Rounding {
  /// Whether every sound kernel has this very value, so that it needs no variance and no samples.
  bool is_exact = true;
  /// Whether it has errors of its own, besides those of its operands.
  bool rounds = false;
  /// Whether a value that the format holds, from exact operands, has no error.
  bool keeps_exact_values = false;
  FloatFormat format{};
  /// The unit roundoff of the arithmetic before that, and what it may flush to zero.
  double unit = 0;
  double flushed = 0;
  /// From this magnitude on, the reference itself overflows, and says nothing about the result.
  double overflow = HUGE_VAL;
  /// No sound kernel has a lower value.
  double lowest = -HUGE_VAL;
  SumRounding sum;
};

struct Model {
  /// The reference, with nodes for the roundings that kernels are known to add.
  Graph graph;
  std::vector<Rounding> roundings;
  /// Whether the other profile gives another model.
  bool depends_on_profile = false;
};

/// `results` has the type of each output's result. The model's inputs from `first_result` on are
/// those results, from which it takes indices wherever several are right.
Model make_model(const Graph& reference, const std::vector<DType>& results,
                 std::int64_t first_result, Profile profile, const Arithmetics& arithmetic);

/// For the true values alone.
Model exact_model(const Graph& reference);

/// For each node, a value below which no sound kernel has it.
std::vector<double> lowest_values(const Graph& graph);

/// Whether declaring it would change a model of this graph.
bool is_affected(const Graph& reference, Arithmetic arithmetic);

}  // namespace opsweep::graph
