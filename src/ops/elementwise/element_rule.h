#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "ops/elementwise/gradient.h"

/// The rule for one element. docs/judging.md derives each bound and allowance.
namespace opsweep::elementwise {

/// The least precision and the least range among the floating tensors. A block float counts as
/// bf16, the type that holds its values.
FloatFormat coarsest_format(const Operands& tensors);

inline double terms_of(const Slope& slope, Profile profile) {
  return profile == Profile::strict ? slope.stable_terms : slope.textbook_terms;
}

/// The bound on an ordinary element's error: the larger of some ULPs at the true result and some
/// ULPs at the sum of terms.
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

  /// `slack` widens the intervals.
  [[nodiscard]] bool contains(double got, double slack = 0) const;
  /// The largest finite magnitude in the intervals.
  [[nodiscard]] double reach() const;
};

class ElementRule {
 public:
  ElementRule(const GradientContract& contract, const Call& call, std::size_t output,
              const Criteria& criteria);

  [[nodiscard]] const Tolerance& tolerance() const { return tolerance_; }
  [[nodiscard]] bool is_exact() const { return exact_; }
  /// The format in which a kernel may have computed.
  [[nodiscard]] const FloatFormat& working_format() const { return working_; }

  /// Overwrites `accepted`, whose storage is reused.
  void accept(double grad, const Point& point, Accepted& accepted) const;

  /// Whether two accepted results for equal inputs are one answer, up to rounding.
  [[nodiscard]] bool agree(double a, double b, double grad, const Accepted& accepted) const;

  /// `value`, `range` or `special`, for a result that is not accepted.
  [[nodiscard]] Kind classify(double grad, const Point& point, double got) const;

 private:
  [[nodiscard]] Slope slope_at(const Point& point) const;
  [[nodiscard]] bool is_subnormal(std::size_t input, double value) const;
  [[nodiscard]] bool is_excused(double grad, const Point& point) const;
  void add_interval(double low, double high, Accepted& accepted) const;
  void add_product(double grad, double slope, double terms, Accepted& accepted) const;
  void add_answers(double grad, const Point& point, Accepted& accepted) const;
  void add_allowances(double grad, const Point& point, const Slope& slope,
                      Accepted& accepted) const;
  void add_flushed_answers(double grad, const Point& point, Accepted& accepted) const;

  const GradientContract& contract_;
  std::size_t output_;
  Profile profile_;
  bool exact_;
  bool packed_;
  bool flushes_output_;
  FloatFormat stored_{};
  FloatFormat working_{};
  Tolerance tolerance_{};
  std::vector<Kink> kinks_;
  // For each input: its smallest normal value (zero unless a floating tensor), and its flushing.
  std::array<double, kMaxOperands + 1> min_normal_{};
  std::array<bool, kMaxOperands + 1> flushes_{};
};

}  // namespace opsweep::elementwise
