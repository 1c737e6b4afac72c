// The builder's elementwise operations, reductions, scans and sorts.

#include <fmt/format.h>

#include <algorithm>

#include "graph/builder.h"
#include "graph/functions.h"
#include "tensor/broadcast.h"

namespace opsweep::graph {
namespace {

// Whether every value of one real type is a value of the other.
bool holds_all_of(DType wide, DType narrow) {
  if (narrow == DType::boolean || wide == narrow) return true;
  if (is_integral(wide)) {
    return is_integral(narrow) && wide != DType::u8 && element_bits(wide) > element_bits(narrow);
  }
  const FloatFormat format = float_format(wide);
  if (is_integral(narrow)) return format.precision >= element_bits(narrow);
  const FloatFormat other = float_format(narrow);
  return format.precision >= other.precision && format.max_finite >= other.max_finite;
}

}  // namespace

NodeId Builder::elementwise(Primitive primitive, std::vector<NodeId> operands, DType dtype,
                            std::string_view name) {
  Shape whole;
  for (const NodeId operand : operands)
    whole = broadcast_shape(whole, shape(operand)).value_or(whole);
  for (NodeId& operand : operands) operand = broadcast(operand, whole);
  if (primitive == Primitive::multiply && operands.size() == 2 && operands[0] == operands[1]) {
    return elementwise(Primitive::square, {operands[0]}, dtype);
  }
  return add({.primitive = primitive,
              .operands = std::move(operands),
              .shape = whole,
              .dtype = is_comparison(primitive) ? DType::boolean : dtype,
              .name = std::string(name)});
}

NodeId Builder::negate(NodeId x) {
  if ((*this)[x].primitive == Primitive::negate) return (*this)[x].operands[0];
  // Never fused, so that the negation of a node is found again wherever it is asked for.
  const bool was_fused = std::exchange(is_fused_, false);
  const NodeId negated = elementwise(Primitive::negate, {x}, dtype(x));
  is_fused_ = was_fused;
  return negated;
}

NodeId Builder::to_bool(NodeId x) {
  if (dtype(x) == DType::boolean) return x;
  return apply("not_equal", {x, constant(0, DType::i64)}, DType::boolean);
}

// As a plain comparison, an element that is itself the maximum would be undecided.
std::optional<NodeId> Builder::is_extreme(NodeId a, NodeId b) {
  NodeId extreme = b;
  while ((*this)[extreme].primitive == Primitive::view) extreme = (*this)[extreme].operands[0];
  const bool is_minimum = (*this)[extreme].primitive == Primitive::negate;
  const Node maximum = (*this)[is_minimum ? (*this)[extreme].operands[0] : extreme];
  if (maximum.primitive != Primitive::max || maximum.operands[0] != (is_minimum ? negate(a) : a)) {
    return std::nullopt;
  }
  const Shape whole = shape(a);
  if (broadcast_shape(whole, shape(b)) != whole) return std::nullopt;
  if (broadcast(b, whole) != broadcast(extreme, whole)) return std::nullopt;
  return add({Primitive::is_max, maximum.operands, whole, DType::boolean, maximum.axes});
}

NodeId Builder::apply(std::string_view name, std::vector<NodeId> operands, DType dtype) {
  using enum Primitive;
  const auto each = [&](NodeId (Builder::*change)(NodeId)) {
    for (NodeId& operand : operands) operand = (this->*change)(operand);
    return operands;
  };
  const auto opposite = [&](NodeId flag) {
    return elementwise(subtract, {this->constant(1, DType::boolean), flag}, DType::boolean);
  };
  if (name == "negate" && operands.size() == 1) return this->negate(operands[0]);
  if (name == "minimum") return this->negate(elementwise(maximum, each(&Builder::negate), dtype));
  if (name == "greater" || name == "greater_equal") {
    std::ranges::reverse(operands);
    return elementwise(name == "greater" ? less : less_equal, operands, dtype);
  }
  if (name == "equal" && operands.size() == 2) {
    if (const auto found = is_extreme(operands[0], operands[1])) return *found;
    if (const auto found = is_extreme(operands[1], operands[0])) return *found;
  }
  if (name == "not_equal") return opposite(apply("equal", operands, dtype));
  if (name == "logical_not" && operands.size() == 1) return opposite(to_bool(operands[0]));
  if (name == "logical_and") return elementwise(multiply, each(&Builder::to_bool), DType::boolean);
  if (name == "logical_or") {
    for (NodeId& operand : operands) operand = opposite(to_bool(operand));
    return opposite(elementwise(multiply, operands, DType::boolean));
  }
  if (name == "logical_xor") return apply("not_equal", each(&Builder::to_bool), dtype);
  if (name == "isnan" || name == "isinf") dtype = DType::boolean;
  if (const auto primitive = primitive_names().find(name);
      primitive && is_elementwise(*primitive)) {
    return elementwise(*primitive, std::move(operands), dtype);
  }
  return elementwise(function, std::move(operands), dtype, name);
}

NodeId Builder::cast(NodeId x, DType dtype) {
  if (dtype == DType::boolean) return to_bool(x);
  const DType own = this->dtype(x);
  const Primitive source = (*this)[before_reshapes(graph_, x)].primitive;
  if (!is_integral(dtype)) {
    const bool is_rounded = holds_all_of(dtype, own) && source != Primitive::constant;
    return is_rounded ? x : elementwise(Primitive::cast, {x}, dtype);
  }
  if (!is_integral(own)) x = elementwise(Primitive::function, {x}, dtype, "trunc");
  // Arithmetic may have left the range of its own type.
  const bool fits = dtype == DType::i64 || (own != dtype && holds_all_of(dtype, own)) ||
                    (dtype == DType::i32 && source == Primitive::argsort);
  if (fits) return x;
  return elementwise(Primitive::function, {x}, dtype, fmt::format("wrap_{}", to_string(dtype)));
}

NodeId Builder::reduce(std::string_view name, NodeId x, Axes axes, DType dtype) {
  if (name == "min") return negate(reduce("max", negate(x), axes, dtype));
  std::erase_if(axes, [&](std::int64_t axis) { return extent(x, axis) == 1; });
  std::ranges::sort(axes);
  if (axes.empty()) return x;
  Shape reduced = shape(x);
  double count = 1;
  for (const std::int64_t axis : axes)
    count *= static_cast<double>(std::exchange(reduced[axis], 1));
  if (name == "max") return add({Primitive::max, {x}, reduced, this->dtype(x), axes});
  if (name == "sum" || name == "mean") {
    return add({Primitive::sum, {x}, reduced, dtype, axes, {}, {}, name == "sum" ? 1 : 1 / count});
  }
  if (name != "prod") throw InvalidError(fmt::format("there is no reduction '{}'", name));
  if (count == 0) return broadcast(constant(1, dtype), reduced);
  for (const std::int64_t axis : axes) {
    x = slice(scan("prod", x, axis, dtype), axis, extent(x, axis) - 1, 1);
  }
  return x;
}

NodeId Builder::scan(std::string_view name, NodeId x, std::int64_t axis, DType dtype) {
  if (name == "min") return negate(scan("max", negate(x), axis, dtype));
  return add({primitive_names().parse(fmt::format("cum{}", name)), {x}, shape(x), dtype, {axis}});
}

NodeId Builder::ordered(Primitive primitive, NodeId x, std::int64_t axis, std::int64_t count,
                        bool is_descending, bool is_nan_first, std::string_view order) {
  static_cast<void>(extent(x, axis));
  Shape kept = shape(x);
  kept[axis] = count;
  return add({.primitive = primitive,
              .operands = {is_descending ? x : negate(x)},
              .shape = kept,
              .dtype = primitive == Primitive::sort ? dtype(x) : DType::i64,
              .axes = {axis},
              .number = is_nan_first ? 1.0 : -1.0,
              .name = std::string(order)});
}

NodeId Builder::sort(NodeId x, std::int64_t axis, std::int64_t count, bool is_descending) {
  const NodeId sorted = ordered(Primitive::sort, x, axis, count, is_descending, is_descending, {});
  return is_descending ? sorted : negate(sorted);
}

NodeId Builder::argsort(NodeId x, std::int64_t axis, std::int64_t count, bool is_descending,
                        std::string_view order) {
  return ordered(Primitive::argsort, x, axis, count, is_descending, is_descending, order);
}

NodeId Builder::argmax(NodeId x, std::int64_t axis, bool is_largest) {
  return ordered(Primitive::argsort, x, axis, 1, is_largest, true, "first");
}

}  // namespace opsweep::graph
