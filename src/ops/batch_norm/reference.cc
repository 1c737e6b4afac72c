#include "ops/batch_norm/reference.h"

#include <cmath>

#include "judge/summation.h"
#include "support/text.h"

namespace opsweep::batch_norm {
namespace {

using std::abs;

// The bounds are first order in E, and say nothing once E is no longer small.
constexpr double kLargestError = 0.1;
constexpr double kLargestDoubt = 0.25;

Estimate around(double value, double bound, double telling_error = HUGE_VAL) {
  return {value, value - bound, value + bound, telling_error};
}

// A sum of terms with random signs has the size T. `doubt` is what the activation leaves open.
// However small the sum, a result that is off by a quarter of it and by more than any term earns
// nothing.
Estimate gradient_sum(const Group& group, double value, double rounding, double doubt) {
  const double size = std::max(abs(value), std::sqrt(group.weighted_grad_squares));
  // Statistics that are not finite leave every term open, by the contract and not by rounding.
  const bool is_open = !std::isfinite(group.mean * group.inv_std);
  const double far = is_open ? HUGE_VAL : std::max(abs(value) / 4, group.largest_weighted_grad);
  return around(value, rounding + doubt, std::min(kLargestError * size + doubt, far));
}

std::vector<float> values_of(const std::optional<Tensor>& tensor, std::int64_t count) {
  return tensor ? tensor->values() : std::vector<float>(count);
}

double underflow_of(const Arguments& args, const Criteria& criteria) {
  double underflow = 0x1p-149;
  for (const DType flushed : criteria.flushed) {
    bool is_used = flushed == DType::f32;
    for (const auto* operand :
         {&args.x, &args.grad, &args.scale, &args.bias, &args.mean, &args.variance}) {
      is_used |= *operand && (*operand)->dtype() == flushed;
    }
    if (is_used) underflow = std::max(underflow, float_format(flushed).min_normal);
  }
  return underflow;
}

}  // namespace

Quantity quantity_of(const Output& output) {
  using enum Quantity;
  static const NameTable<Quantity> names("output", {{"y", y},
                                                    {"dx", dx},
                                                    {"saved_mean", saved_mean},
                                                    {"saved_inv_std", saved_inv_std},
                                                    {"new_running_mean", new_running_mean},
                                                    {"new_running_var", new_running_var},
                                                    {"dscale", dscale},
                                                    {"dbias", dbias}});
  return names.parse(output.name);
}

std::vector<Group> measure_batch(const Arguments& args) {
  std::vector<Group> groups(args.statistics);
  const auto count = static_cast<double>(args.values_per_statistic());
  for_each_element(args, [&](auto, auto index, double x, double) { groups[index].mean += x; });
  for (Group& group : groups) group.mean /= count;
  for_each_element(args, [&](auto, auto index, double x, double) {
    Group& group = groups[index];
    group.variance += (x - group.mean) * (x - group.mean);
  });
  for (Group& group : groups) {
    group.variance /= count;
    group.inv_std = 1 / std::sqrt(group.variance + args.eps);
  }
  return groups;
}

Reference::Reference(const Arguments& args, const Criteria& criteria)
    : args_(args),
      profile_(criteria.profile),
      count_(static_cast<double>(args.values_per_statistic())),
      tree_growth_(kRoundoff * (kFixedRoundings + std::log2(count_))),
      growth_(profile_ == Profile::strict ? tree_growth_ : kRoundoff * (kFixedRoundings + count_)),
      underflow_(underflow_of(args, criteria)),
      x_format_(float_format(args.x.value().dtype())),
      groups_(args.uses_given_statistics() ? std::vector<Group>(args.statistics)
                                           : measure_batch(args)) {
  read_parameters();
  for_each_element(args, [&](auto, auto index, double x, double grad) {
    Group& group = groups_[index];
    group.largest = std::max(group.largest, abs(x));
    group.is_finite &= std::isfinite(x + grad);
  });
  const bool is_long = profile_ == Profile::standard && count_ > kMostShortTerms;
  if (is_long) tighten_statistics();
  if (args.direction != Direction::backward) return;
  sum_gradients();
  if (is_long) tighten_gradients();
}

double Reference::error_of(const Group& group) const {
  return group.variance_growth + group.mean_error * abs(group.inv_std);
}

void Reference::read_parameters() {
  const std::int64_t count = args_.statistics;
  const std::vector<float> scale = values_of(args_.scale, count);
  const std::vector<float> bias = values_of(args_.bias, count);
  const std::vector<float> mean = values_of(args_.mean, count);
  const std::vector<float> variance = values_of(args_.variance, count);
  const std::vector<float> inv_std = values_of(args_.inv_std, count);
  for (std::int64_t i = 0; i < count; ++i) {
    Group& group = groups_[i];
    group.scale = scale[i];
    group.bias = bias[i];
    group.old_mean = mean[i];
    group.old_variance = variance[i];
    if (args_.uses_given_statistics()) {
      group.mean = mean[i];
      group.inv_std = args_.inv_std ? inv_std[i] : 1 / std::sqrt(variance[i] + args_.eps);
    }
    group.magnitude = std::sqrt(group.mean * group.mean + group.variance);
    group.mean_error = growth_ * group.magnitude + 2 * underflow_;
    group.variance_growth = growth_;
    group.error = error_of(group);
  }
}

void Reference::sum_gradients() {
  for_each_element(args_, [&](auto, auto index, double x, double incoming) {
    Group& group = groups_[index];
    const double h = (x - group.mean) * group.inv_std;
    const auto [grad, doubt, side] = through_activation(group, x, incoming);
    const double size = std::max(abs(grad), doubt) + underflow_ / growth_;
    const double weighted_size = size * (1 + abs(h));
    group.dbias += grad;
    // A blocked element may be left out of the sum, even if h is not finite.
    if (grad != 0 || !args_.has_activation) group.dscale += grad * h;
    group.grad_size += size;
    group.weighted_grad_size += weighted_size;
    group.weighted_grad_squares += weighted_size * weighted_size;
    group.doubtful_size += doubt;
    group.dscale_doubt += doubt * abs(h);
    group.largest_weighted_grad = std::max(group.largest_weighted_grad, weighted_size);
  });
  for (Group& group : groups_) {
    group.dbias_error = growth_ * group.grad_size;
    group.dscale_error = group.error * group.weighted_grad_size;
    group.dx_error = group.error;
    group.dbias_doubt = group.doubtful_size;
  }
}

Estimate Reference::before_activation(const Group& group, double x) const {
  const double h = (x - group.mean) * group.inv_std;
  // Given statistics are exact, but x and the mean may each be scaled before they are subtracted.
  const double h_error =
      args_.uses_given_statistics()
          ? abs(group.inv_std) *
                (kFixedRoundings * kRoundoff * (abs(x) + abs(group.mean)) + 2 * underflow_)
          : group.error * (1 + abs(h));
  return around(
      group.scale * h + group.bias,
      abs(group.scale) * h_error + 2 * kRoundoff * abs(group.bias) + underflow_ * (2 + abs(h)));
}

Reference::Passage Reference::through_activation(const Group& group, double x, double grad) const {
  if (!args_.has_activation) return {grad, 0};
  const Estimate y = before_activation(group, x);
  if (!std::isfinite(y.value)) return {0, abs(grad)};
  // The limits may be rounded to f32. Under standard, y may have been stored before the comparison.
  const FloatFormat format = profile_ == Profile::strict ? float_format(DType::f32) : x_format_;
  const auto is_near = [&](double limit) {
    return std::isfinite(limit) && y.low - format.ulp(limit) <= limit &&
           limit <= y.high + format.ulp(limit);
  };
  const bool passes = args_.floor < y.value && y.value < args_.ceiling;
  const bool is_at_floor = is_near(args_.floor);
  const bool is_doubtful = is_at_floor || is_near(args_.ceiling);
  if (is_doubtful && !std::isfinite(grad)) return {0, HUGE_VAL};
  return {passes ? grad : 0, is_doubtful ? abs(grad) : 0,
          (is_at_floor ? 0U : 2U) + (passes ? 1U : 0U)};
}

Estimate Reference::input_gradient(const Group& group, double x, double incoming) const {
  const double h = (x - group.mean) * group.inv_std;
  const auto [grad, doubt, side] = through_activation(group, x, incoming);
  const double factor = group.scale * group.inv_std;
  const double spread = (1 + abs(h)) * group.weighted_grad_size / count_;  // w B
  const double doubts = doubt + (group.dbias_doubt + abs(h) * group.dscale_doubt) / count_;
  return around(factor * (grad - (group.dbias + h * group.dscale) / count_),
                abs(factor) * (group.dx_error * (abs(grad) + 3 * spread) + doubts),
                abs(factor) * (kLargestError * (abs(grad) + spread) + doubts));
}

// Four roundings: of the momentum, of its complement, of a product and of the sum.
Estimate Reference::running(double old, double fresh, double fresh_error) const {
  const double f = args_.momentum;
  return around((1 - f) * old + f * fresh,
                f * fresh_error + 4 * kRoundoff * (std::max(f, 1 - f) * abs(old) + f * abs(fresh)) +
                    2 * underflow_);
}

Estimate Reference::estimate(Quantity quantity, const Group& group, double x, double grad) const {
  const double mean_error = group.mean_error;
  switch (quantity) {
    case Quantity::y: {
      const Estimate y = before_activation(group, x);
      if (!args_.has_activation) return y;
      const auto limit = [&](double v) { return std::clamp(v, args_.floor, args_.ceiling); };
      const double value = limit(y.value);
      if (std::isfinite(y.value)) return {value, limit(y.low), limit(y.high)};
      return {.value = value, .low = value, .high = value, .hides_non_finite = true};
    }
    case Quantity::dx: return input_gradient(group, x, grad);
    case Quantity::saved_mean: return around(group.mean, mean_error);
    case Quantity::saved_inv_std: return around(group.inv_std, group.error * group.inv_std);
    case Quantity::new_running_mean: return running(group.old_mean, group.mean, mean_error);
    case Quantity::new_running_var: {
      const double error = 2 * group.variance_growth * group.variance +
                           mean_error * (2 * std::sqrt(group.variance) + mean_error) + underflow_;
      const double unbiased = count_ / (count_ - 1);
      return running(group.old_variance, group.variance * unbiased, error * unbiased);
    }
    case Quantity::dscale:
      return gradient_sum(group, group.dscale, group.dscale_error, group.dscale_doubt);
    default: return gradient_sum(group, group.dbias, group.dbias_error, group.dbias_doubt);
  }
}

bool Reference::is_inconclusive(Quantity quantity, const Group& group) const {
  if (!group.is_finite) return false;
  switch (quantity) {
    case Quantity::y: return !args_.uses_given_statistics() && group.error > kLargestError;
    // Plain sums, which no ill condition of the variance touches.
    case Quantity::saved_mean:
    case Quantity::new_running_mean:
      return group.mean_error - 2 * underflow_ > kLargestError * group.magnitude;
    case Quantity::dbias:
      return (args_.has_activation && group.error > kLargestError) ||
             group.dbias_error > kLargestError * group.grad_size;
    case Quantity::dx: return group.dx_error > kLargestError;
    default: return group.error > kLargestError;
  }
}

bool Reference::is_mostly_in_doubt() const {
  double doubtful = 0;
  double all = 0;
  for (const Group& group : groups_) {
    if (!group.is_finite) continue;
    doubtful += group.doubtful_size;
    all += group.grad_size;
  }
  return doubtful > kLargestDoubt * all;
}

}  // namespace opsweep::batch_norm
