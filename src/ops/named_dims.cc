// Operator's own shape rule, in which a case sizes each dimension by name: `M=4 K=64`.

#include <fmt/format.h>

#include <algorithm>

#include "ops/operator.h"
#include "opsweep/error.h"

namespace opsweep {
namespace {

DimId id_of(const Signature& signature, const std::string& name) {
  return std::ranges::find(signature.dims, name, &DimSpec::name) - signature.dims.begin();
}

// An axis that has an extent for a name gets an unnamed dimension.
OperandSpec operand_with(const Signature& signature, const std::vector<std::string>& names,
                         const std::optional<Shape>& given, Problem& problem) {
  std::vector<DimId> axes;
  for (const std::string& name : names) {
    std::optional<std::int64_t> extent = extent_in_name(name);
    if (is_derived_dim(name) && given && given->size() == names.size())
      extent = (*given)[axes.size()];
    axes.push_back(extent ? problem.unnamed_dim(*extent) : id_of(signature, name));
  }
  return problem.operand_of(axes);
}

// An extent comes from its own key, or else from the first input that has a shape, or else from
// the default.
Problem with_inputs(const Signature& signature, const GivenOperands& given) {
  std::vector<std::optional<std::int64_t>> extents(signature.dims.size());
  for (DimId dim = 0; dim < extents.size(); ++dim) {
    const auto size = given.sizes.find(signature.dims[dim].name);
    if (size != given.sizes.end()) extents[dim] = size->second.at(0);
  }
  const auto take = [&](std::size_t input, const std::optional<Shape>& shape) {
    const std::vector<std::string>& names = signature.inputs[input].dims;
    if (!given.dtypes[input] || !shape || shape->size() != names.size()) return;
    for (std::size_t d = 0; d < names.size(); ++d) {
      const DimId dim = id_of(signature, names[d]);
      if (dim < extents.size()) extents[dim] = extents[dim].value_or((*shape)[d]);
    }
  };
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) take(i, given.shapes[i]);
  take(signature.lead(), given.common_shape);

  Problem problem;
  for (DimId dim = 0; dim < extents.size(); ++dim) {
    const DimSpec& spec = signature.dims[dim];
    problem.dims.push_back(
        {spec.name, extents[dim].value_or(spec.default_extent), spec.is_reduced});
  }
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    std::optional<OperandSpec>& operand = problem.inputs.emplace_back();
    if (!given.dtypes[i]) continue;
    operand = operand_with(signature, input.dims, given.shapes[i], problem);
    if (!input.indexes.empty()) operand->indexes = id_of(signature, input.indexes);
  }
  return problem;
}

bool has_dim(const std::vector<std::optional<OperandSpec>>& operands, DimId dim) {
  return std::ranges::any_of(operands, [&](const std::optional<OperandSpec>& operand) {
    return operand && (std::ranges::count(operand->axes, dim) > 0 || operand->indexes == dim);
  });
}

bool is_of_an_output(const Signature& signature, const std::string& dim) {
  return std::ranges::any_of(signature.outputs, [&](const Output& output) {
    return std::ranges::count(output.dims, dim) > 0;
  });
}

}  // namespace

std::vector<std::string> Operator::size_keys() const {
  std::vector<std::string> keys;
  std::ranges::transform(signature_.dims, std::back_inserter(keys), &DimSpec::name);
  return keys;
}

// A line states derived extents too, so that it can be read without the operator's code.
Settings Operator::spell_sizes(const GivenOperands& given, const Attributes& values) const {
  const Problem problem = with_inputs(signature_, given);
  Settings settings;
  for (DimId id = 0; id < signature_.dims.size(); ++id) {
    const Dim& dim = problem.dims[id];
    if (has_dim(problem.inputs, id)) {
      settings.emplace_back(dim.name, std::to_string(dim.extent));
    } else if (is_of_an_output(signature_, dim.name)) {
      const std::int64_t extent = derive_extent(dim.name, problem, values).value_or(dim.extent);
      settings.emplace_back(dim.name, std::to_string(extent));
    }
  }
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const std::optional<Shape>& own = given.shapes[i];
    if (!problem.inputs[i] || !own || own == problem.inputs[i]->shape) continue;
    settings.emplace_back(signature_.inputs[i].name + ".shape", format_dims(*own));
  }
  return settings;
}

Problem Operator::infer(const GivenOperands& given, const Attributes& values) const {
  Problem problem = with_inputs(signature_, given);
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const std::optional<OperandSpec>& input = problem.inputs[i];
    if (!input) continue;
    const Input& declared = signature_.inputs[i];
    if (const std::optional<Shape>& own = given.shapes[i]; own && own != input->shape) {
      throw InvalidError(fmt::format("{} has shape {}, but its dimensions {} call for {}",
                                     declared.name, format_dims(*own),
                                     fmt::join(declared.dims, ","), format_dims(input->shape)));
    }
    const bool has_elements = element_count(input->shape) > 0;
    if (has_elements && input->indexes && problem.dims[*input->indexes].extent <= 0) {
      throw InvalidError(
          fmt::format("{} indexes {}, which is empty", declared.name, declared.indexes));
    }
  }
  for (DimId id = 0; id < signature_.dims.size(); ++id) {
    Dim& dim = problem.dims[id];
    if (has_dim(problem.inputs, id)) continue;
    if (is_of_an_output(signature_, dim.name)) {
      dim.extent = derive_extent(dim.name, problem, values).value_or(dim.extent);
    } else {
      dim = {.extent = 1};  // that of an absent input
    }
  }
  for (const Output& output : signature_.outputs) {
    problem.outputs.emplace_back(operand_with(signature_, output.dims, {}, problem));
  }
  return problem;
}

}  // namespace opsweep
