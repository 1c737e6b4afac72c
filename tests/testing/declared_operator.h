#pragma once

#include <memory>
#include <utility>

#include "ops/operator.h"

namespace opsweep::test {

/// A signature with named dimensions, for which any result is right.
class DeclaredOperator : public Operator {
 public:
  using Operator::Operator;
  void expect(const Call& /*call*/, Judge& /*judge*/) const override {}
};

inline std::shared_ptr<const Operator> declare(Signature signature) {
  return std::make_shared<DeclaredOperator>(std::move(signature));
}

/// `join(bias=None, x0, ...) -> y`: up to three matrices of widths of their own.
inline Signature join_signature() {
  Signature signature{
      .name = "join",
      .dims = {{"M", 2}, {"W#", 3}},
      .inputs = {{.name = "bias", .role = Role::parameter, .dims = {"M"}, .option = "biased"}},
      .outputs = {{.name = "y", .like = 1, .dims = {"M"}}}};
  signature.add_variadic({.name = "x", .dims = {"M", "W#"}}, {"count", AttributeType::size, 2.0},
                         3);
  return signature;
}

/// `lookup(table, ids) -> y`
inline Signature lookup_signature() {
  return {.name = "lookup",
          .dims = {{"V", 5}, {"M", 3}, {"D", 4}},
          .inputs = {{.name = "table", .dims = {"V", "D"}},
                     {.name = "ids", .role = Role::index, .dims = {"M"}, .indexes = "V"}},
          .outputs = {{.name = "y", .dims = {"M", "D"}}}};
}

}  // namespace opsweep::test
