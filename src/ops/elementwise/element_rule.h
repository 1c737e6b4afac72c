#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "ops/elementwise/contract.h"

/// The rule for one element. docs/reference/judging.md derives each bound and allowance.
namespace opsweep::elementwise::inline OPSWEEP_PRECISION {

/// A bf16 ULP and the rounding in packing are each half a bfp8 step. A tolerance just under one ULP
/// keeps their sum, including the bits that packing discards, below a whole step.
inline constexpr Real kStrictPackedUlps = 1 - 0x1p-14;

/// The format of a type's values: bf16 for a block float.
Format value_format(DType dtype);

/// The least precision and the least range among the floating tensors.
Format coarsest_format(const Operands& tensors);

/// What a kernel computes in, for results of this format: f64 for f64, and otherwise f32.
Format arithmetic_format(const Format& format);

/// The bound on an ordinary element's error: the larger of `result_ulps` ULPs of the true result
/// and `term_ulps` ULPs of the sum of absolute terms.
struct Tolerance {
  Real result_ulps;
  Format result_format;
  Real term_ulps;
  Format term_format;

  [[nodiscard]] Real at(Real truth, Real terms) const;
};

/// The results that count as right for one element.
struct Accepted {
  struct Interval {
    Real low;
    Real high;
  };

  Real expected = 0;
  Real bound = 0;
  std::vector<Interval> intervals;
  bool nan = false;
  bool plus_infinity = false;
  bool minus_infinity = false;
  /// No result can be called wrong.
  bool anything = false;
  /// The intervals are too wide for a result within them to count as right.
  bool is_vague = false;

  void clear();
  /// `slack` widens the intervals.
  [[nodiscard]] bool contains(Real got, Real slack = 0) const;
  /// The largest finite magnitude in the intervals.
  [[nodiscard]] Real reach() const;
};

class ElementRule {
 public:
  /// Whether an element is stored, or is a term of a sum and so may stay in f32 or f64.
  enum class Use : std::uint8_t { stored, summed };

  ElementRule(const Contract& contract, const Call& call, std::size_t output,
              const Criteria& criteria, Use use = Use::stored);

  [[nodiscard]] const Tolerance& tolerance() const { return tolerance_; }
  [[nodiscard]] bool is_exact() const { return exact_; }
  /// Whether errors within the bound must also not lean one way.
  [[nodiscard]] bool forbids_bias() const;
  /// The format in which a kernel may have computed.
  [[nodiscard]] const Format& working_format() const { return working_; }

  /// Whether an element outside the function's domain may be anything.
  [[nodiscard]] bool excuses_domain() const { return is_standard_ && contract_.excuses_domain; }
  /// Whether no special allowance can apply, so that only the tolerance around the true value is
  /// accepted. For elements that are not marked ambiguous.
  [[nodiscard]] bool has_no_allowance(Real grad, const Point& point, Real factor) const;

  /// Overwrites `accepted`, whose storage is reused.
  void accept(Real grad, const Point& point, Accepted& accepted) const;

  /// The reference result nearest to `got`, over all accepted roundings of the attributes.
  [[nodiscard]] Real nearest_truth(Real grad, const Point& point, Real usual, Real got) const;

  /// Whether two accepted results for equal inputs are one answer, up to rounding.
  [[nodiscard]] bool agree(Real a, Real b, Real grad, const Accepted& accepted) const;

  /// `value`, `range` or `special`, for a result that is not accepted.
  [[nodiscard]] Kind classify(Real grad, const Point& point, Real got) const;

 private:
  // On which side of a kink a kernel may see a nearby operand: its true side, exactly on the kink,
  // or either side.
  enum class Side : std::uint8_t { own, tie, either };

  void add_other_constants(const Call& call);
  [[nodiscard]] ReferenceValue truth_at(const Point& point) const;
  template <class Predicate>
  [[nodiscard]] bool any_operand(const Point& point, const Predicate& is_met) const;
  [[nodiscard]] bool holds(Real value) const;
  [[nodiscard]] bool is_exact_at(const ReferenceValue& truth) const;
  [[nodiscard]] bool may_select(Point point) const;
  [[nodiscard]] Side side_of(const Point& point, Real kink) const;
  [[nodiscard]] bool jumps_at(Point point, Real kink) const;
  [[nodiscard]] bool has_sure_sign(const Point& point, const ReferenceValue& truth) const;
  [[nodiscard]] bool is_pole(const Point& point, const ReferenceValue& truth) const;
  [[nodiscard]] bool is_subnormal(std::size_t slot, Real value) const;
  [[nodiscard]] bool is_excused(Real grad, const Point& point, const ReferenceValue& truth) const;
  void add_interval(Real low, Real high, Accepted& accepted) const;
  void add_product(Real grad, Real factor, Real terms, Accepted& accepted) const;
  void add_answers(Real grad, const Point& point, const ReferenceValue& truth,
                   Accepted& accepted) const;
  void add_straight_branches(Real grad, Point point, Accepted& accepted) const;
  void add_kink(Real grad, Point point, Real kink, Accepted& accepted) const;
  void add_allowances(Real grad, const Point& point, const ReferenceValue& truth,
                      Accepted& accepted) const;
  void add_narrowed_answers(Point point, Accepted& accepted) const;
  void add_underflow(Real grad, const Point& point, const ReferenceValue& truth,
                     Accepted& accepted) const;
  void add_neighbours(Real grad, Point point, Real result, Accepted& accepted) const;
  void add_flushed_answers(Real grad, const Point& point, Accepted& accepted) const;

  const Contract& contract_;
  std::size_t output_;
  Profile profile_;
  bool is_standard_;
  bool is_gradient_;
  bool exact_;
  bool is_widened_ = false;
  bool flushes_output_;
  // An infinite scalar that stands for an operand counts as an infinite input.
  bool has_infinite_scalar_ = false;
  Format stored_{};
  Format working_{};
  Format arithmetic_{};
  Tolerance tolerance_{};
  std::vector<std::size_t> tensor_operands_;
  // The call's attributes and scalars in each rounding that a kernel may use, if it differs from
  // the usual one.
  std::vector<Point> other_constants_;
  // The factors by which rounding the function's constant factor may scale every result.
  std::vector<Real> scalings_;
  // Results and slopes below this may be lost to underflow.
  Real underflow_ = 0;
  // For grad, then each operand: its smallest normal value (zero unless it is a floating tensor),
  // and whether the backend flushes its subnormals.
  std::array<Real, kMaxOperands + 1> min_normal_{};
  std::array<bool, kMaxOperands + 1> flushes_{};
};

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
