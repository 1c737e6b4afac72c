#include "ops/elementwise/bias.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

namespace opsweep::elementwise {
namespace {

// Fair votes reach 99% of 200 with a probability below 10^-55.
constexpr std::ptrdiff_t kQuorum = 200;
constexpr double kMajority = 0.99;
// Correct rounding misrounds nothing, yet can lean: exp(-tiny) always rounds up to 1. Truncation
// misrounds half of its results.
constexpr double kMisroundedShare = 0.25;
// A result this close is as good as exact, and abstains.
constexpr double kAbstainingUlps = 1.0 / 64;

}  // namespace

void BiasVote::add(double factor, double truth, double got, double ulp) {
  const double error = got - truth;
  if (std::abs(error) < kAbstainingUlps * ulp) return;
  ballots_.push_back({static_cast<float>(factor), error > 0, (error > 0) == (truth > 0),
                      std::abs(error) > ulp / 2});
}

std::optional<std::string> BiasVote::leaning() const {
  if (std::ranges::none_of(ballots_, &Ballot::misrounded)) return std::nullopt;
  // One vote for each factor that f32 tells apart, or one rounded constant would look like a trend.
  std::vector<Ballot> votes;
  std::unordered_set<float> factors(ballots_.size());
  // So many votes against a direction deny it the majority, however the rest fall.
  const double dissent = (1 - kMajority) * static_cast<double>(ballots_.size()) + 1;
  std::array<double, 2> by_height{};
  std::array<double, 2> by_size{};
  for (const Ballot& ballot : ballots_) {
    if (!factors.insert(ballot.factor).second) continue;
    votes.push_back(ballot);
    ++by_height[ballot.too_high];
    ++by_size[ballot.too_large];
    if (std::min(std::ranges::min(by_height), std::ranges::min(by_size)) > dissent)
      return std::nullopt;
  }
  const auto share = [&](bool Ballot::* choice) {
    return static_cast<double>(std::ranges::count_if(votes, choice)) /
           static_cast<double>(votes.size());
  };
  if (std::ssize(votes) < kQuorum || share(&Ballot::misrounded) < kMisroundedShare) {
    return std::nullopt;
  }
  const double large = share(&Ballot::too_large);
  const double high = share(&Ballot::too_high);
  for (const auto& [part, direction] : {std::pair{1 - large, "toward zero"},
                                        {large, "away from zero"},
                                        {1 - high, "downward"},
                                        {high, "upward"}}) {
    if (part < kMajority) continue;
    return fmt::format("{:.1f}% of the errors at {} distinct values lean {}", 100 * part,
                       votes.size(), direction);
  }
  return std::nullopt;
}

}  // namespace opsweep::elementwise
