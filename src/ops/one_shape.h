#pragma once

#include "ops/operator.h"

namespace opsweep {

/// An operator of any rank, whose cases give one `shape`. Every input has that shape, except those
/// that the operator derives from it, and those with a shape of their own, which broadcast to it.
class OneShapeOperator : public Operator {
 public:
  OneShapeOperator(Signature signature, Shape default_shape)
      : Operator(std::move(signature)), default_shape_(std::move(default_shape)) {}

  [[nodiscard]] std::vector<std::string> size_keys() const override { return {"shape"}; }
  [[nodiscard]] Settings spell_sizes(const GivenOperands& given,
                                     const Attributes& values) const override;

 protected:
  [[nodiscard]] Shape shape_of(const GivenOperands& given) const;
  /// A problem with one dimension for each axis of the shape, in which each input has the shape or
  /// its own, and each output the shape. Throws InvalidError if they do not broadcast to it.
  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override;

 private:
  Shape default_shape_;
};

}  // namespace opsweep
