#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

/// The error of a long sum in f32, from what its terms are like. "Long sums" in
/// docs/reference/judging.md derives the bound.
namespace opsweep {

/// Up to this many terms, the worst case of an f32 sum is far below one term, and serves as it is.
inline constexpr std::int64_t kMostShortTerms = 1024;

/// The largest power of two that divides a finite value other than zero.
inline double lowest_bit(double value) {
  const double magnitude = std::abs(value);
  const auto bits = std::bit_cast<std::uint64_t>(magnitude);
  const bool is_power_of_two = bits << 12 == 0;
  return is_power_of_two ? magnitude : magnitude - std::bit_cast<double>(bits & (bits - 1));
}

/// What a first pass learns about the terms of a sum, in row-major order.
class TermStatistics {
 public:
  /// Zeros round nothing, and infinities and NaNs have rules of their own, so they are left out.
  void add(double term) {
    if (term == 0 || !std::isfinite(term)) return;
    if (++count_ == 1) first_ = term;
    repeats_ += term == first_ ? 1 : 0;
    const double step = term - previous_;
    turns_ += step * last_step_ < 0 ? 1 : 0;
    last_step_ = step == 0 ? last_step_ : step;
    previous_ = term;
    sum_ += term;
    magnitude_ += std::abs(term);
    squares_ += term * term;
    largest_ = std::max(largest_, std::abs(term));
    largest_partial_ = std::max(largest_partial_, std::abs(sum_));
  }

  /// Widens `spread` to the root of the sum of squares of some groups' sums.
  void add_grouping(double group_squares) { squares_ = std::max(squares_, group_squares); }

  [[nodiscard]] double count() const { return static_cast<double>(count_); }
  [[nodiscard]] double largest() const { return largest_; }
  /// The size of a sum of such terms with random signs.
  [[nodiscard]] double spread() const { return std::sqrt(squares_); }
  /// No partial sum, in any order, is larger.
  [[nodiscard]] double reach() const { return (magnitude_ + std::abs(sum_)) / 2; }
  /// How large partial sums get in an order that is not chosen by the terms' values.
  [[nodiscard]] double peak() const;
  /// Whether the terms are constant, or rise or fall in long runs.
  [[nodiscard]] bool is_steady() const;
  /// Whether they are steady or take few values, so that they cannot be taken as random.
  [[nodiscard]] bool has_pattern() const;
  /// The error of any order, if every addition errs as far as it can.
  [[nodiscard]] double worst_error() const;

 private:
  std::int64_t count_ = 0;
  std::int64_t repeats_ = 0;
  std::int64_t turns_ = 0;
  double first_ = 0;
  double previous_ = 0;
  double last_step_ = 0;
  double sum_ = 0;
  double magnitude_ = 0;
  double squares_ = 0;
  double largest_ = 0;
  double largest_partial_ = 0;
};

/// Adding a term to a partial sum rounds the term to a multiple of that sum's ULP. A second pass
/// measures how far those roundings lean one way.
class SumError {
 public:
  explicit SumError(const TermStatistics& terms);

  void add(double term) {
    if (!std::isfinite(term)) return;
    std::array<double, kGrids>& residues = residues_[term < 0 ? 1 : 0];
    for (std::size_t k = 0; k < kGrids; ++k) {
      const double steps = term * steps_per_unit_[k];
      residues[k] += ((steps + kRounder) - kRounder) - steps;
    }
  }

  /// For additions that round to nearest.
  [[nodiscard]] double bound() const;
  /// Also for an accumulator that truncates once in 16 terms, as a matrix unit's does.
  [[nodiscard]] double bound_with_truncation() const;

 private:
  static constexpr std::size_t kGrids = 8;
  // Adding this leaves no fraction in a float64.
  static constexpr double kRounder = 0x1.8p52;

  TermStatistics terms_;
  std::array<double, kGrids> steps_per_unit_{};
  // In steps, for the positive terms and for the negative ones, which may be summed apart.
  std::array<std::array<double, kGrids>, 2> residues_{};
};

}  // namespace opsweep
