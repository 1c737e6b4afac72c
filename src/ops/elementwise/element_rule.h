#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "ops/elementwise/contract.h"

/// The rule for one element. docs/judging.md derives each bound and allowance.
namespace opsweep::elementwise {

/// A bf16 ULP and the rounding in packing are each half a bfp8 step. A tolerance just under one ULP
/// keeps their sum, including the bits that packing discards, below a whole step.
inline constexpr double kStrictPackedUlps = 1 - 0x1p-14;

/// The format of a type's values: bf16 for a block float.
FloatFormat value_format(DType dtype);

/// The least precision and the least range among the floating tensors.
FloatFormat coarsest_format(const Operands& tensors);

/// The bound on an ordinary element's error: the larger of `result_ulps` ULPs of the true result
/// and `term_ulps` ULPs of the sum of absolute terms.
struct Tolerance {
  double result_ulps;
  FloatFormat result_format;
  double term_ulps;
  FloatFormat term_format;

  [[nodiscard]] double at(double truth, double terms) const;
};

/// The results that count as right for one element.
struct Accepted {
  struct Interval {
    double low;
    double high;
  };

  double expected = 0;
  double bound = 0;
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
  [[nodiscard]] bool contains(double got, double slack = 0) const;
  /// The largest finite magnitude in the intervals.
  [[nodiscard]] double reach() const;
};

class ElementRule {
 public:
  /// Whether an element is stored, or is a term of a sum and so may stay in f32.
  enum class Use : std::uint8_t { stored, summed };

  ElementRule(const Contract& contract, const Call& call, std::size_t output,
              const Criteria& criteria, Use use = Use::stored);

  [[nodiscard]] const Tolerance& tolerance() const { return tolerance_; }
  [[nodiscard]] bool is_exact() const { return exact_; }
  /// Whether errors within the bound must also not lean one way.
  [[nodiscard]] bool forbids_bias() const;
  /// The format in which a kernel may have computed.
  [[nodiscard]] const FloatFormat& working_format() const { return working_; }

  /// Whether an element outside the function's domain may be anything.
  [[nodiscard]] bool excuses_domain() const { return is_standard_ && contract_.excuses_domain; }
  /// Whether no special allowance can apply, so that only the tolerance around the true value is
  /// accepted. For elements that are not marked ambiguous.
  [[nodiscard]] bool has_no_allowance(double grad, const Point& point, double factor) const;

  /// Overwrites `accepted`, whose storage is reused.
  void accept(double grad, const Point& point, Accepted& accepted) const;

  /// The reference result nearest to `got`, over all accepted roundings of the attributes.
  [[nodiscard]] double nearest_truth(double grad, const Point& point, double usual,
                                     double got) const;

  /// Whether two accepted results for equal inputs are one answer, up to rounding.
  [[nodiscard]] bool agree(double a, double b, double grad, const Accepted& accepted) const;

  /// `value`, `range` or `special`, for a result that is not accepted.
  [[nodiscard]] Kind classify(double grad, const Point& point, double got) const;

 private:
  // On which side of a kink a kernel may see a nearby operand: its true side, exactly on the kink,
  // or either side.
  enum class Side : std::uint8_t { own, tie, either };

  void add_other_constants(const Call& call);
  [[nodiscard]] ReferenceValue truth_at(const Point& point) const;
  template <class Predicate>
  [[nodiscard]] bool any_operand(const Point& point, const Predicate& is_met) const;
  [[nodiscard]] bool holds(double value) const;
  [[nodiscard]] bool is_exact_at(const ReferenceValue& truth) const;
  [[nodiscard]] Side side_of(const Point& point, double kink) const;
  [[nodiscard]] bool jumps_at(Point point, double kink) const;
  [[nodiscard]] bool has_sure_sign(const Point& point, const ReferenceValue& truth) const;
  [[nodiscard]] bool is_pole(const Point& point, const ReferenceValue& truth) const;
  [[nodiscard]] bool is_subnormal(std::size_t slot, double value) const;
  [[nodiscard]] bool is_excused(double grad, const Point& point, const ReferenceValue& truth) const;
  void add_interval(double low, double high, Accepted& accepted) const;
  void add_product(double grad, double factor, double terms, Accepted& accepted) const;
  void add_answers(double grad, const Point& point, const ReferenceValue& truth,
                   Accepted& accepted) const;
  void add_straight_branches(double grad, Point point, Accepted& accepted) const;
  void add_kink(double grad, Point point, double kink, Accepted& accepted) const;
  void add_allowances(double grad, const Point& point, const ReferenceValue& truth,
                      Accepted& accepted) const;
  void add_narrowed_answers(Point point, Accepted& accepted) const;
  void add_underflow(double grad, const Point& point, const ReferenceValue& truth,
                     Accepted& accepted) const;
  void add_neighbours(double grad, Point point, double result, Accepted& accepted) const;
  void add_flushed_answers(double grad, const Point& point, Accepted& accepted) const;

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
  FloatFormat stored_{};
  FloatFormat working_{};
  Tolerance tolerance_{};
  std::vector<std::size_t> tensor_operands_;
  // The call's attributes and scalars in each rounding that a kernel may use, if it differs from
  // the usual one.
  std::vector<Point> other_constants_;
  // The factors by which rounding the function's constant factor may scale every result.
  std::vector<double> scalings_;
  // Results and slopes below this may be lost to underflow.
  double underflow_ = 0;
  // For grad, then each operand: its smallest normal value (zero unless it is a floating tensor),
  // and whether the backend flushes its subnormals.
  std::array<double, kMaxOperands + 1> min_normal_{};
  std::array<bool, kMaxOperands + 1> flushes_{};
};

}  // namespace opsweep::elementwise
