#include "ops/one_shape.h"

#include <fmt/format.h>

#include <algorithm>

#include "opsweep/error.h"
#include "tensor/broadcast.h"

namespace opsweep {
namespace {

void check_broadcast(const Signature& signature, const Problem& problem, const Shape& shape) {
  std::optional<Shape> whole = Shape();
  std::vector<std::size_t> own;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    if (!problem.inputs[i] || !signature.inputs[i].has_own_shape) continue;
    own.push_back(i);
    if (whole) whole = broadcast_shape(*whole, problem.inputs[i]->shape);
  }
  if (whole == shape) return;
  std::string shapes;
  for (const std::size_t i : own) {
    shapes += fmt::format("{}{} has shape {}", shapes.empty() ? "" : " and ",
                          signature.inputs[i].name, format_dims(problem.inputs[i].value().shape));
  }
  if (!whole) throw InvalidError(shapes + ", which do not broadcast");
  if (signature.inputs[0].has_own_shape) {
    throw InvalidError(fmt::format("the inputs broadcast to {}, but shape is {}",
                                   format_dims(*whole), format_dims(shape)));
  }
  throw InvalidError(fmt::format("{}, which calls for {}, but {} has shape {}", shapes,
                                 format_dims(*whole), signature.inputs[0].name,
                                 format_dims(shape)));
}

}  // namespace

Shape OneShapeOperator::shape_of(const GivenOperands& given) const {
  if (const auto size = given.sizes.find("shape"); size != given.sizes.end()) return size->second;
  std::optional<Shape> whole;
  for (std::size_t i = 0; i < given.shapes.size(); ++i) {
    const Input& input = signature().inputs[i];
    const std::optional<Shape>& shape = given.shapes[i];
    if (!shape || is_parameter(input.role)) continue;
    // A gradient has the whole shape, whatever the other operands broadcast to.
    if (!input.has_own_shape) return *shape;
    if (whole != shape) whole = broadcast_shape(whole.value_or(Shape()), *shape).value_or(*shape);
  }
  return whole ? *whole : given.common_shape.value_or(default_shape_);
}

Settings OneShapeOperator::spell_sizes(const GivenOperands& given,
                                       const Attributes& /*values*/) const {
  const Shape shape = shape_of(given);
  Settings settings{{"shape", format_dims(shape)}};
  for (std::size_t i = 0; i < given.shapes.size(); ++i) {
    const Input& input = signature().inputs[i];
    const std::optional<Shape>& own = given.shapes[i];
    if (!input.has_own_shape || !given.dtypes[i] || !own || own == shape) continue;
    settings.emplace_back(input.name + ".shape", format_dims(*own));
  }
  return settings;
}

Problem OneShapeOperator::infer(const GivenOperands& given, const Attributes& /*values*/) const {
  const Shape shape = shape_of(given);
  element_count(shape);
  Problem problem;
  const OperandSpec whole = problem.add_dims(shape);
  problem.inputs.resize(given.shapes.size());
  problem.outputs.resize(signature().outputs.size());
  std::ranges::fill(problem.outputs, whole);
  bool has_broadcast = false;
  for (std::size_t i = 0; i < given.shapes.size(); ++i) {
    if (!given.dtypes[i]) continue;
    OperandSpec& input = problem.inputs[i].emplace(whole);
    const std::optional<Shape>& own = given.shapes[i];
    if (!signature().inputs[i].has_own_shape || !own || own == shape) continue;
    input.shape = *own;
    input.axes.erase(input.axes.begin(),
                     input.axes.end() - std::min(std::ssize(*own), std::ssize(shape)));
    has_broadcast = input.is_broadcast = true;
  }
  if (has_broadcast) check_broadcast(signature(), problem, shape);
  return problem;
}

}  // namespace opsweep
