#include "ops/collectives/signatures.h"

#include <algorithm>
#include <cmath>

#include "opsweep/error.h"

namespace opsweep::collectives {
namespace {

constexpr const char* kPairs = "source_target_pairs";

// Nothing for a mesh that cannot exist, which the shape rule then reports.
std::optional<Mesh> possible_mesh(const Attributes& values) {
  try {
    return Mesh(integers(values, "mesh"));
  } catch (const InvalidError&) {
    return std::nullopt;
  }
}

void count_axis_from_zero(Attributes& values) {
  if (!values.contains("cluster_axis")) return;
  const double axis = number(values, "cluster_axis");
  const auto axes = static_cast<double>(integers(values, "mesh").size());
  if (axis < 0 && axis >= -axes) values["cluster_axis"] = axis + axes;
}

void settle_exchange(Attributes& values) {
  const double dim = values.contains("dim") ? number(values, "dim") : 0;
  values.erase("dim");
  values.try_emplace("split_dim", dim);
  values.try_emplace("concat_dim", dim);
}

std::vector<std::int64_t> pairs_of_pattern(std::string_view pattern, std::int64_t size) {
  std::vector<std::int64_t> ends;
  for (std::int64_t source = 0; source < size; ++source) {
    const std::int64_t next = pattern == "ring" ? (source + 1) % size : source + 1;
    const std::int64_t target = pattern == "reverse" ? size - 1 - source : next;
    if (target < size) ends.insert(ends.end(), {source, target});
  }
  return ends;
}

void settle_pairs(Attributes& values) {
  const std::string pattern = to_string(values.at(kPairs));
  const std::optional<Mesh> mesh = possible_mesh(values);
  if (!mesh || (pattern != "ring" && pattern != "chain" && pattern != "reverse")) return;
  ClusterAxis axis;
  if (values.contains("cluster_axis")) {
    const double given = number(values, "cluster_axis");
    if (given < 0 || given >= static_cast<double>(mesh->shape().size())) return;
    axis = static_cast<std::size_t>(given);
  }
  values[kPairs] = pairs_of(pairs_of_pattern(pattern, mesh->group_size(axis)));
}

// `dim` deals one dimension out over the whole mesh.
void settle_shard_dims(const Shape& shape, Attributes& values) {
  if (values.at("shard_type") != AttributeValue("devices")) {
    values.erase("dim");
    values.erase("shard_dims");
    return;
  }
  if (values.contains("shard_dims")) return;
  const double dim = std::get<double>(values.try_emplace("dim", 0.0).first->second);
  const auto rank = static_cast<double>(shape.size());
  if (dim < -rank || dim >= rank) return;
  Shape dims = integers(values, "mesh");
  for (std::int64_t& entry : dims) {
    entry = entry == 1 ? kReplicated : static_cast<std::int64_t>(dim < 0 ? dim + rank : dim);
  }
  values.erase("dim");
  values["shard_dims"] = dims;
}

Signature make_signature(Operation operation, const char* name, const char* summary,
                         std::vector<Attribute> own) {
  const bool reduces = operation == Operation::reduce_scatter || operation == Operation::all_reduce;
  std::vector<Attribute> attributes{{"mesh", AttributeType::mesh, Shape{1, 2}}};
  if (operation != Operation::mesh_shard)
    attributes.push_back({"cluster_axis", AttributeType::mesh_axis});
  attributes.insert(attributes.end(), own.begin(), own.end());
  if (reduces)
    attributes.push_back({"reduce_type", AttributeType::choice, "sum", {"sum", "min", "max"}});
  Output y{.name = "y", .dtype = DTypeRule::same, .is_reshaped = true};
  if (operation == Operation::all_reduce || operation == Operation::broadcast) y.may_alias = {0};
  using enum DType;
  return {.name = name,
          .summary = summary,
          .inputs = {{.name = "x", .source = reduces ? "summands" : "traced"}},
          .outputs = {y},
          .attributes = std::move(attributes),
          .dtypes = {f64, f32, f16, bf16, bfp8, bfp4, boolean, i8, u8, i16, i32, i64, c64, c128}};
}

std::vector<Signature> make_signatures() {
  using enum Operation;
  using Type = AttributeType;
  return {
      make_signature(
          mesh_shard, "mesh_shard",
          "a tensor divided among the ranks of a mesh, or joined from them",
          {{"shard_direction", Type::choice, "full_to_shard", {"full_to_shard", "shard_to_full"}},
           {"shard_type", Type::choice, "devices", {"devices", "replicate", "maximal", "manual"}},
           {"shard_dims", Type::integers},
           {"dim", Type::axis}}),
      make_signature(all_gather, "all_gather", "the x of each rank of the group, joined",
                     {{"dim", Type::axis, 0.0, {}, "", "all_gather_dim"}}),
      make_signature(reduce_scatter, "reduce_scatter",
                     "this rank's piece of the group's sum, minimum or maximum",
                     {{"dim", Type::axis, 0.0, {}, "", "scatter_dim"}}),
      make_signature(all_reduce, "all_reduce", "the group's sum, minimum or maximum", {}),
      make_signature(all_to_all, "all_to_all", "one piece of x from each rank of the group, joined",
                     {{"split_dim", Type::axis}, {"concat_dim", Type::axis}, {"dim", Type::axis}}),
      make_signature(broadcast, "broadcast", "the x of the group's root",
                     {{"root", Type::integer, 0.0}}),
      make_signature(collective_permute, "collective_permute",
                     "the x of the rank that sends to this one, or zeros",
                     {{kPairs, Type::pairs, "ring", {"ring", "chain", "reverse"}}})};
}

}  // namespace

void settle(Operation operation, const Shape& shape, Attributes& values) {
  count_axis_from_zero(values);
  if (operation == Operation::mesh_shard) settle_shard_dims(shape, values);
  if (operation == Operation::all_to_all) settle_exchange(values);
  if (operation == Operation::collective_permute) settle_pairs(values);
}

const std::vector<Signature>& signatures() {
  static const std::vector<Signature> all = make_signatures();
  return all;
}

Operation operation_of(const Signature& signature) {
  const auto found = std::ranges::find(signatures(), signature.name, &Signature::name);
  return static_cast<Operation>(found - signatures().begin());
}

}  // namespace opsweep::collectives
