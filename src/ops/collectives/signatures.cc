#include "ops/collectives/signatures.h"

#include <fmt/format.h>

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

void simplify_all_to_all(Attributes& values) {
  count_axis_from_zero(values);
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

void simplify_permute(Attributes& values) {
  count_axis_from_zero(values);
  const std::string pattern = to_string(values.at(kPairs));
  const std::optional<Mesh> mesh = possible_mesh(values);
  if (!mesh || (pattern != "ring" && pattern != "chain" && pattern != "reverse")) return;
  ClusterAxis axis;
  if (values.contains("cluster_axis")) {
    const double given = number(values, "cluster_axis");
    if (given < 0 || given >= static_cast<double>(mesh->shape().size())) return;
    axis = static_cast<std::size_t>(given);
  }
  values[kPairs] = format_list(ListForm::pairs, pairs_of_pattern(pattern, mesh->group_size(axis)));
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
  values["shard_dims"] = format_list(ListForm::integers, dims);
}

std::optional<std::string> broken_dtype_rule(DType dtype, const Attributes& values) {
  if (!is_complex(dtype) || values.at("reduce_type") == AttributeValue("sum")) return std::nullopt;
  return fmt::format("{} has no order, so reduce_type must be sum", to_string(dtype));
}

template <Operation kOperation>
Signature make_signature(const char* name, const char* summary, std::vector<Attribute> own) {
  constexpr bool kReduces =
      kOperation == Operation::reduce_scatter || kOperation == Operation::all_reduce;
  std::vector<Attribute> attributes{
      {.name = "mesh", .default_value = "1x2", .list = ListForm::integers}};
  if (kOperation != Operation::mesh_shard) {
    attributes.push_back({.name = "cluster_axis", .is_integer = true});
  }
  attributes.insert(attributes.end(), own.begin(), own.end());
  if (kReduces) attributes.push_back({"reduce_type", "sum", {"sum", "min", "max"}});
  using enum DType;
  return {.name = name,
          .summary = summary,
          .inputs = {{.name = "x", .source = kReduces ? "summands" : "traced"}},
          .outputs = {{.name = "y",
                       .shape =
                           [](const Shape& shape, const Attributes& values) {
                             return Collective(kOperation, shape, values).output_shape;
                           },
                       .dtype = [](DType dtype) { return dtype; }}},
          .attributes = std::move(attributes),
          .simplify = count_axis_from_zero,
          .broken_shape_rule = [](const Shape& shape, const Attributes& values,
                                  const OptionSet&) -> std::optional<std::string> {
            try {
              static_cast<void>(Collective(kOperation, shape, values));
              return std::nullopt;
            } catch (const InvalidError& error) {
              return error.what();
            }
          },
          .dtypes = {f64, f32, f16, bf16, bfp8, bfp4, boolean, i8, u8, i16, i32, i64, c64, c128},
          .default_shape = {96, 96},
          .is_collective = true,
          .broken_dtype_rule = kReduces ? broken_dtype_rule : nullptr};
}

Attribute dim_attribute(std::string alias) {
  return {.name = "dim", .default_value = 0.0, .is_integer = true, .alias = std::move(alias)};
}

std::vector<Signature> make_signatures() {
  using enum Operation;
  Signature shard = make_signature<mesh_shard>(
      "mesh_shard", "a tensor divided among the ranks of a mesh, or joined from them",
      {{"shard_direction", "full_to_shard", {"full_to_shard", "shard_to_full"}},
       {"shard_type", "devices", {"devices", "replicate", "maximal", "manual"}},
       {.name = "shard_dims", .list = ListForm::integers},
       {.name = "dim", .is_integer = true}});
  shard.settle = settle_shard_dims;
  Signature exchange =
      make_signature<all_to_all>("all_to_all", "one piece of x from each rank of the group, joined",
                                 {{.name = "split_dim", .is_integer = true},
                                  {.name = "concat_dim", .is_integer = true},
                                  {.name = "dim", .is_integer = true}});
  exchange.simplify = simplify_all_to_all;
  Signature permute = make_signature<collective_permute>(
      "collective_permute", "the x of the rank that sends to this one, or zeros",
      {{.name = kPairs,
        .default_value = "ring",
        .choices = {"ring", "chain", "reverse"},
        .list = ListForm::pairs}});
  permute.simplify = simplify_permute;
  return {shard,
          make_signature<all_gather>("all_gather", "the x of each rank of the group, joined",
                                     {dim_attribute("all_gather_dim")}),
          make_signature<reduce_scatter>("reduce_scatter",
                                         "this rank's piece of the group's sum, minimum or maximum",
                                         {dim_attribute("scatter_dim")}),
          make_signature<all_reduce>("all_reduce", "the group's sum, minimum or maximum", {}),
          exchange,
          make_signature<broadcast>("broadcast", "the x of the group's root",
                                    {{.name = "root", .default_value = 0.0, .is_integer = true}}),
          permute};
}

}  // namespace

const std::vector<Signature>& signatures() {
  static const std::vector<Signature> all = make_signatures();
  return all;
}

Operation operation_of(const Signature& signature) {
  const auto found = std::ranges::find(signatures(), signature.name, &Signature::name);
  return static_cast<Operation>(found - signatures().begin());
}

}  // namespace opsweep::collectives
