#include "ops/eigh/operators.h"

#include "ops/eigh/signatures.h"

namespace opsweep::eigh {
namespace {

class Eigh final : public Operator {
 public:
  explicit Eigh(bool with_vectors) : Operator(make_signature(with_vectors)) {}

  [[nodiscard]] std::vector<DefaultSuite> default_sweep() const override { return {}; }

  [[nodiscard]] std::vector<double> kinks(const Attributes& /*attributes*/) const override {
    return {};
  }

  [[nodiscard]] std::vector<double> reference(const Call& /*call*/,
                                              std::size_t /*output*/) const override {
    return {};
  }

  // There is no judge yet, so every case is inconclusive.
  [[nodiscard]] Comparison compare(const Call& /*call*/,
                                   const Criteria& /*criteria*/) const override {
    return {.elements = 1, .skipped = 1};
  }
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const bool with_vectors : {true, false})
    list.push_back(std::make_unique<Eigh>(with_vectors));
}

}  // namespace opsweep::eigh
