#pragma once

#include <cstdint>
#include <vector>

#include "ops/elementwise/chunk_reference.h"
#include "ops/summation.h"

namespace opsweep::elementwise {

/// Statistical bounds for the elements of a broadcast gradient, which the worst case would leave
/// too wide to judge. "Long sums" in docs/judging.md derives them.
class LongSums {
 public:
  /// Fewer cannot be told from a pattern.
  static constexpr std::int64_t kFewestTerms = 65;

  LongSums(const Shape& own, const Shape& whole);

  /// A term of element `own` that may be off by `error`, of which `in_proportion` would scale with
  /// it.
  void add(std::int64_t own, double grad, double term, double error, double in_proportion);
  /// The same terms, a chunk of the whole call at a time.
  void add_chunk(std::int64_t first, std::int64_t count, const ChunkOf<double>& terms);
  /// After the last term. It may go through the call once more.
  void finish(const Contract& contract, const Call& call, std::size_t output);

  // Each is infinite where only the worst case holds.
  /// What the terms' own errors add up to.
  [[nodiscard]] double error_of_terms(std::int64_t own) const;
  /// The error of adding them in f32.
  [[nodiscard]] double error_of_additions(std::int64_t own) const;
  /// The error of storing one stage's partial sums, over the roundoff of their type.
  [[nodiscard]] double error_of_stage(std::int64_t own) const;

 private:
  struct Element {
    TermStatistics terms;
    double error_squares = 0;
    // The sums of errors that all have the sign of their term, or of its grad.
    double with_term = 0;
    double with_grad = 0;
  };

  // The sums over every broadcast axis but one.
  struct Marginal {
    Shape shape;
    Broadcast from_whole;
    std::vector<double> sums;
  };

  Shape own_;
  Shape whole_;
  std::vector<Element> elements_;
  std::vector<Marginal> marginals_;
  std::vector<SumError> additions_;
};

}  // namespace opsweep::elementwise
