#include "ops/batch_norm/operators.h"

#include <fmt/format.h>

#include "ops/batch_norm/reference.h"
#include "ops/one_shape.h"
#include "ops/sweep_space.h"
#include "opsweep/error.h"
#include "support/float_environment.h"

namespace opsweep::batch_norm {
namespace {

void check_attributes(const Attributes& values) {
  const double eps = number(values, "eps");
  if (eps < 0) throw InvalidError("eps must not be negative");
  if (std::isinf(eps)) throw InvalidError("eps must be finite");
  const double momentum = number_or(values, "momentum", 0);
  if (momentum < 0 || momentum > 1) throw InvalidError("momentum must be from 0 to 1");
  const double floor = number_or(values, "min_val", 0);
  const double ceiling = number_or(values, "max_val", floor);
  if (ceiling < floor) throw InvalidError(fmt::format("max_val {} is below {}", ceiling, floor));
  if (floor == HUGE_VAL || ceiling == -HUGE_VAL) {
    throw InvalidError("min_val and max_val leave no finite value");
  }
}

class BatchNorm final : public OneShapeOperator {
 public:
  explicit BatchNorm(Direction direction)
      : OneShapeOperator(make_signature(direction), {4, 8, 6, 5}), direction_(direction) {}

  [[nodiscard]] SweepSpace sweep_space() const override {
    return batch_norm::sweep_space(direction_);
  }

  [[nodiscard]] std::vector<double> derive(const Call& call, std::size_t input) const override {
    const std::string& name = signature().inputs[input].name;
    const auto member = name.ends_with("mean")  ? &Group::mean
                        : name == "running_var" ? &Group::variance
                                                : &Group::inv_std;
    std::vector<double> values;
    std::ranges::transform(measure_batch(Arguments(call)), std::back_inserter(values), member);
    return values;
  }

  [[nodiscard]] std::optional<Tensor> reference(const Call& call, std::size_t output,
                                                const ChunkReader& /*ranks*/) const override {
    const CleanFloatEnvironment environment;
    const Arguments args(call);
    const Reference reference(args, {Profile::strict});
    const Quantity quantity = quantity_of(signature().outputs[output]);
    std::vector<double> values;
    const auto add = [&](std::int64_t, std::int64_t group, double x, double grad) {
      values.push_back(reference.estimate(quantity, reference.group(group), x, grad).value);
    };
    if (is_per_element(quantity)) {
      for_each_element(args, add);
    } else {
      for (std::int64_t group = 0; group < args.statistics; ++group) add(0, group, 0, 0);
    }
    return tensor_of_doubles(call.outputs[output].value().shape(), std::move(values));
  }

  void expect(const Call& call, Judge& judge) const override { batch_norm::expect(call, judge); }

 private:
  // The plain case has `eps` alone, so a backend that knows no other attribute can run it.
  void settle(const GivenOperands& /*given*/, Attributes& values) const override {
    if (has_choice(values, "mode", "spatial")) values.erase("mode");
    if (has_choice(values, "activation", "none")) values.erase("activation");
    if (has_choice(values, "activation", "clamp")) {
      values.try_emplace("min_val", -1.0);
      values.try_emplace("max_val", 1.0);
      return;
    }
    values.erase("min_val");
    values.try_emplace("max_val", 6.0);
    if (!has_choice(values, "activation", "clip")) values.erase("max_val");
  }

  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override {
    check_attributes(values);
    Problem problem = OneShapeOperator::infer(given, values);
    const Shape shape = shape_of(given);
    if (shape.size() < 2) {
      throw InvalidError(fmt::format("x needs a batch and a channel dimension, but has shape {}",
                                     format_dims(shape)));
    }
    const bool is_spatial = !has_choice(values, "mode", "per_activation");
    std::vector<DimId> kept;
    for (DimId dim = 0; dim < shape.size(); ++dim) {
      problem.dims[dim].is_reduced = dim == 0 || (dim > 1 && is_spatial);
      if (!problem.dims[dim].is_reduced) kept.push_back(dim);
    }
    check_statistics(given, shape, reduction(problem).value());

    const OperandSpec parameter = problem.operand_of(std::move(kept));
    const std::vector<Input>& inputs = signature().inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_parameter(inputs[i].role) && problem.inputs[i]) problem.inputs[i] = parameter;
    }
    for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
      if (is_parameter(inputs[signature().outputs[i].like].role)) problem.outputs[i] = parameter;
    }
    return problem;
  }

  void check_statistics(const GivenOperands& given, const Shape& shape, std::int64_t count) const {
    if (direction_ == Direction::infer) {
      if (!given.options.contains("running") || !given.options.contains("saved")) return;
      throw InvalidError("give running statistics or saved ones, not both");
    }
    if (count > 1) return;
    throw InvalidError(
        fmt::format("shape {} has {} per statistic, and a variance needs more than one",
                    format_dims(shape), count == 1 ? "one value" : "no value"));
  }

  Direction direction_;
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const Direction direction : {Direction::train, Direction::infer, Direction::backward}) {
    list.push_back(std::make_unique<BatchNorm>(direction));
  }
}

}  // namespace opsweep::batch_norm
