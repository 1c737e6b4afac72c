#include "kernels/elementwise_call.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "tensor/broadcast.h"

namespace opsweep {
namespace {

std::vector<std::size_t> memory_order(const Geometry& geometry) {
  std::vector<std::size_t> order(geometry.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t d) { return std::pair(-std::abs(geometry.strides()[d]), d); });
  return order;
}

void permute(const std::vector<std::size_t>& order, Operands& operands) {
  for (std::optional<Tensor>& tensor : operands) {
    if (!tensor) continue;
    Shape shape;
    Strides strides;
    for (const std::size_t d : order) {
      shape.push_back(tensor->shape()[d]);
      strides.push_back(tensor->geometry().strides()[d]);
    }
    tensor = Tensor(Geometry(shape, tensor->dtype(), {.strides = strides}), {tensor->address({})});
  }
}

}  // namespace

ElementwiseOperands arrange(Operands inputs, Operands outputs, const Shape& shape) {
  const std::int64_t size = element_count(shape);
  bool is_tiled = false;
  bool strided_alike = true;
  for (const Operands* operands : {&inputs, &outputs}) {
    for (const std::optional<Tensor>& tensor : *operands) {
      if (!tensor) continue;
      is_tiled |= tensor->geometry().is_tiled() && tensor->size() == size && size > 0;
      strided_alike &= tensor->geometry().placement().is_strided() && tensor->shape() == shape;
    }
  }
  const std::optional<Tensor>& leader =
      *std::ranges::find_if(outputs, &std::optional<Tensor>::has_value);
  if (strided_alike && !leader->geometry().is_contiguous()) {
    const std::vector<std::size_t> order = memory_order(leader->geometry());
    permute(order, inputs);
    permute(order, outputs);
  }
  Geometry whole =
      strided_alike || leader->shape() == shape ? leader->geometry() : Geometry(shape, DType::f32);
  return {std::move(inputs), std::move(outputs), std::move(whole), is_tiled};
}

ElementwiseOperands arrange(const Call& call, unsigned reads) {
  Operands inputs = call.inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if ((reads >> i & 1) == 0) inputs[i].reset();
  }
  return arrange(std::move(inputs), call.outputs, broadcast_shape(call.inputs));
}

float scalar_of(const Call& call, std::size_t input) {
  const Input& declared = call.signature->inputs[input];
  return static_cast<float>(call.attributes.contains(declared.name)
                                ? number(call.attributes, declared.name)
                                : declared.if_absent);
}

}  // namespace opsweep
