#include "ops/layers/sizes.h"

#include <algorithm>

#include "support/text.h"

namespace opsweep::layers {
namespace {

constexpr std::string_view kBatch = "batch";

}  // namespace

std::int64_t Sizer::Axis::divisor_in(const Attributes& values) const {
  if (divisor.empty()) return 1;
  const auto attribute = values.find(divisor);
  if (attribute == values.end()) return parse_integer(divisor);
  return static_cast<std::int64_t>(std::clamp(std::get<double>(attribute->second), 1.0, 0x1p30));
}

Sizer::Sizer(const Layer& layer, std::size_t first) : layer_(layer), first_(first) {
  for (const Parameter& parameter : layer.parameters) {
    Pattern& pattern = patterns_.emplace_back();
    if (parameter.axes.empty()) continue;
    for (const std::string_view axis : split(parameter.axes, ",")) {
      pattern.has_batch |= axis == "...";
      if (axis == "...") continue;
      const std::vector<std::string_view> parts = split(trim(axis, "?"), "/");
      pattern.axes.push_back(
          {id_of(parts[0]), axis.ends_with('?'), std::string(parts.size() > 1 ? parts[1] : "")});
    }
  }
}

DimId Sizer::id_of(std::string_view name) const {
  return std::ranges::find(layer_.dims, name, &Dimension::name) - layer_.dims.begin();
}

std::optional<std::vector<Sizer::Axis>> Sizer::axes_at(std::size_t parameter,
                                                       std::size_t rank) const {
  const Pattern& pattern = patterns_[parameter];
  std::vector<Axis> axes = pattern.axes;
  if (rank < axes.size()) {
    std::erase_if(axes, [](const Axis& axis) { return axis.is_optional; });
    if (layer_.parameters[parameter].broadcast_rank > 0)
      axes.erase(axes.begin(), axes.end() - static_cast<std::ptrdiff_t>(rank));
  }
  const bool fits = rank == axes.size() || (pattern.has_batch && rank > axes.size());
  return fits ? std::optional(std::move(axes)) : std::nullopt;
}

Shape Sizer::implied(std::size_t parameter, const Extents& extents,
                     const Attributes& values) const {
  const Pattern& pattern = patterns_[parameter];
  Shape shape;
  if (pattern.has_batch && extents[id_of(kBatch)]) shape.push_back(*extents[id_of(kBatch)]);
  for (const Axis& axis : pattern.axes)
    shape.push_back(extents[axis.dim].value_or(-1) / axis.divisor_in(values));
  const auto kept = static_cast<std::ptrdiff_t>(layer_.parameters[parameter].broadcast_rank);
  if (kept > 0) shape.erase(shape.begin(), shape.end() - kept);
  return shape;
}

// Sets the extents that are still open.
void Sizer::bind(std::size_t parameter, const Shape& shape, const Attributes& values,
                 Extents& extents) const {
  const std::optional<std::vector<Axis>> axes = axes_at(parameter, shape.size());
  if (!axes || layer_.parameters[parameter].broadcast_rank > 0) return;
  const std::size_t leading = shape.size() - axes->size();
  if (leading == 1 && !extents[id_of(kBatch)]) extents[id_of(kBatch)] = shape[0];
  for (std::size_t d = 0; d < axes->size(); ++d) {
    const Axis& axis = (*axes)[d];
    const double extent =
        static_cast<double>(shape[leading + d]) * static_cast<double>(axis.divisor_in(values));
    if (!extents[axis.dim]) extents[axis.dim] = std::clamp<double>(extent, 0, kMaxElements);
  }
}

// An extent comes from its own key, or else from the first operand that has a shape, or else from
// the dimension that it follows, or the default.
Sizer::Resolved Sizer::resolve(const GivenOperands& given, const Attributes& values) const {
  const std::size_t count = layer_.parameters.size();
  Resolved found{Extents(layer_.dims.size()), std::vector<std::optional<Shape>>(count)};
  Extents& extents = found.extents;
  for (const auto& [name, size] : given.sizes) extents.at(id_of(name)) = size.at(0);
  for (std::size_t i = 0; i < count; ++i) {
    if (given.dtypes[first_ + i]) found.shapes[i] = given.shapes[first_ + i];
    if (found.shapes[i]) bind(i, *found.shapes[i], values, extents);
  }
  if (given.common_shape) bind(0, *given.common_shape, values, extents);
  const bool has_free_batch = std::ranges::any_of(patterns_, &Pattern::has_batch);
  for (DimId id = 0; id < extents.size(); ++id) {
    const Dimension& dim = layer_.dims[id];
    if (extents[id] || (has_free_batch && dim.name == kBatch)) continue;
    extents[id] = dim.follows.empty() ? dim.usual : extents[id_of(dim.follows)];
  }
  Extents used(extents.size());
  for (std::size_t i = 0; i < count; ++i) {
    if (!given.dtypes[first_ + i]) continue;
    if (!found.shapes[i]) found.shapes[i] = implied(i, extents, values);
    bind(i, *found.shapes[i], values, used);
  }
  for (DimId id = 0; id < extents.size(); ++id) {
    if (!used[id] || (has_free_batch && id == id_of(kBatch))) extents[id] = used[id];
  }
  return found;
}

Shape Sizer::first_shape(const GivenOperands& given) const {
  if (const auto size = given.sizes.find("shape"); size != given.sizes.end()) return size->second;
  if (given.shapes[first_]) return *given.shapes[first_];
  if (given.common_shape) return *given.common_shape;
  Shape usual;
  std::ranges::transform(layer_.sweep.shapes.at(0), std::back_inserter(usual), &SweptDim::usual);
  return usual;
}

Settings Sizer::spell(const GivenOperands& given, const Attributes& values) const {
  Settings settings;
  const auto say_shape = [&](std::size_t i, const Shape& shape) {
    settings.emplace_back(layer_.parameters[i].name + ".shape", format_dims(shape));
  };
  if (layer_.dims.empty()) {
    const Shape shape = first_shape(given);
    settings.emplace_back("shape", format_dims(shape));
    for (std::size_t i = 0; i < layer_.parameters.size(); ++i) {
      const std::optional<Shape>& own = given.shapes[first_ + i];
      if (!own || (i > 0 && !layer_.parameters[i].has_own_shape)) continue;
      // A shape of its own is by default that of the operand before it.
      const bool follows_own = i > 1 && given.shapes[first_ + i - 1];
      if (own != (follows_own ? *given.shapes[first_ + i - 1] : shape)) say_shape(i, *own);
    }
    return settings;
  }
  const auto [extents, shapes] = resolve(given, values);
  for (DimId id = 0; id < extents.size(); ++id) {
    if (extents[id]) settings.emplace_back(layer_.dims[id].name, std::to_string(*extents[id]));
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i] && shapes[i] != implied(i, extents, values)) say_shape(i, *shapes[i]);
  }
  return settings;
}

OperandSpec Sizer::named_operand(std::size_t parameter, const Shape& shape,
                                 const Attributes& values, Problem& problem) const {
  const Parameter& declared = layer_.parameters[parameter];
  const std::optional<std::vector<Axis>> axes = axes_at(parameter, shape.size());
  if (!axes) {
    throw InvalidError(fmt::format("{} has shape {}, but needs the axes {}", declared.name,
                                   format_dims(shape), declared.axes));
  }
  OperandSpec operand{shape};
  const std::size_t leading = shape.size() - axes->size();
  for (std::size_t d = 0; d < leading; ++d) {
    const Dim& batch = problem.dims[id_of(kBatch)];
    const bool is_batch = leading == 1 && !batch.name.empty() && batch.extent == shape[0];
    operand.axes.push_back(is_batch ? id_of(kBatch) : problem.add_dims({shape[d]}).axes[0]);
  }
  for (const Axis& axis : *axes) {
    const Dim& dim = problem.dims[axis.dim];
    const std::int64_t extent = shape[operand.axes.size()];
    const std::int64_t divisor = axis.divisor_in(values);
    require(dim.extent % divisor == 0, "{}={} is not a multiple of {}{}", dim.name, dim.extent,
            values.contains(axis.divisor) ? axis.divisor + "=" : "", divisor);
    if (extent != dim.extent / divisor && !(extent == 1 && declared.broadcast_rank > 0)) {
      throw InvalidError(fmt::format("{} has shape {}, but its axes are {}, and {} is {}",
                                     declared.name, format_dims(shape), declared.axes, dim.name,
                                     dim.extent));
    }
    operand.axes.push_back(axis.dim);
  }
  return operand;
}

Problem Sizer::infer_named(const GivenOperands& given, const Attributes& values) const {
  const auto [extents, shapes] = resolve(given, values);
  Problem problem;
  for (DimId id = 0; id < extents.size(); ++id) {
    const Dimension& dim = layer_.dims[id];
    problem.dims.push_back(extents[id] ? Dim{dim.name, *extents[id], dim.is_reduced}
                                       : Dim{.extent = 1});
  }
  problem.inputs.resize(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i]) problem.inputs[i] = named_operand(i, *shapes[i], values, problem);
  }
  return problem;
}

Problem Sizer::infer_unnamed(const GivenOperands& given, const Attributes& values) const {
  const Shape shape = first_shape(given);
  if (const std::optional<Shape>& own = given.shapes[first_]; own && own != shape) {
    throw InvalidError(fmt::format("{} has shape {}, but shape is {}", layer_.parameters[0].name,
                                   format_dims(*own), format_dims(shape)));
  }
  Problem problem;
  problem.inputs.emplace_back(problem.add_dims(shape));
  Shapes shapes{values, {shape}};
  for (std::size_t i = 1; i < layer_.parameters.size(); ++i) {
    const Parameter& parameter = layer_.parameters[i];
    std::optional<Shape> found;
    if (given.dtypes[first_ + i]) {
      const std::optional<Shape>& own = given.shapes[first_ + i];
      found = parameter.has_own_shape && own ? *own : parameter.shape(shapes);
    }
    problem.inputs.push_back(found ? std::optional(derived_operand(*found, problem))
                                   : std::nullopt);
    shapes.operands.push_back(std::move(found));
  }
  if (layer_.reduced && !shape.empty()) {
    for (const std::int64_t axis : layer_.reduced(shapes)) problem.dims.at(axis).is_reduced = true;
  }
  return problem;
}

Problem Sizer::infer(const GivenOperands& given, const Attributes& values) const {
  return layer_.dims.empty() ? infer_unnamed(given, values) : infer_named(given, values);
}

OperandSpec derived_operand(const Shape& shape, Problem& problem) {
  const std::vector<DimId> known = problem.inputs.at(0).value().axes;
  OperandSpec operand{shape};
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const bool is_aligned = d < known.size() && problem.dims[known[d]].extent == shape[d];
    operand.axes.push_back(is_aligned ? known[d] : problem.unnamed_dim(shape[d]));
  }
  return operand;
}

}  // namespace opsweep::layers
