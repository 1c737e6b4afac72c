#include "ops/problem.h"

#include <fmt/format.h>

#include <algorithm>

#include "opsweep/error.h"

namespace opsweep {

OperandSpec Problem::add_dims(const Shape& shape) {
  OperandSpec operand{shape};
  operand.axes.reserve(shape.size());
  dims.reserve(dims.size() + shape.size());
  for (const std::int64_t extent : shape) {
    operand.axes.push_back(dims.size());
    dims.push_back({.extent = extent});
  }
  return operand;
}

DimId Problem::unnamed_dim(std::int64_t extent) {
  const auto fits = [&](const Dim& dim) { return dim.name.empty() && dim.extent == extent; };
  const DimId found = std::ranges::find_if(dims, fits) - dims.begin();
  if (found == dims.size()) dims.push_back({.extent = extent});
  return found;
}

OperandSpec Problem::operand_of(std::vector<DimId> axes) const {
  Shape shape;
  shape.reserve(axes.size());
  for (const DimId dim : axes) shape.push_back(dims.at(dim).extent);
  return {std::move(shape), std::move(axes)};
}

std::optional<MeshSpec> mesh_of(const Signature& signature, const Attributes& values) {
  const Attribute* sizes = signature.find_attribute(AttributeType::mesh);
  if (sizes == nullptr) return std::nullopt;
  MeshSpec spec{Mesh(integers(values, sizes->name))};
  const Attribute* along = signature.find_attribute(AttributeType::mesh_axis);
  if (along == nullptr || !values.contains(along->name)) return spec;
  const double axis = number(values, along->name);
  if (axis < 0 || axis >= static_cast<double>(spec.mesh.shape().size())) {
    throw InvalidError(fmt::format("{} {} has no {} {}", sizes->name,
                                   format_dims(spec.mesh.shape()), along->name, axis));
  }
  spec.cluster_axis = static_cast<std::size_t>(axis);
  return spec;
}

}  // namespace opsweep
