#include "ops/elementwise/gradient.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise/chunk_reference.h"
#include "ops/elementwise/rounded_screen.h"
#include "support/float_environment.h"
#include "tensor/chunks.h"

namespace opsweep::elementwise {
namespace {

class GradientOperator final : public Operator {
 public:
  explicit GradientOperator(GradientContract contract)
      : Operator(contract.signature), contract_(std::move(contract)) {}

  [[nodiscard]] std::vector<DefaultSuite> default_sweep() const override {
    return elementwise::default_sweep(contract_);
  }

  [[nodiscard]] std::vector<double> kinks(const Attributes& attributes) const override {
    std::vector<double> places;
    if (contract_.kinks == nullptr) return places;
    std::ranges::transform(contract_.kinks(make_point(signature(), attributes)),
                           std::back_inserter(places), &Kink::at);
    return places;
  }

  [[nodiscard]] std::vector<double> reference(const Call& call, std::size_t output) const override {
    const CleanFloatEnvironment environment;
    const auto chunk = std::make_unique<ChunkReference>(contract_, call, Profile::strict);
    std::vector<double> values;
    values.reserve(static_cast<std::size_t>(chunk->geometry().size()));
    for_each_chunk(chunk->geometry(), [&](std::int64_t first, std::int64_t count) {
      chunk->load(first, count);
      for (std::int64_t i = 0; i < count; ++i) {
        const double slope = chunk->slopes(output)[i];
        values.push_back(slope == 0 ? 0 : chunk->grad()[i] * slope);
      }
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
  GradientContract contract_;
};

}  // namespace

std::unique_ptr<const Operator> make_operator(GradientContract contract) {
  return std::make_unique<GradientOperator>(std::move(contract));
}

Point make_point(const Signature& signature, const Attributes& attributes) {
  Point point;
  for (std::size_t i = 0; i < signature.attributes.size(); ++i) {
    const Attribute& attribute = signature.attributes[i];
    const auto given = attributes.find(attribute.name);
    if (given == attributes.end()) continue;
    if (const auto* word = std::get_if<std::string>(&given->second)) {
      point.attributes.at(i) = static_cast<double>(std::ranges::find(attribute.choices, *word) -
                                                   attribute.choices.begin());
    } else {
      point.attributes.at(i) = std::get<double>(given->second);
    }
  }
  for (std::size_t i = 1; i < signature.inputs.size(); ++i) {
    const std::string& name = signature.inputs[i].name;
    if (attributes.contains(name)) point.operands.at(i - 1) = number(attributes, name);
  }
  return point;
}

}  // namespace opsweep::elementwise
