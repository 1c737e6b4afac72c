#include "ops/elementwise/contract.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "judge/judge.h"
#include "ops/elementwise/chunk_reference.h"
#include "ops/elementwise/rounded_screen.h"
#include "ops/one_shape.h"
#include "ops/sweep_space.h"
#include "opsweep/error.h"
#include "support/float_environment.h"
#include "tensor/broadcast.h"
#include "tensor/chunks.h"

namespace opsweep::elementwise {
namespace {

// What the judge keeps for each element of a broadcast sum, as measured.
constexpr double kBytesPerSum = 80;

class ElementwiseOperator final : public OneShapeOperator {
 public:
  // The default shape lets `input=patterns` hold every 16-bit value.
  explicit ElementwiseOperator(Contract contract)
      : OneShapeOperator(contract.signature, {256, 256}), contract_(std::move(contract)) {}

  [[nodiscard]] const Contract& contract() const { return contract_; }

  [[nodiscard]] Cost cost(const Problem& problem) const override {
    Cost cost{.flops = size_of(problem)};
    for (const std::optional<OperandSpec>& output : problem.outputs) {
      if (!output || !output->is_broadcast) continue;
      cost.judge_bytes += kBytesPerSum * static_cast<double>(element_count(output->shape));
    }
    return cost;
  }

  // The most elements that share one of a broadcast operand.
  [[nodiscard]] std::optional<std::int64_t> reduction(const Problem& problem) const override {
    if (!contract_.broadcasts()) return std::nullopt;
    const auto whole = static_cast<std::int64_t>(size_of(problem));
    std::int64_t most = 1;
    for (const std::optional<OperandSpec>& input : problem.inputs) {
      if (input && whole > 0) most = std::max(most, whole / element_count(input->shape));
    }
    return most;
  }

  [[nodiscard]] SweepSpace sweep_space() const override {
    return elementwise::sweep_space(contract_);
  }

  [[nodiscard]] std::vector<double> kinks(const Attributes& attributes) const override {
    std::vector<double> places;
    contract_.for_each_kink(contract_.constants(attributes),
                            [&](double kink) { places.push_back(kink); });
    return places;
  }

  [[nodiscard]] std::vector<double> landmarks() const override { return contract_.landmarks; }

  [[nodiscard]] std::optional<Tensor> reference(const Call& call, std::size_t output,
                                                const ChunkReader& /*ranks*/) const override {
    const CleanFloatEnvironment environment;
    const auto chunk = std::make_unique<ChunkReference>(contract_, call, Profile::strict);
    const Tensor& tensor = call.outputs[output].value();
    const Broadcast broadcast(tensor.shape(), chunk->geometry().shape());
    std::vector<double> values(tensor.size());
    for_each_chunk(chunk->geometry(), [&](std::int64_t first, std::int64_t count) {
      chunk->load(first, count);
      broadcast.for_each(first, count, [&](std::int64_t i, std::int64_t own) {
        const double factor = chunk->factors(output)[i];
        values[own] += factor == 0 ? 0 : chunk->grad()[i] * factor;
      });
    });
    return tensor_of_doubles(tensor.shape(), std::move(values));
  }

  void expect(const Call& call, Judge& judge) const override {
    if (judge.criteria().lists_closest || !pass_if_rounded(contract_, call, judge)) {
      elementwise::expect(contract_, call, judge);
    }
  }

 private:
  static double size_of(const Problem& problem) {
    double size = 1;
    for (const Dim& dim : problem.dims) size *= static_cast<double>(dim.extent);
    return size;
  }

  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override {
    for (const auto& [key, value] : values) {
      const auto* real = std::get_if<double>(&value);
      if (real == nullptr || std::isfinite(*real) ||
          std::ranges::count(contract_.unbounded, key) > 0 ||
          std::ranges::count(signature().inputs, key, &Input::name) > 0) {
        continue;
      }
      throw InvalidError(
          fmt::format("{} must be finite, since it is a factor or an exponent", key));
    }
    if (contract_.broken_rule != nullptr) {
      if (const auto rule = contract_.broken_rule(values)) throw InvalidError(*rule);
    }
    Problem problem = OneShapeOperator::infer(given, values);
    // The gradient of an operand has that operand's shape.
    for (std::size_t i = 0; i < problem.outputs.size() && contract_.is_gradient(); ++i) {
      const std::optional<OperandSpec>& like = problem.inputs[signature().outputs[i].like];
      if (like && like->is_broadcast) problem.outputs[i] = like;
    }
    return problem;
  }

  Contract contract_;
};

}  // namespace

std::unique_ptr<const Operator> make_operator(Contract contract) {
  return std::make_unique<ElementwiseOperator>(std::move(contract));
}

const Contract& contract_of(const Operator& op) {
  return dynamic_cast<const ElementwiseOperator&>(op).contract();
}

Point Contract::constants(const Attributes& attributes) const {
  Point point{};
  for (std::size_t k = 0; k < operand_count(); ++k) {
    const std::string& name = signature.inputs[first_operand() + k].name;
    point[k] = attributes.contains(name) ? static_cast<float>(number(attributes, name)) : NAN;
  }
  std::ranges::copy(numbers_of(signature, attributes), point.begin() + operand_count());
  return point;
}

Point Contract::constants(const Call& call) const {
  Point point = constants(call.attributes);
  for (std::size_t i = first_operand(); i < call.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    if (!call.inputs[i] && !call.attributes.contains(input.name)) {
      point[i - first_operand()] = input.if_absent;
    }
  }
  return point;
}

std::vector<std::size_t> Contract::tensor_operands(const Call& call) const {
  std::vector<std::size_t> places;
  for (std::size_t i = first_operand(); i < call.inputs.size(); ++i) {
    if (call.inputs[i]) places.push_back(i - first_operand());
  }
  return places;
}

}  // namespace opsweep::elementwise
