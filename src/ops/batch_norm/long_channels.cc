// Narrows the standard profile's bounds for long channels, whose worst case admits nearly anything.
// "Long channels" in docs/operators/batch-norm.md derives them.

#include <cmath>

#include "judge/summation.h"
#include "ops/batch_norm/reference.h"

namespace opsweep::batch_norm {
namespace {

using std::abs;

// For each group, the errors of the sums whose terms `terms_of(group, x, grad)` gives.
template <std::size_t kSums, class TermsOf>
std::vector<std::array<double, kSums>> errors_of_sums(const Arguments& args,
                                                      const TermsOf& terms_of) {
  const auto add_all = [&](auto& sums) {
    for_each_element(args, [&](auto, std::int64_t group, double x, double grad) {
      const std::array<double, kSums> terms = terms_of(group, x, grad);
      for (std::size_t k = 0; k < kSums; ++k) sums[group * kSums + k].add(terms[k]);
    });
  };
  std::vector<TermStatistics> statistics(args.statistics * kSums);
  add_all(statistics);
  std::vector<SumError> sums(statistics.begin(), statistics.end());
  add_all(sums);
  std::vector<std::array<double, kSums>> errors(args.statistics);
  for (std::size_t i = 0; i < sums.size(); ++i) errors[i / kSums][i % kSums] = sums[i].bound();
  return errors;
}

// The terms that may or may not pass an activation. Those that a kernel takes for the other side
// are chosen by x, so their sum is a random walk with the drift of each side.
struct DoubtfulTerms {
  // Hoeffding's inequality puts a walk that ever gets further below 1e-7.
  static constexpr double kWalkDeviations = 6;

  std::array<double, 4> by_side{};
  double squares = 0;

  void add(std::size_t side, double term) {
    by_side[side] += term;
    squares += term * term;
  }

  [[nodiscard]] double bound() const {
    double drift = 0;
    for (const double sum : by_side) drift += abs(sum);
    return drift + kWalkDeviations * std::sqrt(squares);
  }
};

}  // namespace

void Reference::tighten_statistics() {
  std::vector<std::array<double, 2>> errors(groups_.size());
  if (!args_.uses_given_statistics()) {
    errors = errors_of_sums<2>(args_, [&](std::int64_t index, double x, double /*grad*/) {
      const double centred = x - groups_[index].mean;
      return std::array{x, centred * centred};
    });
  }
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    Group& group = groups_[i];
    const auto [of_values, of_squares] = errors[i];
    const double share = of_squares == 0 ? 0 : of_squares / (count_ * group.variance);
    group.mean_error = std::min(
        group.mean_error, tree_growth_ * group.magnitude + of_values / count_ + 2 * underflow_);
    group.variance_growth = std::min(group.variance_growth, tree_growth_ + share);
    group.error = error_of(group);
  }
}

void Reference::tighten_gradients() {
  const auto normalised = [&](std::int64_t index, double x) {
    return (x - groups_[index].mean) * groups_[index].inv_std;
  };
  const auto errors = errors_of_sums<3>(args_, [&](std::int64_t index, double x, double incoming) {
    const double grad = through_activation(groups_[index], x, incoming).grad;
    return std::array{grad, grad * normalised(index, x), grad * x};
  });
  std::vector<std::array<DoubtfulTerms, 2>> doubtful(groups_.size());
  if (args_.has_activation) {
    for_each_element(args_, [&](auto, std::int64_t index, double x, double incoming) {
      const Passage passage = through_activation(groups_[index], x, incoming);
      if (passage.doubt == 0) return;
      doubtful[index][0].add(passage.side, incoming);
      doubtful[index][1].add(passage.side, incoming * normalised(index, x));
    });
  }
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    Group& group = groups_[i];
    if (!group.is_finite) continue;
    const auto [of_grads, of_centred, of_products] = errors[i];
    const double r = abs(group.inv_std);
    group.dbias_doubt = std::min(group.dbias_doubt, doubtful[i][0].bound());
    group.dscale_doubt = std::min(group.dscale_doubt, doubtful[i][1].bound());
    const double lost = count_ * underflow_;
    group.dbias_error =
        std::min(group.dbias_error, tree_growth_ * group.grad_size + of_grads + lost);
    // The mean's error shifts every h alike, and that of inv_std scales them alike. A kernel may
    // sum grad * x, and take the mean's share off afterwards.
    const double shared = group.error * (abs(group.dbias) + abs(group.dscale) + group.dbias_doubt +
                                         group.dscale_doubt);
    const double each =
        (tree_growth_ * (1 + group.magnitude * r) + 2 * underflow_ * r) * group.weighted_grad_size;
    const double summed = std::max(of_centred, r * (of_products + abs(group.mean) * of_grads));
    const double worst = growth_ * (1 + group.magnitude * r) + 2 * underflow_ * r;
    group.dscale_error =
        std::min(shared + each + summed + 2 * lost, worst * group.weighted_grad_size);
    group.dx_error = std::max(
        group.error, std::max(group.dbias_error, group.dscale_error) / group.weighted_grad_size);
  }
}

}  // namespace opsweep::batch_norm
