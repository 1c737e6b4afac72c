#include "ops/collectives/operators.h"

#include "ops/collectives/compare.h"
#include "ops/collectives/reference.h"
#include "ops/collectives/signatures.h"

namespace opsweep::collectives {
namespace {

// Its calls hold every rank's operands.
class CollectiveOperator final : public Operator {
 public:
  using Operator::Operator;

  [[nodiscard]] std::vector<DefaultSuite> default_sweep() const override {
    return collectives::default_sweep(operation_of(signature()));
  }

  [[nodiscard]] std::vector<double> kinks(const Attributes& /*attributes*/) const override {
    return {};
  }

  [[nodiscard]] std::vector<double> reference(const Call& call, std::size_t output) const override {
    const Collective collective(call);
    const ChunkReader reader = stored_inputs(call);
    RankInputs inputs(call.inputs[0]->geometry(), reader);
    const Tensor y = Reference(collective, static_cast<std::int64_t>(output), inputs).tensor();
    std::vector<double> values(is_complex(y.dtype()) ? 0 : y.size());
    if (!values.empty()) widen_plain(y.dtype(), y.address({}), y.size(), values.data());
    return values;
  }

  [[nodiscard]] Comparison compare(const Call& call, const Criteria& criteria) const override {
    return join(Collective(call), compare_ranks(call, criteria, {stored_inputs(call)}));
  }
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const Signature& signature : signatures()) {
    list.push_back(std::make_unique<CollectiveOperator>(signature));
  }
}

}  // namespace opsweep::collectives
