#include "judge/summation.h"

#include "opsweep/dtype.h"

namespace opsweep {
namespace {

constexpr double kSumRoundoff = 0x1p-24;
// Of the random part of the error. The chance of more is below 1e-13.
constexpr double kDeviations = 8;
// Once for the terms, and once more for the sums of blocks of them.
constexpr double kLeanings = 2;
constexpr double kTermsPerTruncation = 16;

}  // namespace

// Random terms turn at two steps of three.
bool TermStatistics::is_steady() const { return 16 * turns_ <= count_; }

bool TermStatistics::has_pattern() const { return is_steady() || 64 * repeats_ >= count_; }

// A pattern may give one accumulator all the terms of one sign. A random walk seldom stays beyond
// twice its spread.
double TermStatistics::peak() const {
  if (has_pattern()) return reach();
  return std::min(reach(), std::max({largest_partial_, largest_, 2 * spread()}));
}

// A sum of k terms is at most the reach, and k times the largest term. This is the mean over k.
double TermStatistics::worst_error() const {
  if (count_ < 2) return 0;
  const double climb = std::max(reach() - 2 * largest_, 0.0);
  const double mean_partial = reach() - climb * climb / (2 * largest_ * (count() - 1));
  return std::expm1((count() - 1) * kSumRoundoff) * mean_partial;
}

// The first grid is that of the terms as they are. A kernel may scale them first, which puts the
// ULP anywhere up to 2 u of the sum, so the others sample that binade at irrational ratios.
SumError::SumError(const TermStatistics& terms) : terms_(terms) {
  const double peak = std::max(terms.peak(), float_format(DType::f32).min_normal);
  steps_per_unit_[0] = 1 / float_format(DType::f32).ulp(peak);
  for (std::size_t k = 1; k < kGrids; ++k) {
    const double shrinking = std::exp2((static_cast<double>(k) - 0.5) / (kGrids - 1));
    steps_per_unit_[k] = shrinking / (2 * kSumRoundoff * peak);
  }
}

double SumError::bound() const {
  if (terms_.is_steady()) return terms_.worst_error();
  double leaning = 0;
  for (std::size_t k = 0; k < kGrids; ++k) {
    const double steps = std::abs(residues_[0][k]) + std::abs(residues_[1][k]);
    leaning = std::max(leaning, steps / steps_per_unit_[k]);
  }
  // Each addition errs evenly within half a ULP, which is at most u of its result.
  const double deviation = kSumRoundoff * terms_.peak() * std::sqrt(terms_.count() / 3);
  return std::min(terms_.worst_error(), kDeviations * deviation + kLeanings * leaning);
}

// A truncation loses half a ULP on average. Partial sums climb to the peak, or wander by the
// spread.
double SumError::bound_with_truncation() const {
  const double mean_partial = std::min(terms_.peak(), terms_.peak() / 2 + terms_.spread());
  return bound() + terms_.count() / kTermsPerTruncation * kSumRoundoff * mean_partial;
}

}  // namespace opsweep
