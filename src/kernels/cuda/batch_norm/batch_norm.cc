// Plans a call in the order of x's memory, and divides it among thread blocks.

#include "kernels/cuda/batch_norm/batch_norm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/cuda/batch_norm/plan.h"
#include "kernels/cuda/storage.h"
#include "ops/batch_norm/signatures.h"
#include "support/integers.h"

namespace opsweep::cuda {
namespace batch_norm {
namespace {

using opsweep::batch_norm::Arguments;

// With fewer loads per thread, the block-wide reduction would not be amortised.
constexpr std::int64_t kLeastAccessesOfAThread = 16;
// Limits the cancellation in a part's sums, which are taken about its first value (see steps.cu).
constexpr std::int64_t kLongestPart = 1 << 20;

// The dimensions of x that index the statistics, and those that are reduced over. Each list has the
// largest stride first.
struct Dimensions {
  explicit Dimensions(const Arguments& args) {
    const Tensor& x = *args.x;
    std::vector<std::size_t> order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t d) { return std::abs(x.geometry().strides()[d]); });
    for (const std::size_t d : order) {
      if (x.shape()[d] == 1) continue;
      statistics_are_innermost = d >= 1 && d <= args.scale->shape().size();
      (statistics_are_innermost ? statistics : values).push_back(d);
    }
  }

  std::vector<std::size_t> statistics;
  std::vector<std::size_t> values;
  bool statistics_are_innermost = true;
};

// The tensor lacks the first `skipped` dimensions of x.
IndexMap map_over(const std::vector<std::size_t>& dimensions, const Tensor& tensor,
                  std::size_t skipped = 0) {
  Shape shape;
  Strides strides;
  for (const std::size_t d : dimensions) {
    shape.push_back(tensor.shape()[d - skipped]);
    strides.push_back(tensor.geometry().strides()[d - skipped]);
  }
  return {shape, strides};
}

Plan describe(const Arguments& args, const Dimensions& dimensions, Maps& maps) {
  std::uint8_t slots = 0;
  // x, grad and the result take the first three slots.
  const auto operand = [&](const std::optional<Tensor>& tensor) -> Operand {
    const std::uint8_t slot = slots++;
    if (!tensor) return {};
    const bool is_matrix = slot < Maps::kMatrices;
    if (is_matrix) maps.values[slot] = map_over(dimensions.values, *tensor);
    maps.statistics[slot] = map_over(dimensions.statistics, *tensor, is_matrix ? 0 : 1);
    const std::int64_t stride = maps.statistics[slot].dimensions[0].stride;
    return {first_element(*tensor), static_cast<std::int32_t>(stride), tensor->dtype(), slot};
  };
  return {.statistics = args.statistics,
          .values = args.values_per_statistic(),
          .eps = args.eps,
          .momentum = args.momentum,
          .floor = args.floor,
          .ceiling = args.ceiling,
          .has_activation = args.has_activation,
          .uses_given_statistics = args.uses_given_statistics(),
          .defers_forward_terms = args.grad && args.uses_given_statistics() && !args.has_activation,
          .x = operand(args.x),
          .grad = operand(args.grad),
          .result = operand(args.grad ? args.dx : args.y),
          .scale = operand(args.scale),
          .bias = operand(args.bias),
          .mean = operand(args.mean),
          .variance = operand(args.variance),
          .inv_std = operand(args.inv_std),
          .first_output = operand(args.grad ? args.dbias : args.saved_mean),
          .second_output = operand(args.grad ? args.dscale : args.saved_inv_std),
          .new_mean = operand(args.new_running_mean),
          .new_variance = operand(args.new_running_var)};
}

// Whether every four consecutive positions of `along` are one aligned quad in memory.
bool has_quads(const IndexMap& along, const IndexMap& other) {
  const auto steps_by_quads = [](const IndexMap& map, int first) {
    return std::all_of(map.dimensions.begin() + first, map.dimensions.begin() + map.rank,
                       [](const IndexMap::Dimension& dimension) {
                         return dimension.size.value == 1 || dimension.stride % kQuadLength == 0;
                       });
  };
  const IndexMap::Dimension& inner = along.dimensions[0];
  return inner.stride == 1 && inner.size.value % kQuadLength == 0 && steps_by_quads(along, 1) &&
         steps_by_quads(other, 0);
}

// Vectorised (quad) access needs x, grad and the result to share a dtype and layout, and offsets
// that QuadRows can compute: few dimensions, and 32-bit indices.
Access access_for(const Plan& plan, const Maps& maps, const Tensor& x) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int32_t>::max();
  const std::int64_t quad_bytes = kQuadLength * element_bits(x.dtype()) / 8;
  const IndexMap& statistics = maps.statistics[plan.x.slot];
  const IndexMap& values = maps.values[plan.x.slot];
  const auto lies_as_x = [&](const Operand& matrix) {
    return matrix.data == nullptr ||
           (matrix.dtype == x.dtype() && maps.statistics[matrix.slot] == statistics &&
            maps.values[matrix.slot] == values &&
            reinterpret_cast<std::uintptr_t>(matrix.data) % quad_bytes == 0);
  };
  const auto has_one_stride = [](const IndexMap& map) {
    return map.rank == 1 && std::abs(map.dimensions[0].stride) <= kLargest;
  };
  if (!std::ranges::all_of(std::array{plan.x, plan.grad, plan.result}, lies_as_x) ||
      !std::ranges::all_of(maps.statistics, has_one_stride) || plan.values > kLargest ||
      std::cmp_greater(x.geometry().total_bytes() / quad_bytes, kLargest)) {
    return Access::element;
  }
  if (values.rank <= 2 && has_quads(values, statistics)) return Access::quad_of_values;
  return values.rank == 1 && has_quads(statistics, values) ? Access::quad_of_statistics
                                                           : Access::element;
}

QuadRows quad_rows_for(Access access, const IndexMap& values) {
  const auto quads = [](std::int64_t count) {
    return static_cast<std::int32_t>(count / kQuadLength);
  };
  const auto& [length, stride] = values.dimensions[0];
  if (access != Access::quad_of_values) return {quads(stride)};
  return {quads(values.dimensions[1].stride - length.value),
          static_cast<std::uint32_t>(((length.magic - 1) >> 32) + 1),
          static_cast<int>(std::bit_width<std::uint64_t>(length.value - 1))};
}

int power_of_two(std::int64_t wanted, std::int64_t least, std::int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp(wanted, least, most)));
}

void share_out(Plan& plan, bool statistics_are_innermost) {
  const std::int64_t columns =
      plan.statistics / (plan.access == Access::quad_of_statistics ? kQuadLength : 1);
  const std::int64_t rows = plan.values / (plan.access == Access::quad_of_values ? kQuadLength : 1);
  const std::int64_t wanted_rows = divide_up(rows, kLeastAccessesOfAThread);
  // Short columns share a warp even if they are not adjacent in memory.
  plan.across = power_of_two(
      statistics_are_innermost ? columns : std::min(columns, kWarpSize / rows), 1, kWarpSize);
  plan.threads = power_of_two(plan.across * wanted_rows, kWarpSize, kMostBlockThreads);
  plan.groups = Divisor(divide_up(columns, plan.across));

  // Rounded down, since a few blocks more than are resident would add a whole second wave.
  const std::int64_t parts =
      std::clamp<std::int64_t>(resident_blocks(plan) / plan.groups.value, 1,
                               divide_up(wanted_rows, plan.threads / plan.across));
  plan.part_length = std::min(round_up(divide_up(plan.values, parts), kQuadLength), kLongestPart);
  plan.parts = divide_up(plan.values, plan.part_length);
}

// The plan for merging the parts' sums: one block per statistic, whose threads divide the parts.
Plan for_merging(Plan plan) {
  plan.across = 1;
  plan.threads = power_of_two(plan.parts, kWarpSize, kMostBlockThreads);
  plan.groups = Divisor(plan.statistics);
  return plan;
}

}  // namespace
}  // namespace batch_norm

void run_batch_norm(const Call& call, cudaStream_t stream) {
  using namespace batch_norm;
  const Arguments args(call);
  if (args.x->size() == 0) return;
  const Dimensions dimensions(args);
  Maps maps;
  Plan plan = describe(args, dimensions, maps);
  plan.access = access_for(plan, maps, *args.x);
  plan.quad_rows = quad_rows_for(plan.access, maps.values[plan.x.slot]);
  share_out(plan, dimensions.statistics_are_innermost);
  const Workspace workspace(plan.statistics * (plan.parts * sizeof(Sums) + sizeof(Terms)), stream);
  plan.part_sums = workspace.data<Sums>();
  plan.terms = reinterpret_cast<Terms*>(plan.part_sums + plan.parts * plan.statistics);

  unsigned steps = plan.defers_forward_terms ? 0 : kSetForwardTerms;
  if (!plan.uses_given_statistics) steps |= kSumMoments;
  if (args.grad) steps |= kSumGradients | kSetBackwardTerms;
  if (plan.result.data != nullptr) steps |= kWrite;
  // With one part, all steps run in one launch, so a block may find its values still in the cache
  // when it rereads them.
  if (plan.parts == 1) return launch_steps(plan, maps, steps, stream);
  for (unsigned step = 1; step <= kWrite; step *= 2) {
    if ((steps & step) == 0) continue;
    launch_steps((step & kStepsOverValues) != 0 ? plan : for_merging(plan), maps, step, stream);
  }
}

}  // namespace opsweep::cuda
