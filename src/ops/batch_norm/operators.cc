#include "ops/batch_norm/operators.h"

#include "ops/batch_norm/reference.h"
#include "support/float_environment.h"

namespace opsweep::batch_norm {
namespace {

class BatchNorm final : public Operator {
 public:
  explicit BatchNorm(Direction direction)
      : Operator(make_signature(direction)), direction_(direction) {}

  [[nodiscard]] std::vector<DefaultSuite> default_sweep() const override {
    return batch_norm::default_sweep(direction_);
  }

  [[nodiscard]] std::vector<double> kinks(const Attributes& /*attributes*/) const override {
    return {};
  }

  [[nodiscard]] std::vector<double> derive(const Call& call, std::size_t input) const override {
    const std::string& name = signature().inputs[input].name;
    const auto member = name.ends_with("mean")  ? &Group::mean
                        : name == "running_var" ? &Group::variance
                                                : &Group::inv_std;
    std::vector<double> values;
    std::ranges::transform(measure_batch(Problem(call)), std::back_inserter(values), member);
    return values;
  }

  [[nodiscard]] std::vector<double> reference(const Call& call, std::size_t output) const override {
    const CleanFloatEnvironment environment;
    const Problem problem(call);
    const Reference reference(problem, {Profile::strict});
    const Quantity quantity = quantity_of(signature().outputs[output]);
    std::vector<double> values;
    const auto add = [&](std::int64_t, std::int64_t group, double x, double grad) {
      values.push_back(reference.estimate(quantity, reference.group(group), x, grad).value);
    };
    if (is_per_element(quantity)) {
      for_each_element(problem, add);
    } else {
      for (std::int64_t group = 0; group < problem.statistics; ++group) add(0, group, 0, 0);
    }
    return values;
  }

  [[nodiscard]] Comparison compare(const Call& call, const Criteria& criteria) const override {
    const CleanFloatEnvironment environment;
    return batch_norm::compare(call, criteria);
  }

 private:
  Direction direction_;
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const Direction direction : {Direction::train, Direction::infer, Direction::backward}) {
    list.push_back(std::make_unique<BatchNorm>(direction));
  }
}

}  // namespace opsweep::batch_norm
