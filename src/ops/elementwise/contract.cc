#include "ops/elementwise/contract.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise/chunk_reference.h"
#include "ops/elementwise/rounded_screen.h"
#include "support/float_environment.h"
#include "tensor/broadcast.h"
#include "tensor/chunks.h"

namespace opsweep::elementwise {
namespace {

class ElementwiseOperator final : public Operator {
 public:
  explicit ElementwiseOperator(Contract contract)
      : Operator(contract.signature), contract_(std::move(contract)) {}

  [[nodiscard]] std::vector<DefaultSuite> default_sweep() const override {
    return elementwise::default_sweep(contract_);
  }

  [[nodiscard]] std::vector<double> kinks(const Attributes& attributes) const override {
    std::vector<double> places;
    contract_.for_each_kink(contract_.constants(attributes),
                            [&](double kink) { places.push_back(kink); });
    return places;
  }

  [[nodiscard]] std::vector<double> landmarks() const override { return contract_.landmarks; }

  [[nodiscard]] std::vector<double> reference(const Call& call, std::size_t output) const override {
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
    return values;
  }

  [[nodiscard]] Comparison compare(const Call& call, const Criteria& criteria) const override {
    const CleanFloatEnvironment environment;
    if (!criteria.lists_closest) {
      if (auto passed = pass_if_rounded(contract_, call, criteria)) return *passed;
    }
    return elementwise::compare(contract_, call, criteria);
  }

 private:
  Contract contract_;
};

}  // namespace

std::unique_ptr<const Operator> make_operator(Contract contract) {
  return std::make_unique<ElementwiseOperator>(std::move(contract));
}

Point Contract::constants(const Attributes& attributes) const {
  Point point{};
  for (std::size_t k = 0; k < operand_count(); ++k) {
    const std::string& name = signature.inputs[first_operand() + k].name;
    point[k] = attributes.contains(name) ? static_cast<float>(number(attributes, name)) : NAN;
  }
  std::ranges::copy(signature.numbers_of(attributes), point.begin() + operand_count());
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
