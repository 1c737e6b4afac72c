// Mistakes of collectives: in who gets what, in the bits that are moved, and in reductions.

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "faults/planted/collective_kernel.h"
#include "faults/planted/fault.h"
#include "ops/collectives/signatures.h"
#include "support/integers.h"

namespace opsweep::faults {
namespace {

using test::Label;
using test::Labels;
using RoutedTerms = std::vector<Labels>;
using MaybeReal = std::optional<double>;

Kernel collective_with(CollectiveSteps steps) {
  return [steps = std::move(steps)](const Call& call) { run_plain_collective(call, steps); };
}

// A fault's name starts with its operator's.
class CollectiveFaults {
 public:
  CollectiveFaults(Catalogue& catalogue, std::string op)
      : catalogue_(catalogue), op_(std::move(op)) {}

  void add(const std::string& name, const char* suite, Kind kind, const char* mistake,
           CollectiveSteps steps, std::string why_standard_allows_it = {}) const {
    catalogue_.faults.push_back({.name = op_ + "_" + name,
                                 .op = op_,
                                 .mistake = mistake,
                                 .suite = suite,
                                 .kinds = {kind},
                                 .kernel = collective_with(std::move(steps)),
                                 .standard_exception = {std::move(why_standard_allows_it)}});
  }

 private:
  Catalogue& catalogue_;
  std::string op_;
};

void swap_first_ranks(Call& call) {
  if (call.inputs.size() > 1) std::swap(call.inputs[0], call.inputs[1]);
}

// Only on a square mesh does the other axis give results of the same shape.
void take_other_axis(Call& call) {
  const Shape mesh = integers(call.attributes, "mesh");
  if (mesh.size() < 2 || mesh[0] != mesh[1] || !call.attributes.contains("cluster_axis")) return;
  call.attributes["cluster_axis"] = 1 - number(call.attributes, "cluster_axis");
}

// Views each x with its padding as elements.
void read_whole_tiles(Call& call) {
  for (std::optional<Tensor>& x : call.inputs) {
    const Placement& placement = x->geometry().placement();
    Shape padded = x->shape();
    if (!x->geometry().is_tiled() || placement.sharding != Sharding::none || padded.size() < 2) {
      return;
    }
    for (std::int64_t& size : std::span(padded).last(2)) size = round_up(size, kTileSide);
    x = Tensor(Geometry(padded, x->dtype(), placement), {x->buffer(0).data()});
  }
}

void crop_to_y(const Call& call, std::int64_t rank, RoutedTerms& terms) {
  const Shape& shape = call.outputs[rank]->shape();
  Labels cropped{shape};
  for (std::int64_t i = 0; i < std::ssize(terms[0].items); ++i) {
    if (std::ranges::equal(unravel(i, terms[0].shape), shape, std::less())) {
      cropped.items.push_back(terms[0].items[i]);
    }
  }
  terms[0] = std::move(cropped);
}

void zero_partial_tiles(const Call& call, std::int64_t /*rank*/, RoutedTerms& terms) {
  const Geometry& x = call.inputs[0]->geometry();
  const std::int64_t width = x.matrix().width;
  for (Label& label : terms[0].items) {
    if (x.is_tiled() && label.position % width >= width - width % kTileSide) label = {};
  }
}

// As if a flag that says "ready" were not cleared between calls.
std::function<void(Call&)> last_rank_sends_late() {
  return [staged = std::make_shared<std::optional<Tensor>>()](Call& call) {
    std::optional<Tensor>& x = call.inputs.back();
    const auto before = std::exchange(*staged, x->to(x->dtype(), x->geometry().placement()));
    if (before && before->shape() == x->shape() && before->dtype() == x->dtype()) x = before;
  };
}

void zero_rank_one(const Call& /*call*/, std::int64_t rank, RoutedTerms& terms) {
  if (rank == 1) std::ranges::fill(terms[0].items, Label());
}

void add_routing_faults(Catalogue& catalogue) {
  const CollectiveFaults gather(catalogue, "all_gather");
  gather.add("ranks_swapped", "meshes", Kind::value, "ranks 0 and 1 change places",
             {.misread = swap_first_ranks});
  gather.add("wrong_axis", "meshes", Kind::value, "gathers along the other axis of a square mesh",
             {.misread = take_other_axis});
  gather.add("padding_as_data", "tiles", Kind::value, "joins whole tiles, padding included",
             {.misread = read_whole_tiles, .misroute = crop_to_y});
  gather.add("unaligned_zeros", "tiles", Kind::value,
             "sends zeros for the last tile of a row unless the width fills it",
             {.misroute = zero_partial_tiles});
  gather.add("stale_rank", "state", Kind::value, "the last rank sends the previous call's x",
             {.misread = last_rank_sends_late()});
  gather.add("rank_unwritten", "meshes", Kind::unwritten, "rank 1 never gets its result",
             {.misread = [](Call& call) {
               if (call.outputs.size() > 1) call.outputs[1].reset();
             }});
  gather.add("rank_zeroed", "meshes", Kind::value, "rank 1 gets zeros",
             {.misroute = zero_rank_one});
  CollectiveFaults(catalogue, "all_to_all")
      .add("ranks_swapped", "meshes", Kind::value, "ranks 0 and 1 change places",
           {.misread = swap_first_ranks});
  CollectiveFaults(catalogue, "broadcast")
      .add("root_ignored", "attributes", Kind::value, "always sends from the first rank",
           {.misread = [](Call& call) { call.attributes["root"] = 0.0; }});
  const CollectiveFaults permute(catalogue, "collective_permute");
  permute.add("backwards", "meshes", Kind::value, "sends from the target to the source",
              {.misread = [](Call& call) {
                Shape ends = integers(call.attributes, "source_target_pairs");
                std::ranges::reverse(ends);
                call.attributes["source_target_pairs"] = pairs_of(ends);
              }});
  permute.add("keeps_own", "attributes", Kind::value, "a rank that is no target keeps its x",
              {.misroute = [](const Call& /*call*/, std::int64_t rank, RoutedTerms& terms) {
                for (Label& label : terms[0].items) {
                  if (label.rank == Label::kZero) label.rank = rank;
                }
              }});
  CollectiveFaults(catalogue, "mesh_shard")
      .add("column_major", "attributes", Kind::value, "counts the ranks down the mesh's columns",
           {.misread = [](Call& call) {
             const Shape mesh = integers(call.attributes, "mesh");
             const Operands by_row = call.outputs;
             for (std::size_t rank = 0; rank < by_row.size(); ++rank) {
               call.outputs[rank] =
                   by_row[rank % mesh.back() * (by_row.size() / mesh.back()) + rank / mesh.back()];
             }
           }});
}

// The first element decides the exponent, and larger ones saturate.
void keep_first_exponent(DType dtype, std::span<float> block) {
  const FloatFormat format = float_format(dtype);
  const auto top = static_cast<float>(format.ulp(block[0]) * (2 / format.epsilon() - 1));
  for (float& value : block) value = std::clamp(value, -top, top);
}

void truncate_to_block(DType dtype, std::span<float> block) {
  const float top = std::ranges::max(block, {}, [](float value) { return std::abs(value); });
  const auto step = static_cast<float>(float_format(dtype).ulp(top));
  for (float& value : block) value = std::trunc(value / step) * step;
}

void add_bit_faults(Catalogue& catalogue) {
  const CollectiveFaults gather(catalogue, "all_gather");
  gather.add(
      "nan_payload_lost", "bits", Kind::special, "every NaN becomes the default one",
      {.distort = [](DType, double x) { return std::isnan(x) ? MaybeReal(NAN) : MaybeReal(); }});
  gather.add("negative_zero_lost", "bits", Kind::special,
             "adds each piece to zeros, which turns -0 into 0",
             {.distort = [](DType, double x) { return x == 0 ? MaybeReal(0) : MaybeReal(); }});
  gather.add("subnormals_flushed", "bits", Kind::special, "copies through a unit that flushes",
             {.distort = [](DType dtype, double x) {
               return std::abs(x) < float_format(dtype).min_normal ? MaybeReal(x * 0) : MaybeReal();
             }});
  gather.add("f64_through_f32", "dtypes", Kind::value, "sends f64 as f32",
             {.distort = [](DType, double x) { return MaybeReal(static_cast<float>(x)); }});
  gather.add("block_keeps_exponent", "blocks", Kind::value,
             "a block that joins two ranks' elements keeps the first one's exponent",
             {.repack = keep_first_exponent});
  gather.add("block_truncated", "blocks", Kind::value,
             "a block that gets a new exponent is truncated", {.repack = truncate_to_block},
             "it allows a regrouped block either neighbour of a value");
}

void add_reduction_faults(Catalogue& catalogue) {
  const auto sum_in = [](std::optional<DType> type) {
    return [type](DType dtype, std::string_view reduction, double a, double b) {
      if (reduction != "sum" || is_block_float(dtype)) return MaybeReal();
      return MaybeReal(float_format(type.value_or(dtype)).round(a + b));
    };
  };
  const CollectiveFaults reduce(catalogue, "all_reduce");
  reduce.add("wrong_axis", "meshes", Kind::value, "reduces along the other axis of a square mesh",
             {.misread = take_other_axis});
  reduce.add("stale_rank", "state", Kind::value, "the last rank sends the previous call's x",
             {.misread = last_rank_sends_late()});
  reduce.add("ninth_rank_dropped", "meshes", Kind::value, "leaves out the ninth rank of a group",
             {.misroute = [](const Call& /*call*/, std::int64_t /*rank*/, RoutedTerms& terms) {
               if (terms.size() > 8) terms.erase(terms.begin() + 8);
             }});
  reduce.add("sums_in_bf16", "rounding", Kind::value, "keeps the partial sums of any type in bf16",
             {.combine = sum_in(DType::bf16)});
  reduce.add("rounds_each_step", "rounding", Kind::value,
             "rounds each partial sum to the tensor's type", {.combine = sum_in(std::nullopt)},
             "a ring passes its partial sums on in the tensor's type");
  reduce.add("ranks_disagree", "rounding", Kind::nondeterministic,
             "each rank starts the sum with its own term",
             {.misroute = [](const Call& /*call*/, std::int64_t rank, RoutedTerms& terms) {
               std::ranges::rotate(terms, terms.begin() + rank % std::ssize(terms));
             }});
  reduce.add("nan_dropped", "bits", Kind::special, "a minimum or maximum passes over a NaN",
             {.combine =
                  [](DType, std::string_view reduction, double a, double b) {
                    if (reduction == "sum") return MaybeReal();
                    return MaybeReal(reduction == "min" ? std::fmin(a, b) : std::fmax(a, b));
                  }},
             "MPI does not say what a NaN does to a minimum or maximum");
  reduce.add("max_from_zero", "dtypes", Kind::value, "starts a maximum at zero",
             {.combine = [](DType, std::string_view reduction, double a, double b) {
               return reduction == "max" ? MaybeReal(std::max({a, b, 0.0})) : MaybeReal();
             }});
  CollectiveFaults(catalogue, "reduce_scatter")
      .add("next_piece", "meshes", Kind::value, "each rank gets its neighbour's piece",
           {.misread = [](Call& call) {
             std::ranges::rotate(call.outputs, call.outputs.begin() + 1);
           }});
}

}  // namespace

void add_collective_faults(Catalogue& catalogue) {
  for (const Signature& signature : collectives::signatures()) {
    catalogue.controls[signature.name] = collective_with({});
  }
  add_routing_faults(catalogue);
  add_bit_faults(catalogue);
  add_reduction_faults(catalogue);
}

}  // namespace opsweep::faults
