// Judges each output of a batch norm against the reference's estimate.

#include <fmt/format.h>

#include <cmath>

#include "judge/judge.h"
#include "ops/batch_norm/operators.h"
#include "ops/batch_norm/reference.h"

namespace opsweep::batch_norm {
namespace {

using std::abs;

// Rules on each element of one output.
class OutputRule {
 public:
  OutputRule(const Arguments& args, const Reference& reference, Quantity quantity,
             const Criteria& criteria, OutputJudge& output)
      : args_(args),
        reference_(reference),
        quantity_(quantity),
        output_(output),
        tensor_(output.tensor()),
        format_(float_format(tensor_.dtype())),
        roundoff_(format_.epsilon() / 2),
        least_(format_.min_normal * (criteria.flushes(tensor_.dtype()) ? 1 : roundoff_)),
        profile_(criteria.profile) {}

  void judge() && {
    if (output_.errors() != nullptr) output_.group(channels());
    if (is_per_element(quantity_)) {
      std::array<float, kChunkElements> got{};
      std::int64_t start = 0;
      const auto read = [&](std::int64_t first, std::int64_t count) {
        tensor_.read(start = first, std::span(got).first(count));
      };
      for_each_element(args_, read, [&](auto position, auto group, double x, double grad) {
        judge_one({position, reference_.group(group), x, grad, got[position - start]});
      });
    } else {
      const std::vector<float> got = tensor_.values();
      for (std::int64_t i = 0; i < tensor_.size(); ++i) {
        judge_one({i, reference_.group(i), 0, 0, got[i]});
      }
    }
  }

 private:
  struct Item {
    std::int64_t position;
    const Group& group;
    double x;
    double grad;
    float got;
  };

  [[nodiscard]] ErrorMap::Grouping channels() const {
    ErrorMap::Grouping grouping{"channel", "channels", is_per_element(quantity_) ? args_.plane : 1,
                                args_.statistics};
    grouping.traits = {{"|mean|/std"}, {"inv_std"}, {"mean"}, {"scale"}};
    for (std::int64_t i = 0; i < args_.statistics; ++i) {
      const Group& group = reference_.group(i);
      const std::array values{abs(group.mean * group.inv_std), group.inv_std, group.mean,
                              group.scale};
      for (std::size_t k = 0; k < values.size(); ++k)
        grouping.traits[k].values.push_back(values[k]);
    }
    return grouping;
  }

  void judge_one(const Item& item) {
    const Estimate estimate = reference_.estimate(quantity_, item.group, item.x, item.grad);
    const double got = item.got;
    output_.moments().add(got, estimate.value);
    const double low = estimate.low - rounding(estimate.low);
    const double high = estimate.high + rounding(estimate.high);
    const double bound = got > estimate.value ? high - estimate.value : estimate.value - low;
    const double error = abs(got - estimate.value);
    const bool is_finite = std::isfinite(estimate.value);
    const bool is_right =
        is_finite ? (low <= got && got <= high) || is_right_overflow(got, low, high, estimate)
                  : is_right_for_non_finite(got, estimate);
    const bool is_poison = output_.poison().matches(item.got);

    std::optional<Kind> fault;
    if (is_poison && !is_right) {
      fault = Kind::unwritten;
    } else if (reference_.is_inconclusive(quantity_, item.group)) {
      // However wide the bound, no rounding makes a NaN while eps keeps the root above zero.
      const bool is_lost = is_finite && !is_right && std::isnan(got) && args_.eps > 0;
      if (!is_lost) return leave_open(item, "the first-order error bound does not hold");
      fault = classify(item);
    } else if (is_poison || (!is_right && is_excused(item, estimate))) {
      return output_.skip(item.position);
    } else if (!is_right) {
      fault = classify(item);
    } else if (std::isfinite(got) && error > estimate.telling_error + rounding(estimate.value)) {
      return leave_open(item, "it is far off, yet within the error bound");
    }
    const double ratio = error / bound;
    if (!fault && !(ratio > 0 && ratio <= 1)) return;
    output_.record({item.position, got, estimate.value, bound}, ratio, fault,
                   [&] { return inputs_of(item); });
  }

  [[nodiscard]] double rounding(double value) const { return roundoff_ * abs(value) + least_; }

  void leave_open(const Item& item, std::string_view why) {
    output_.leave_open(item.position, [&] {
      return fmt::format(
          "{}[{}] cannot be judged: {} (relative error up to {:.2g}, for {} values with "
          "mean={:.6g} "
          "inv_std={:.6g}){}",
          output_.name(), fmt::join(unravel(item.position, tensor_.shape()), ","), why,
          item.group.error, args_.values_per_statistic(), item.group.mean, item.group.inv_std,
          profile_ == Profile::standard ? "; the strict profile has a tighter one" : "");
    });
  }

  [[nodiscard]] bool is_right_overflow(double got, double low, double high,
                                       const Estimate& estimate) const {
    if (std::isnan(got)) return estimate.hides_non_finite && profile_ == Profile::standard;
    return std::isinf(got) && (got > 0 ? high : -low) > format_.max_finite;
  }

  [[nodiscard]] bool is_right_for_non_finite(double got, const Estimate& estimate) const {
    const bool is_lenient = profile_ == Profile::standard && estimate.hides_non_finite;
    if (std::isinf(estimate.value)) {
      // Whether infinities of both signs meet in a sum, and make NaN, depends on the formula.
      const bool has_sums = quantity_ != Quantity::y || !args_.uses_given_statistics();
      return got == estimate.value || (std::isnan(got) && (has_sums || is_lenient));
    }
    if (!std::isfinite(got)) return true;
    // 1 / sqrt(Inf) is zero, and a plain maximum or minimum may turn NaN into its other operand.
    if (quantity_ == Quantity::saved_inv_std) return got == 0;
    return is_lenient && (got == format_.round(args_.floor) || got == format_.round(args_.ceiling));
  }

  // Libraries differ on whether a gradient passes an activation at NaN, and on whether a blocked
  // infinite gradient is zero or NaN.
  [[nodiscard]] bool is_excused(const Item& item, const Estimate& estimate) const {
    if (!args_.has_activation || args_.direction != Direction::backward) return false;
    if (item.group.is_finite || !std::isfinite(estimate.value)) return false;
    return !std::isfinite(item.got) || !std::isfinite(estimate.high);
  }

  [[nodiscard]] Kind classify(const Item& item) const {
    const Group& group = item.group;
    const bool stands_alone = quantity_ == Quantity::y && args_.uses_given_statistics();
    const bool is_finite = stands_alone ? std::isfinite(item.x + group.mean) : group.is_finite;
    if (!is_finite || !std::isfinite(group.inv_std)) return Kind::special;
    // Formulas form sums of squares and cubes of inv_std in f32. Some keep the squares or the
    // variance in x's own type.
    const double widest = float_format(DType::f32).max_finite;
    const double own = float_format(args_.x.value().dtype()).max_finite;
    const auto count = static_cast<double>(args_.values_per_statistic());
    const double squares = stands_alone ? item.x * item.x : group.largest * group.largest * count;
    const double cube = std::pow(abs(group.inv_std), 3);
    const bool is_exposed = squares > (std::isfinite(item.got) ? widest : own) ||
                            group.variance > own || cube > widest || cube < 0x1p-126;
    return is_exposed ? Kind::range : Kind::value;
  }

  [[nodiscard]] NamedValues inputs_of(const Item& item) const {
    NamedValues inputs;
    if (quantity_ == Quantity::dx) inputs.emplace_back("grad", item.grad);
    if (is_per_element(quantity_)) inputs.emplace_back("x", item.x);
    inputs.insert(
        inputs.end(),
        {{"mean", item.group.mean}, {"inv_std", item.group.inv_std}, {"scale", item.group.scale}});
    return inputs;
  }

  const Arguments& args_;
  const Reference& reference_;
  Quantity quantity_;
  OutputJudge& output_;
  const Tensor& tensor_;
  FloatFormat format_;
  double roundoff_;  // uo
  double least_;     // t
  Profile profile_;
};

}  // namespace

void expect(const Call& call, Judge& judge) {
  const Arguments args(call);
  const Reference reference(args, judge.criteria());
  for (std::size_t i = 0; i < call.outputs.size() && !judge.is_settled(); ++i) {
    OutputJudge* const output = judge.output(i);
    if (output == nullptr) continue;
    const Quantity quantity = quantity_of(call.signature->outputs[i]);
    OutputRule(args, reference, quantity, judge.criteria(), *output).judge();
  }
  if (!reference.is_mostly_in_doubt()) return;
  judge.leave_open(
      "much of the gradient lies at a kink of the activation, where either slope is right");
}

}  // namespace opsweep::batch_norm
