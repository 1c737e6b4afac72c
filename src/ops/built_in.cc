#include "ops/built_in.h"

#include <algorithm>
#include <unordered_map>

#include "ops/batch_norm/operators.h"
#include "ops/collectives/operators.h"
#include "ops/eigh/operators.h"
#include "ops/elementwise/operators.h"
#include "ops/layers/operators.h"
#include "ops/quantization/operators.h"
#include "ops/registry.h"

namespace opsweep {
namespace {

struct BuiltIn {
  std::shared_ptr<OperatorList> operators = std::make_shared<OperatorList>();
  std::unordered_map<std::string_view, Family> families;

  BuiltIn() {
    add(Family::elementwise, elementwise::add_operators);
    add(Family::batch_norm, batch_norm::add_operators);
    add(Family::eigh, eigh::add_operators);
    add(Family::collectives, collectives::add_operators);
    add(Family::layers, layers::add_operators);
    add(Family::quantization, quantization::add_operators);
    std::ranges::sort(*operators, {}, &Operator::name);
  }

  void add(Family family, void (*add_operators)(OperatorList&)) {
    add_operators(*operators);
    for (const auto& op : *operators) families.emplace(op->name(), family);
  }
};

const BuiltIn& built_in() {
  static const BuiltIn all;
  return all;
}

}  // namespace

Registry::Registry() : all_(built_in().operators) {}

std::string_view Registry::heading_of(const Operator& op) const {
  if (std::ranges::count(added_, op.name(), &Operator::name) > 0) return "Your operators";
  switch (family_of(op.name()).value()) {
    case Family::elementwise: return "Elementwise";
    case Family::batch_norm: return "Batch norm";
    case Family::eigh: return "Eigensolvers";
    case Family::collectives: return "Collectives";
    case Family::layers: return "Layers";
    case Family::quantization: return "Narrow formats";
  }
  return {};
}

std::optional<Family> family_of(std::string_view op) {
  const auto found = built_in().families.find(op);
  return found == built_in().families.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace opsweep
