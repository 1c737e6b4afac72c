#include "ops/collectives/operators.h"

#include <fmt/format.h>

#include "ops/collectives/reference.h"
#include "ops/collectives/signatures.h"
#include "ops/one_shape.h"
#include "ops/sweep_space.h"
#include "opsweep/error.h"

namespace opsweep::collectives {
namespace {

class CollectiveOperator final : public OneShapeOperator {
 public:
  explicit CollectiveOperator(const Signature& signature)
      : OneShapeOperator(signature, {96, 96}), operation_(operation_of(signature)) {}

  [[nodiscard]] Cost cost(const Problem& problem) const override {
    return {static_cast<double>(element_count(problem.outputs[0].value().shape))};
  }

  [[nodiscard]] RankTwins twins(const Problem& problem, std::int64_t rank) const override {
    const Collective collective(operation_, problem.inputs[0].value().shape, problem.attributes);
    return {collective.first_with_input_of(rank), collective.first_with_result_of(rank)};
  }

  [[nodiscard]] SweepSpace sweep_space() const override {
    return collectives::sweep_space(operation_);
  }

  [[nodiscard]] std::optional<Tensor> reference(const Call& call, std::size_t output,
                                                const ChunkReader& ranks) const override {
    const Collective collective(call);
    RankInputs inputs(call.inputs[0].value().geometry(), ranks);
    return Reference(collective, call.rank.value_or(output), inputs).tensor();
  }

  void expect(const Call& call, Judge& judge) const override { collectives::expect(call, judge); }

 private:
  void settle(const GivenOperands& given, Attributes& values) const override {
    collectives::settle(operation_, shape_of(given), values);
  }

  // An axis of y whose length differs from that of x is a dimension of its own.
  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override {
    Problem problem = OneShapeOperator::infer(given, values);
    const Collective collective(operation_, shape_of(given), values);
    const DType dtype = given.dtypes[0].value();
    if (is_complex(dtype) && collective.reduction.value_or(Reduction::sum) != Reduction::sum) {
      throw InvalidError(
          fmt::format("{} has no order, so reduce_type must be sum", to_string(dtype)));
    }
    OperandSpec& y = problem.outputs[0].value();
    for (std::size_t d = 0; d < y.shape.size(); ++d) {
      if (y.shape[d] == collective.output_shape[d]) continue;
      y.shape[d] = collective.output_shape[d];
      y.axes[d] = problem.add_dims({y.shape[d]}).axes[0];
    }
    return problem;
  }

  Operation operation_;
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const Signature& signature : signatures()) {
    list.push_back(std::make_unique<CollectiveOperator>(signature));
  }
}

}  // namespace opsweep::collectives
