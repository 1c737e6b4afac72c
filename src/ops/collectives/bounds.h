#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "ops/collectives/collective.h"
#include "ops/comparison.h"

/// How far a result may be from the truth, where it is not unique. docs/collectives.md derives the
/// bounds.
namespace opsweep::collectives {

/// What the ranks of a group hold at one position.
struct Terms {
  // Of the finite terms.
  double sum = 0;
  double lost = 0;  ///< in rounding `sum`
  double positive = 0;
  double negative = 0;  ///< as a magnitude
  /// The largest power of two that divides all of them.
  double quantum = HUGE_VAL;
  std::int32_t nonzero = 0;
  // Of all but NaNs.
  bool has_nan = false;
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;

  void add(double term);
  [[nodiscard]] double result(Reduction reduction) const;
  [[nodiscard]] bool is_finite() const {
    return !has_nan && least > -HUGE_VAL && greatest < HUGE_VAL;
  }
};

/// The results that pass for one element.
struct Allowance {
  double value = 0;
  double lost = 0;
  double bound = 0;
  /// The bound would hide a typical term.
  bool is_blunt = false;
  // Results that cannot be called wrong, though they earn nothing.
  bool may_be_nan = false;
  bool may_rise_to_infinity = false;
  bool may_fall_to_infinity = false;
  double excused_from = HUGE_VAL;
  double excused_to = -HUGE_VAL;

  struct Ruling {
    std::optional<Kind> fault;
    bool is_skipped = false;
    /// The error as a share of the bound.
    double ratio = 0;
  };
  [[nodiscard]] Ruling rule_on(double got) const;
};

/// The rule for one call. A regrouped move is judged as the maximum of one term.
class Bounds {
 public:
  Bounds(const Collective& collective, DType dtype, const Criteria& criteria);

  [[nodiscard]] Allowance allow(const Terms& terms) const;

  /// For one block of a block float. `around` holds its terms from index `lead` on, and those of
  /// the elements that shared an exponent with them in x.
  void allow_block(std::span<const Terms> around, std::size_t lead,
                   std::span<Allowance> block) const;

 private:
  [[nodiscard]] double reach(const Terms& terms) const;
  [[nodiscard]] double accumulation_error(const Terms& terms) const;
  [[nodiscard]] double sum_bound(const Terms& terms) const;
  [[nodiscard]] double strict_block_bound(const Terms& terms, double top) const;
  [[nodiscard]] Allowance finish(const Terms& terms, double bound) const;

  Reduction reduction_;
  FloatFormat format_;
  FloatFormat accumulator_;
  bool is_strict_;
  bool flushes_;
  double block_roundings_;
};

}  // namespace opsweep::collectives
