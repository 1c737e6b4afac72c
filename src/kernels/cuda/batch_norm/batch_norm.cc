// Lays out a call in the order of x's memory, and shares it among blocks.

#include "kernels/cuda/batch_norm/batch_norm.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "kernels/cuda/batch_norm/plan.h"
#include "kernels/cuda/storage.h"
#include "ops/batch_norm/signatures.h"
#include "support/integers.h"

namespace opsweep::cuda {
namespace batch_norm {
namespace {

using opsweep::batch_norm::Problem;

// Fewer would not repay a block's sums.
constexpr std::int64_t kLeastAccessesOfAThread = 16;
// Bounds what a part's centre can cancel.
constexpr std::int64_t kLongestPart = 1 << 20;

// The dimensions of x that number its statistics, and the others; each with the longest stride
// first.
struct Dimensions {
  explicit Dimensions(const Problem& problem) {
    const Tensor& x = *problem.x;
    std::vector<std::size_t> order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t d) { return std::abs(x.geometry().strides()[d]); });
    for (const std::size_t d : order) {
      if (x.shape()[d] == 1) continue;
      statistics_are_innermost = d >= 1 && d <= problem.scale->shape().size();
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

Plan describe(const Problem& problem, const Dimensions& dimensions) {
  const auto matrix = [&](const std::optional<Tensor>& tensor) -> Matrix {
    if (!tensor) return {};
    return {tensor->dtype(), first_element(*tensor), map_over(dimensions.statistics, *tensor),
            map_over(dimensions.values, *tensor)};
  };
  const auto parameter = [&](const std::optional<Tensor>& tensor) -> Parameter {
    if (!tensor) return {};
    return {tensor->dtype(), first_element(*tensor), map_over(dimensions.statistics, *tensor, 1)};
  };
  return {.statistics = problem.statistics,
          .values = problem.values_per_statistic(),
          .eps = problem.eps,
          .momentum = problem.momentum,
          .floor = problem.floor,
          .ceiling = problem.ceiling,
          .has_activation = problem.has_activation,
          .uses_given_statistics = problem.uses_given_statistics(),
          .x = matrix(problem.x),
          .grad = matrix(problem.grad),
          .result = matrix(problem.grad ? problem.dx : problem.y),
          .scale = parameter(problem.scale),
          .bias = parameter(problem.bias),
          .mean = parameter(problem.mean),
          .variance = parameter(problem.variance),
          .inv_std = parameter(problem.inv_std),
          .first_output = parameter(problem.grad ? problem.dbias : problem.saved_mean),
          .second_output = parameter(problem.grad ? problem.dscale : problem.saved_inv_std),
          .new_mean = parameter(problem.new_running_mean),
          .new_variance = parameter(problem.new_running_var)};
}

// Whether each four positions along the map are an aligned quad in memory.
bool has_quads(const Matrix& matrix, const IndexMap& along, const IndexMap& other) {
  if (matrix.data == nullptr) return true;
  const auto steps_by_quads = [](const IndexMap& map, int first) {
    return std::all_of(map.dimensions.begin() + first, map.dimensions.begin() + map.rank,
                       [](const IndexMap::Dimension& dimension) {
                         return dimension.size.value == 1 || dimension.stride % kQuadLength == 0;
                       });
  };
  const IndexMap::Dimension& inner = along.dimensions[0];
  const int quad_bytes = kQuadLength * element_bits(matrix.dtype) / 8;
  return inner.stride == 1 && inner.size.value % kQuadLength == 0 && steps_by_quads(along, 1) &&
         steps_by_quads(other, 0) &&
         reinterpret_cast<std::uintptr_t>(matrix.data) % quad_bytes == 0;
}

Access access_for(const Plan& plan) {
  bool along_values = true;
  bool along_statistics = true;
  for (const Matrix* matrix : {&plan.x, &plan.grad, &plan.result}) {
    along_values &= has_quads(*matrix, matrix->values, matrix->statistics);
    along_statistics &= has_quads(*matrix, matrix->statistics, matrix->values);
  }
  if (along_values) return Access::quad_of_values;
  return along_statistics ? Access::quad_of_statistics : Access::element;
}

int power_of_two(std::int64_t wanted, std::int64_t least, std::int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp(wanted, least, most)));
}

void share_out(Plan& plan, bool statistics_are_innermost) {
  plan.access = access_for(plan);
  const std::int64_t columns =
      plan.statistics / (plan.access == Access::quad_of_statistics ? kQuadLength : 1);
  const std::int64_t rows = plan.values / (plan.access == Access::quad_of_values ? kQuadLength : 1);
  const std::int64_t wanted_rows = divide_up(rows, kLeastAccessesOfAThread);
  // Short columns share a warp even if they lie apart.
  plan.across = power_of_two(
      statistics_are_innermost ? columns : std::min(columns, kWarpSize / rows), 1, kWarpSize);
  plan.threads = power_of_two(plan.across * wanted_rows, kWarpSize, kMostBlockThreads);
  plan.groups = Divisor(divide_up(columns, plan.across));

  // Rounded down, since a few blocks too many would take a whole second round.
  const std::int64_t parts =
      std::clamp<std::int64_t>(resident_blocks(plan) / plan.groups.value, 1,
                               divide_up(wanted_rows, plan.threads / plan.across));
  plan.part_length = std::min(round_up(divide_up(plan.values, parts), kQuadLength), kLongestPart);
  plan.parts = divide_up(plan.values, plan.part_length);
}

// A block for each statistic, whose threads divide its parts.
Plan for_merging(Plan plan) {
  plan.access = Access::element;
  plan.across = 1;
  plan.threads = power_of_two(plan.parts, kWarpSize, kMostBlockThreads);
  plan.groups = Divisor(plan.statistics);
  return plan;
}

}  // namespace
}  // namespace batch_norm

void run_batch_norm(const Call& call, cudaStream_t stream) {
  using namespace batch_norm;
  const Problem problem(call);
  if (problem.x->size() == 0) return;
  const Dimensions dimensions(problem);
  Plan plan = describe(problem, dimensions);
  share_out(plan, dimensions.statistics_are_innermost);
  const Workspace workspace(plan.statistics * (plan.parts * sizeof(Sums) + sizeof(Terms)), stream);
  plan.part_sums = workspace.data<Sums>();
  plan.terms = reinterpret_cast<Terms*>(plan.part_sums + plan.parts * plan.statistics);

  unsigned steps = kSetForwardTerms;
  if (!plan.uses_given_statistics) steps |= kSumMoments;
  if (problem.grad) steps |= kSumGradients | kSetBackwardTerms;
  if (plan.result.data != nullptr) steps |= kWrite;
  // In one launch, a block may still find its values in the cache when it comes back to them.
  if (plan.parts == 1) return launch_steps(plan, steps, stream);
  for (unsigned step = 1; step <= kWrite; step *= 2) {
    if ((steps & step) == 0) continue;
    launch_steps((step & kStepsOverValues) != 0 ? plan : for_merging(plan), step, stream);
  }
}

}  // namespace opsweep::cuda
