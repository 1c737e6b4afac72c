// The steps of batch norm, all in f64, so that no sum of f32 values can overflow or underflow.
//
// A part sums its values' distances from its own first one, and the parts are merged about the mean
// of the first. Either centre cancels at most as many times over as there are terms, for which f64
// has 29 bits to spare.

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cuda/batch_norm/quads.cuh"
#include "kernels/cuda/batch_norm/terms.cuh"

namespace opsweep::cuda::batch_norm {
namespace {

constexpr int kLoadsInFlight = 4;

// One thread's share of the work.
template <Access kAccess>
class Share {
 public:
  static constexpr int kLength = kAccess == Access::element ? 1 : kQuadLength;
  static constexpr int kStatistics = kAccess == Access::quad_of_statistics ? kQuadLength : 1;
  static constexpr int kValues = kLength / kStatistics;
  template <class T>
  using ByStatistic = std::array<T, kStatistics>;

  OPSWEEP_DEVICE explicit Share(const Plan& plan)
      : plan_(plan), row_(threadIdx.x / plan.across), rows_(plan.threads / plan.across) {
    const auto [part, group] = divide(blockIdx.x, plan.groups);
    part_ = part;
    first_ = (group * plan.across + threadIdx.x % plan.across) * kStatistics;
    is_idle_ = first_ >= plan.statistics;
    // An idle thread repeats the work of another and keeps none of it, to be there for every sum.
    if (is_idle_) first_ = plan.statistics - kStatistics;
  }

  OPSWEEP_DEVICE void sum_moments() const {
    const std::int64_t begin = part_ * plan_.part_length;
    const Quad centers = unpack(plan_.x.dtype, fetch<kLength>(plan_.x, place(plan_.x, begin)));
    ByStatistic<Sums> sums{};
    walk<false, false>([&](int s, double x, double /*grad*/) {
      const double distance = x - centers[s];
      sums[s] = {sums[s].first + distance, fma(distance, distance, sums[s].second)};
      return 0.0;
    });
    add_rows(sums, [&](int s, const Sums& total) {
      part_sums(part_, s) = moments_of(total, centers[s], length_of(part_));
    });
  }

  OPSWEEP_DEVICE void merge_moments() const {
    ByStatistic<Sums> sums{};
    if (plan_.uses_given_statistics) {
      return keep(sums,
                  [&](int s, const Sums& none) { set_forward_terms(plan_, first_ + s, none); });
    }
    for_each_part([&](std::int64_t part, int s) {
      const auto [mean, squares] = part_sums(part, s);
      const double distance = mean - part_sums(0, s).first;
      const double weighted = distance * static_cast<double>(length_of(part));
      sums[s] = {sums[s].first + weighted, sums[s].second + fma(weighted, distance, squares)};
    });
    add_rows(sums, [&](int s, const Sums& total) {
      set_forward_terms(plan_, first_ + s, moments_of(total, part_sums(0, s).first, plan_.values));
    });
  }

  OPSWEEP_DEVICE void sum_gradients() const {
    const ByStatistic<Terms> terms = own_terms();
    ByStatistic<Sums> sums{};
    walk<true, false>([&](int s, double x, double grad) {
      const double distance = x - terms[s].mean;
      const double passed = passed_gradient(terms[s], distance, grad);
      sums[s] = {sums[s].first + passed, fma(passed, distance, sums[s].second)};
      return 0.0;
    });
    add_rows(sums, [&](int s, const Sums& total) { part_sums(part_, s) = total; });
  }

  OPSWEEP_DEVICE void merge_gradients() const {
    ByStatistic<Sums> sums{};
    for_each_part([&](std::int64_t part, int s) {
      const auto [first, second] = part_sums(part, s);
      sums[s] = {sums[s].first + first, sums[s].second + second};
    });
    add_rows(sums, [&](int s, const Sums& total) { set_backward_terms(plan_, first_ + s, total); });
  }

  OPSWEEP_DEVICE void write_y() const {
    const ByStatistic<Terms> terms = own_terms();
    walk<false, true>([&](int s, double x, double /*grad*/) {
      const double y = fma(x - terms[s].mean, terms[s].slope, terms[s].bias);
      return y < plan_.floor ? plan_.floor : y > plan_.ceiling ? plan_.ceiling : y;
    });
  }

  OPSWEEP_DEVICE void write_dx() const {
    const ByStatistic<Terms> terms = own_terms();
    walk<true, true>([&](int s, double x, double grad) {
      const double distance = x - terms[s].mean;
      return terms[s].slope * (passed_gradient(terms[s], distance, grad) -
                               fma(distance, terms[s].dx_slope, terms[s].dx_offset));
    });
  }

 private:
  [[nodiscard]] OPSWEEP_DEVICE std::int64_t length_of(std::int64_t part) const {
    return std::min(plan_.part_length, plan_.values - part * plan_.part_length);
  }

  [[nodiscard]] OPSWEEP_DEVICE std::int64_t place(const Matrix& matrix, std::int64_t value) const {
    return offset_of(first_, matrix.statistics) + offset_of(value, matrix.values);
  }

  [[nodiscard]] OPSWEEP_DEVICE Sums& part_sums(std::int64_t part, int s) const {
    return plan_.part_sums[part * plan_.statistics + first_ + s];
  }

  [[nodiscard]] OPSWEEP_DEVICE ByStatistic<Terms> own_terms() const {
    ByStatistic<Terms> terms;
#pragma unroll
    for (int s = 0; s < kStatistics; ++s) terms[s] = plan_.terms[first_ + s];
    return terms;
  }

  [[nodiscard]] OPSWEEP_DEVICE double passed_gradient(const Terms& terms, double distance,
                                                      double grad) const {
    if (!plan_.has_activation) return grad;
    const double y = fma(distance, terms.slope, terms.bias);
    return y <= plan_.floor || y >= plan_.ceiling ? 0 : grad;
  }

  // Calls `visit(s, x, grad)` for the thread's elements of its part, and may store what it returns.
  template <bool kReadsGradient, bool kWrites, class Visit>
  OPSWEEP_DEVICE void walk(const Visit& visit) const {
    if (is_idle_) return;
    const std::int64_t x_column = offset_of(first_, plan_.x.statistics);
    const std::int64_t grad_column = offset_of(first_, plan_.grad.statistics);
    const std::int64_t result_column = offset_of(first_, plan_.result.statistics);
    const std::int64_t begin = part_ * plan_.part_length;
    const std::int64_t end = begin + length_of(part_);
    const int step = rows_ * kValues;
    for (std::int64_t next = begin + row_ * kValues; next < end; next += kLoadsInFlight * step) {
      std::array<uint4, kLoadsInFlight> xs{};
      std::array<uint4, kLoadsInFlight> grads{};
#pragma unroll
      for (int load = 0; load < kLoadsInFlight; ++load) {
        const std::int64_t value = next + load * step;
        if (value >= end) continue;
        xs[load] = fetch<kLength>(plan_.x, x_column + offset_of(value, plan_.x.values));
        if (!kReadsGradient) continue;
        grads[load] = fetch<kLength>(plan_.grad, grad_column + offset_of(value, plan_.grad.values));
      }
#pragma unroll
      for (int load = 0; load < kLoadsInFlight; ++load) {
        const std::int64_t value = next + load * step;
        if (value >= end) continue;
        const Quad x = unpack(plan_.x.dtype, xs[load]);
        const Quad grad = unpack(plan_.grad.dtype, grads[load]);
        Quad result{};
#pragma unroll
        for (int i = 0; i < kLength; ++i) {
          result[i] = static_cast<float>(visit(i % kStatistics, x[i], grad[i]));
        }
        if (!kWrites) continue;
        deposit<kLength>(plan_.result, result_column + offset_of(value, plan_.result.values),
                         result);
      }
    }
  }

  template <class Visit>
  OPSWEEP_DEVICE void for_each_part(const Visit& visit) const {
    for (std::int64_t part = row_; part < plan_.parts; part += rows_) {
#pragma unroll
      for (int s = 0; s < kStatistics; ++s) visit(part, s);
    }
  }

  // The block's first row calls `take(s, sums[s])`. All threads see what it wrote.
  template <class Take>
  OPSWEEP_DEVICE void keep(const ByStatistic<Sums>& sums, const Take& take) const {
#pragma unroll
    for (int s = 0; s < kStatistics; ++s) {
      if (row_ == 0 && !is_idle_) take(s, sums[s]);
    }
    __syncthreads();
  }

  // Keeps the totals of the block's rows, which are added in a fixed order.
  template <class Take>
  OPSWEEP_DEVICE void add_rows(ByStatistic<Sums> sums, const Take& take) const {
    Sums* const shared = shared_memory<Sums>();
#pragma unroll
    for (int s = 0; s < kStatistics; ++s) {
      for (int distance = kWarpSize / 2; distance >= plan_.across; distance /= 2) {
        sums[s].first += __shfl_xor_sync(~0U, sums[s].first, distance);
        sums[s].second += __shfl_xor_sync(~0U, sums[s].second, distance);
      }
      shared[s * plan_.threads + threadIdx.x] = sums[s];
    }
    __syncthreads();
    for (int other = threadIdx.x + kWarpSize; row_ == 0 && other < plan_.threads;
         other += kWarpSize) {
#pragma unroll
      for (int s = 0; s < kStatistics; ++s) {
        const auto [first, second] = shared[s * plan_.threads + other];
        sums[s] = {sums[s].first + first, sums[s].second + second};
      }
    }
    keep(sums, take);
  }

  const Plan& plan_;
  int row_;
  int rows_;
  std::int64_t part_;
  std::int64_t first_;
  bool is_idle_;
};

// Forward kernels are apart, since they need fewer registers.
template <Access kAccess, bool kIsBackward>
struct Steps {
  static constexpr int kMostThreads = kMostBlockThreads;
  unsigned steps;
  Plan plan;

  OPSWEEP_DEVICE void operator()() const {
    const Share<kAccess> share(plan);
    if ((steps & kSumMoments) != 0) share.sum_moments();
    if ((steps & kSetForwardTerms) != 0) share.merge_moments();
    if constexpr (kIsBackward) {
      if ((steps & kSumGradients) != 0) share.sum_gradients();
      if ((steps & kSetBackwardTerms) != 0) share.merge_gradients();
      if ((steps & kWrite) != 0) share.write_dx();
    } else {
      if ((steps & kWrite) != 0) share.write_y();
    }
  }
};

// Calls `use` with the plan's kernel, and the shape of one block.
template <class Use>
auto with_kernel(const Plan& plan, unsigned steps, const Use& use) {
  const auto with = [&](auto access) {
    constexpr Access kAccess = decltype(access)::value;
    const LaunchShape block{1, plan.threads,
                            sizeof(Sums) * Share<kAccess>::kStatistics * plan.threads};
    if (plan.grad.data == nullptr) return use(Steps<kAccess, false>{steps, plan}, block);
    return use(Steps<kAccess, true>{steps, plan}, block);
  };
  if (plan.access == Access::element)
    return with(std::integral_constant<Access, Access::element>());
  if (plan.access == Access::quad_of_values) {
    return with(std::integral_constant<Access, Access::quad_of_values>());
  }
  return with(std::integral_constant<Access, Access::quad_of_statistics>());
}

}  // namespace

void launch_steps(const Plan& plan, unsigned steps, cudaStream_t stream) {
  with_kernel(plan, steps, [&](const auto& body, LaunchShape shape) {
    shape.blocks = plan.groups.value * ((steps & kStepsOverValues) != 0 ? plan.parts : 1);
    launch(body, shape, stream);
  });
}

std::int64_t resident_blocks(const Plan& plan) {
  return with_kernel(plan, 0, [](const auto& body, LaunchShape block) {
    return cuda::resident_blocks<std::remove_cvref_t<decltype(body)>>(block);
  });
}

}  // namespace opsweep::cuda::batch_norm
