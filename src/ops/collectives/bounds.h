#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "judge/comparison.h"
#include "ops/collectives/collective.h"

/// Error bounds for collective results that have more than one right value.
/// docs/operators/collectives.md derives them.
namespace opsweep::collectives {

/// A summary of the values that the ranks of a group hold at one position.
struct Terms {
  // These fields cover the finite terms only.
  double sum = 0;
  double lost = 0;  ///< the rounding error of `sum`
  double positive = 0;
  double negative = 0;  ///< as a magnitude
  /// The largest power of two that divides all of them.
  double quantum = HUGE_VAL;
  std::int32_t nonzero = 0;
  // `least` and `greatest` cover all terms but NaNs.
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
  /// Set if the bound is so wide that losing a typical term would pass.
  bool is_blunt = false;
  // Results that are skipped: they count as neither right nor wrong.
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

/// The bounds for one call. A copy that regroups a block float's blocks is judged as the maximum of
/// one term.
class Bounds {
 public:
  Bounds(const Collective& collective, DType dtype, const Criteria& criteria);

  [[nodiscard]] Allowance allow(const Terms& terms) const;

  /// Sets the allowances for one block of a block float. `around` holds the block's terms from
  /// index `lead` on, surrounded by those of the elements that shared an exponent with them in x.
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
