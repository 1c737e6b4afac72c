#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>

#include "graph/builder.h"
#include "graph/compare.h"
#include "ops/graph/graph_operator.h"
#include "testing/tensors.h"

namespace opsweep::graph::test {

using opsweep::test::Floats;
using Doubles = std::vector<double>;
using Inputs = std::vector<NodeId>;
using Make = std::function<NodeId(Builder&, const Inputs&)>;

inline Tensor tensor_with(const Shape& shape, const Floats& values, DType dtype = DType::f32) {
  const Tensor tensor(Geometry(shape, dtype));
  tensor.write(0, values);
  return tensor;
}

inline Tensor indices_with(const Shape& shape, const std::vector<std::int64_t>& values) {
  const Tensor tensor(Geometry(shape, DType::i64));
  std::memcpy(tensor.address({}), values.data(), values.size() * sizeof(std::int64_t));
  return tensor;
}

inline Tensor normal(const Shape& shape, unsigned seed, DType dtype = DType::f32, float mean = 0) {
  opsweep::test::Random random(seed);
  std::normal_distribution<float> draw(mean);
  Floats values(element_count(shape));
  for (float& value : values) value = draw(random);
  return tensor_with(shape, values, dtype);
}

/// A graph of one output, with the tensors that it was made for.
struct Traced {
  Operands inputs;
  Reference reference;

  Traced(const std::vector<Tensor>& tensors, const Make& make)
      : inputs(tensors.begin(), tensors.end()) {
    Builder builder;
    Inputs ids;
    ids.reserve(tensors.size());
    for (const Tensor& each : tensors)
      ids.push_back(builder.input(std::ssize(ids), each.shape(), each.dtype()));
    reference.graph = std::make_shared<Graph>(builder.finish({make(builder, ids)}));
  }

  [[nodiscard]] Shape shape() const {
    return (*reference.graph)[reference.graph->outputs[0]].shape;
  }

  [[nodiscard]] Doubles truth() const {
    const Tensor values = true_values(reference, inputs)[0];
    const auto* first = reinterpret_cast<const double*>(values.address({}));
    return {first, first + values.size()};
  }

  /// The true values, times a factor.
  [[nodiscard]] Floats rounded(double factor = 1) const {
    Floats values;
    for (const double value : truth()) values.push_back(static_cast<float>(value * factor));
    return values;
  }

  [[nodiscard]] Comparison judge(const Tensor& result, const Criteria& criteria = {}) const {
    Call call{.inputs = inputs, .outputs = {result}};
    const auto op =
        operator_for_call({reference}, std::vector<std::string>(inputs.size(), "x"), {"y"}, call);
    call.signature = &op->signature();
    return op->compare(call, criteria);
  }

  /// For a result of the first input's dtype.
  [[nodiscard]] Comparison judge(const Floats& values, const Criteria& criteria = {}) const {
    return judge(tensor_with(shape(), values, inputs[0].value().dtype()), criteria);
  }
};

/// "pass", "inconclusive", or the kind of failure.
inline std::string status(const Comparison& found) {
  return found.kind             ? std::string(opsweep::to_string(*found.kind))
         : found.reason.empty() ? "pass"
                                : "inconclusive";
}

inline NodeId softmax(Builder& b, NodeId x) {
  const DType dtype = b.dtype(x);
  const Axes last{std::ssize(b.shape(x)) - 1};
  const NodeId e =
      b.apply("exp", {b.apply("subtract", {x, b.reduce("max", x, last, dtype)}, dtype)}, dtype);
  return b.apply("divide", {e, b.reduce("sum", e, last, dtype)}, dtype);
}

inline NodeId softmax_of(Builder& b, const Inputs& in) { return softmax(b, in[0]); }
inline NodeId matmul_of(Builder& b, const Inputs& in) {
  return b.matmul(in[0], in[1], b.dtype(in[0]));
}

}  // namespace opsweep::graph::test
