#include "ops/eigh/operators.h"

#include "ops/eigh/spectrum.h"

namespace opsweep::eigh {
namespace {

class Eigh final : public Operator {
 public:
  explicit Eigh(bool with_vectors)
      : Operator(make_signature(with_vectors)), with_vectors_(with_vectors) {}

  [[nodiscard]] std::vector<DefaultSuite> default_sweep() const override {
    return eigh::default_sweep(with_vectors_);
  }

  [[nodiscard]] std::vector<double> kinks(const Attributes& /*attributes*/) const override {
    return {};
  }

  // Only the eigenvalues are unique.
  [[nodiscard]] std::vector<double> reference(const Call& call, std::size_t output) const override {
    const WideEnvironment environment;
    const Problem problem(call);
    std::vector<double> values;
    if (output != 0 || problem.count() == 0) return values;
    for (std::int64_t index = 0; index < problem.batch; ++index) {
      const Hermitian a(problem, index);
      if (!a.is_finite) {
        values.insert(values.end(), problem.count(), std::numeric_limits<double>::quiet_NaN());
        continue;
      }
      const Spectrum spectrum(a, std::numeric_limits<double>::epsilon());
      for (std::int64_t k = problem.first; k < problem.last; ++k) {
        values.push_back(static_cast<double>(spectrum.at(k)));
      }
    }
    return values;
  }

  [[nodiscard]] bool may_reject(const Call& call, Profile profile) const override {
    const WideEnvironment environment;
    const Problem problem(call);
    if (profile == Profile::strict || problem.n == 0) return false;
    for (std::int64_t index = 0; index < problem.batch; ++index) {
      if (!Hermitian(problem, index).is_finite) return true;
    }
    return false;
  }

  [[nodiscard]] Comparison compare(const Call& call, const Criteria& criteria) const override {
    return eigh::compare(call, criteria);
  }

 private:
  bool with_vectors_;
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const bool with_vectors : {true, false})
    list.push_back(std::make_unique<Eigh>(with_vectors));
}

}  // namespace opsweep::eigh
