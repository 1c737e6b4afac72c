#pragma once

#include <cstdint>
#include <vector>

#include "judge/summation.h"
#include "ops/elementwise/chunk_reference.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION {

/// Statistical bounds for the elements of a broadcast gradient, which the worst case would leave
/// too wide to judge. "Long sums" in docs/reference/judging.md derives them.
class LongSums {
 public:
  /// With fewer terms, random ones cannot be told from patterned ones.
  static constexpr std::int64_t kFewestTerms = 65;

  LongSums(const Shape& own, const Shape& whole);

  /// Adds a term of output element `own`. Its error is at most `error`, of which `in_proportion` is
  /// the part proportional to the term.
  void add(std::int64_t own, Real grad, Real term, Real error, Real in_proportion);
  /// The same terms, a chunk of the whole call at a time.
  void add_chunk(std::int64_t first, std::int64_t count, const ChunkOf<Real>& terms);
  /// Call after the last term. It may make a second pass over the inputs.
  void finish(const Contract& contract, const Call& call, std::size_t output);

  /// The total of the terms' own errors. This and error_of_additions are infinite where only the
  /// worst-case bound applies.
  [[nodiscard]] Real error_of_terms(std::int64_t own) const;
  /// The error of adding them in f32.
  [[nodiscard]] Real error_of_additions(std::int64_t own) const;
  /// The error of storing one stage's partial sums, in units of their type's roundoff.
  [[nodiscard]] Real error_of_stage(std::int64_t own) const;

 private:
  struct Element {
    TermStatistics terms;
    Real error_squares = 0;
    // The sums of errors that all have the sign of their term, or of its grad.
    Real with_term = 0;
    Real with_grad = 0;
  };

  // The sums over every broadcast axis but one.
  struct Marginal {
    Shape shape;
    Broadcast from_whole;
    std::vector<Real> sums;
  };

  Shape own_;
  Shape whole_;
  std::vector<Element> elements_;
  std::vector<Marginal> marginals_;
  std::vector<SumError> additions_;
};

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
