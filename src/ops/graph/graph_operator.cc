#include "ops/graph/graph_operator.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/graph/default_sweep.h"
#include "ops/graph/families.h"

namespace opsweep::graph {
namespace {

std::string key_of(const Signature& signature, const Problem& problem) {
  std::string key;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const OperandSpec& input = problem.inputs[i].value();
    key += to_string(input.dtype);
    for (std::size_t d = 0; d < input.shape.size(); ++d) {
      if (!is_derived_dim(signature.inputs[i].dims[d])) key += fmt::format(" {}", input.shape[d]);
    }
    key += ';';
  }
  for (const auto& [name, value] : problem.attributes)
    key += fmt::format("{}={};", name, opsweep::to_string(value));
  return key;
}

// An axis that has turned out to differ from its dimension gets an unnamed one.
void set_shape(Problem& problem, OperandSpec& operand, const Shape& shape) {
  if (operand.shape.size() != shape.size()) operand = problem.add_dims(shape);
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (operand.shape[d] == shape[d]) continue;
    operand.shape[d] = shape[d];
    operand.axes[d] = problem.unnamed_dim(shape[d]);
  }
}

}  // namespace

GraphOperator::GraphOperator(Definition definition)
    : Operator(definition.signature),
      definition_(std::move(definition)),
      generator_(make_generator(*this)) {}

GraphOperator::~GraphOperator() = default;

std::shared_ptr<const Instance> GraphOperator::instance_of(const Problem& problem) const {
  std::string key = key_of(signature(), problem);
  if (const auto found = instances_.find(key); found != instances_.end()) return found->second;
  auto instance = std::make_shared<const Instance>(definition_.instantiate(problem));
  constexpr std::size_t kMostKeptNodes = 1 << 18;
  if (kept_nodes_ > kMostKeptNodes) {
    instances_.clear();
    kept_nodes_ = 0;
  }
  for (const Reference& each : instance->references) kept_nodes_ += each.graph->nodes.size();
  return instances_[std::move(key)] = std::move(instance);
}

std::shared_ptr<const Instance> GraphOperator::instance_of(const Call& call) const {
  const GivenOperands given = given_by(signature(), call.inputs);
  return instance_of(problem_of(given, complete(given, call.attributes)));
}

Problem GraphOperator::infer(const GivenOperands& given, const Attributes& values) const {
  Problem problem = Operator::infer(given, values);
  problem.attributes = values;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    problem.inputs[i].value().dtype = given.dtypes[i].value();
    element_count(problem.inputs[i]->shape);
    signature().check_dtype(signature().inputs[i], *given.dtypes[i]);
  }
  const std::shared_ptr<const Instance> instance = instance_of(problem);
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const Shape& shape = instance->shapes.at(i);
    if (given.shapes[i] && given.shapes[i] != shape) {
      throw InvalidError(fmt::format("{} has shape {}, but the reference calls for {}",
                                     signature().inputs[i].name, format_dims(*given.shapes[i]),
                                     format_dims(shape)));
    }
    set_shape(problem, *problem.inputs[i], shape);
  }
  const Graph& graph = *instance->references.at(0).graph;
  if (graph.outputs.size() != problem.outputs.size()) {
    throw InvalidError(fmt::format("the reference then has {} results, not {}",
                                   graph.outputs.size(), problem.outputs.size()));
  }
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    set_shape(problem, problem.outputs[i].value(), graph[graph.outputs[i]].shape);
  }
  return problem;
}

Cost GraphOperator::cost(const Problem& problem) const {
  return cost_of(*instance_of(problem)->references[0].graph);
}

SweepSpace GraphOperator::sweep_space() const { return graph::sweep_space(*this); }

Comparison GraphOperator::compare(const Call& call, const Criteria& criteria) const {
  return graph::compare(instance_of(call)->references, call, criteria);
}

std::optional<Tensor> GraphOperator::reference(const Call& call, std::size_t output,
                                               const ChunkReader& /*ranks*/) const {
  Reference one = instance_of(call)->references[0];
  one.graph = std::make_shared<Graph>(Graph{one.graph->nodes, {one.graph->outputs.at(output)}});
  return true_values(one, call.inputs)[0];
}

std::shared_ptr<const Operator> operator_for_call(std::vector<Reference> references,
                                                  const std::vector<std::string>& input_names,
                                                  const std::vector<std::string>& output_names,
                                                  const Call& call) {
  // Axes of one extent are taken for one dimension.
  Signature signature{.name = "reference", .dtypes = {}};
  const auto dims_of = [&](const Tensor& tensor) {
    std::vector<std::string> names;
    for (const std::int64_t extent : tensor.shape()) {
      const std::string& name = names.emplace_back(fmt::format("d{}", extent));
      if (std::ranges::count(signature.dims, name, &DimSpec::name) == 0)
        signature.dims.push_back({name, extent});
    }
    return names;
  };
  for (int dtype = 0; dtype < kDTypeCount; ++dtype)
    signature.dtypes.push_back(static_cast<DType>(dtype));
  Instance instance{std::move(references)};
  for (std::size_t i = 0; i < input_names.size(); ++i) {
    signature.inputs.push_back({.name = input_names[i], .dims = dims_of(call.inputs[i].value())});
    instance.shapes.push_back(call.inputs[i]->shape());
  }
  for (std::size_t i = 0; i < output_names.size(); ++i) {
    signature.outputs.push_back(
        {.name = output_names[i], .dims = dims_of(call.outputs[i].value())});
  }
  return std::make_shared<GraphOperator>(Definition{
      std::move(signature), {}, [instance](const Problem& /*problem*/) { return instance; }});
}

}  // namespace opsweep::graph
