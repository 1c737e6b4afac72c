// The steps of batch norm, all in f64, so that no sum of f32 values can overflow or underflow.
//
// Each part sums x - c and its square, where the centre c is the part's first value. The parts are
// then merged with the first part's mean as the centre. In both, cancellation magnifies the error
// by at most the number of terms, and f64 has 29 bits more than f32 to absorb that.

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cuda/batch_norm/quads.cuh"
#include "kernels/cuda/batch_norm/terms.cuh"

namespace opsweep::cuda::batch_norm {
namespace {

// One thread's share of the work. `Column` is Elements or Quads.
template <class Column>
class Share {
 public:
  static constexpr Access kAccess = Column::kAccess;
  static constexpr int kLength = kAccess == Access::element ? 1 : kQuadLength;
  static constexpr int kStatistics = kAccess == Access::quad_of_statistics ? kQuadLength : 1;
  static constexpr int kValues = kLength / kStatistics;
  template <class T>
  using ByStatistic = std::array<T, kStatistics>;

  OPSWEEP_DEVICE Share(const Plan& plan, const Maps* maps)
      : plan_(plan),
        maps_(maps),
        row_(threadIdx.x / plan.across),
        rows_(plan.threads / plan.across) {
    const auto [part, group] = divide(blockIdx.x, plan.groups);
    part_ = part;
    first_ = (group * plan.across + threadIdx.x % plan.across) * kStatistics;
    is_idle_ = first_ >= plan.statistics;
    // An out-of-range thread repeats another's indices and discards its results, so that it still
    // takes part in every shuffle and barrier.
    if (is_idle_) first_ = plan.statistics - kStatistics;
  }

  OPSWEEP_DEVICE void sum_moments() const {
    const Column column = column_of(plan_.x);
    const Quad centers = column.unpack(column.fetch(0));
    ByStatistic<Sums> sums{};
    walk<false, false>([&](int s, double x, double /*grad*/) {
      const double distance = x - centers[s];
      sums[s] = {sums[s].first + distance, fma(distance, distance, sums[s].second)};
      return 0.0;
    });
    add_rows(sums, [&](int s, const Sums& total) {
      const Sums moments = moments_of(total, centers[s], length_of(part_));
      if (plan_.parts == 1) return set_forward_terms(plan_, statistic(s), moments);
      part_sums(part_, s) = moments;
    });
  }

  OPSWEEP_DEVICE void merge_moments() const {
    ByStatistic<Sums> sums{};
    if (plan_.uses_given_statistics) {
      return keep(sums,
                  [&](int s, const Sums& none) { set_forward_terms(plan_, statistic(s), none); });
    }
    if (plan_.parts == 1) return;
    for_each_part([&](std::int64_t part, int s) {
      const auto [mean, squares] = part_sums(part, s);
      const double distance = mean - part_sums(0, s).first;
      const double weighted = distance * static_cast<double>(length_of(part));
      sums[s] = {sums[s].first + weighted, sums[s].second + fma(weighted, distance, squares)};
    });
    add_rows(sums, [&](int s, const Sums& total) {
      set_forward_terms(plan_, statistic(s),
                        moments_of(total, part_sums(0, s).first, plan_.values));
    });
  }

  OPSWEEP_DEVICE void sum_gradients() const {
    ByStatistic<Terms> terms{};
    if (plan_.defers_forward_terms) {
#pragma unroll
      for (int s = 0; s < kStatistics; ++s) terms[s].mean = statistic(s).read(plan_.mean);
    } else {
      terms = own_terms();
    }
    ByStatistic<Sums> sums{};
    walk_gradients<false>(terms, [&](int s, double distance, double passed) {
      sums[s] = {sums[s].first + passed, fma(passed, distance, sums[s].second)};
      return 0.0;
    });
    add_rows(sums, [&](int s, const Sums& total) {
      if (plan_.parts == 1) return set_backward_terms(plan_, statistic(s), total);
      part_sums(part_, s) = total;
    });
  }

  OPSWEEP_DEVICE void merge_gradients() const {
    if (plan_.parts == 1) return;
    ByStatistic<Sums> sums{};
    for_each_part([&](std::int64_t part, int s) {
      const auto [first, second] = part_sums(part, s);
      sums[s] = {sums[s].first + first, sums[s].second + second};
    });
    add_rows(sums,
             [&](int s, const Sums& total) { set_backward_terms(plan_, statistic(s), total); });
  }

  OPSWEEP_DEVICE void write_y() const {
    const ByStatistic<Terms> terms = own_terms();
    const auto y_of = [&](int s, double x, double /*grad*/) {
      return fma(x - terms[s].mean, terms[s].slope, terms[s].bias);
    };
    if (!plan_.has_activation) return walk<false, true>(y_of);
    const auto floor = static_cast<float>(plan_.floor);
    const auto ceiling = static_cast<float>(plan_.ceiling);
    walk<false, true>([&](int s, double x, double grad) {
      const auto y = static_cast<float>(y_of(s, x, grad));
      return y < floor ? floor : y > ceiling ? ceiling : y;
    });
  }

  OPSWEEP_DEVICE void write_dx() const {
    const ByStatistic<Terms> terms = own_terms();
    walk_gradients<true>(terms, [&](int s, double distance, double passed) {
      return terms[s].slope * (passed - fma(distance, terms[s].dx_slope, terms[s].dx_offset));
    });
  }

 private:
  [[nodiscard]] OPSWEEP_DEVICE std::int64_t length_of(std::int64_t part) const {
    return std::min(plan_.part_length, plan_.values - part * plan_.part_length);
  }

  [[nodiscard]] OPSWEEP_DEVICE Column column_of(const Operand& matrix) const {
    return {plan_, maps_, matrix, first_, part_ * plan_.part_length};
  }

  [[nodiscard]] OPSWEEP_DEVICE Statistic statistic(int s) const { return {first_ + s, maps_}; }

  [[nodiscard]] OPSWEEP_DEVICE Sums& part_sums(std::int64_t part, int s) const {
    return plan_.part_sums[part * plan_.statistics + first_ + s];
  }

  [[nodiscard]] OPSWEEP_DEVICE ByStatistic<Terms> own_terms() const {
    ByStatistic<Terms> terms;
#pragma unroll
    for (int s = 0; s < kStatistics; ++s) terms[s] = plan_.terms[first_ + s];
    return terms;
  }

  // As `walk`, but passes x - mean, and grad masked by the activation.
  template <bool kWrites, class Visit>
  OPSWEEP_DEVICE void walk_gradients(const ByStatistic<Terms>& terms, const Visit& visit) const {
    if (!plan_.has_activation) {
      return walk<true, kWrites>(
          [&](int s, double x, double grad) { return visit(s, x - terms[s].mean, grad); });
    }
    walk<true, kWrites>([&](int s, double x, double grad) {
      const double distance = x - terms[s].mean;
      const double y = fma(distance, terms[s].slope, terms[s].bias);
      return visit(s, distance, y <= plan_.floor || y >= plan_.ceiling ? 0 : grad);
    });
  }

  // Calls `visit(s, x, grad)` for this thread's elements of its part, and stores the results if
  // kWrites. A writing pass runs backwards, to start with what the summing pass left in the cache.
  template <bool kReadsGradient, bool kWrites, class Visit>
  OPSWEEP_DEVICE void walk(const Visit& visit) const {
    constexpr int kLoads = Column::kLoadsInFlight;
    if (is_idle_) return;
    const Column x_column = column_of(plan_.x);
    const Column grad_column = column_of(plan_.grad);
    const Column result_column = column_of(plan_.result);
    const auto length = static_cast<unsigned>(length_of(part_));
    const int step = kWrites ? -rows_ * kValues : rows_ * kValues;
    // Unsigned, so that stepping back past the part's start wraps and also ends the loop.
    unsigned next = kWrites ? length - (row_ + 1) * kValues : row_ * kValues;
    for (; next < length; next += kLoads * step) {
      std::array<uint4, kLoads> xs{};
      std::array<uint4, kLoads> grads{};
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const unsigned value = next + load * step;
        if (value >= length) continue;
        xs[load] = x_column.fetch(value);
        if (kReadsGradient) grads[load] = grad_column.fetch(value);
      }
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const unsigned value = next + load * step;
        if (value >= length) continue;
        const Quad x = x_column.unpack(xs[load]);
        const Quad grad = grad_column.unpack(grads[load]);
        Quad result{};
#pragma unroll
        for (int i = 0; i < kLength; ++i) {
          result[i] = static_cast<float>(visit(i % kStatistics, x[i], grad[i]));
        }
        if (kWrites) result_column.deposit(value, result);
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

  // The block's first row of threads calls `take(s, sums[s])`. A barrier then makes its writes
  // visible to all threads.
  template <class Take>
  OPSWEEP_DEVICE void keep(const ByStatistic<Sums>& sums, const Take& take) const {
#pragma unroll
    for (int s = 0; s < kStatistics; ++s) {
      if (row_ == 0 && !is_idle_) take(s, sums[s]);
    }
    __syncthreads();
  }

  // Reduces `sums` over the block's rows, in a fixed order, and passes the totals to `keep`.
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
  const Maps* maps_;
  int row_;
  int rows_;
  std::int64_t part_;
  std::int64_t first_;
  bool is_idle_;
};

// Forward and backward are separate kernels, since the forward one needs fewer registers.
template <class Column, bool kIsBackward>
struct Steps {
  static constexpr int kMostThreads = kMostBlockThreads;
  static constexpr bool kHasMaps = Column::kAccess == Access::element;
  unsigned steps;
  Plan plan;
  std::array<Maps, kHasMaps ? 1 : 0> maps;

  OPSWEEP_DEVICE void operator()() const {
    const Share<Column> share(plan, kHasMaps ? maps.data() : nullptr);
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
  const auto with = [&]<class Column>(std::type_identity<Column> /*column*/) {
    const LaunchShape block{1, plan.threads,
                            sizeof(Sums) * Share<Column>::kStatistics * plan.threads};
    if (plan.grad.data == nullptr) return use(Steps<Column, false>{steps, plan}, block);
    return use(Steps<Column, true>{steps, plan}, block);
  };
  const auto with_quads = [&]<DType kType>(std::integral_constant<DType, kType> /*dtype*/) {
    // Merging reads no values, and takes one statistic at a time.
    return plan.access == Access::quad_of_values || (steps & kStepsOverValues) == 0
               ? with(std::type_identity<Quads<Access::quad_of_values, kType>>())
               : with(std::type_identity<Quads<Access::quad_of_statistics, kType>>());
  };
  if (plan.access == Access::element) return with(std::type_identity<Elements>());
  if (plan.x.dtype == DType::f32) return with_quads(std::integral_constant<DType, DType::f32>());
  if (plan.x.dtype == DType::f16) return with_quads(std::integral_constant<DType, DType::f16>());
  return with_quads(std::integral_constant<DType, DType::bf16>());
}

}  // namespace

void launch_steps(const Plan& plan, const Maps& maps, unsigned steps, cudaStream_t stream) {
  with_kernel(plan, steps, [&](auto body, LaunchShape shape) {
    body.maps.fill(maps);
    shape.blocks = plan.groups.value * ((steps & kStepsOverValues) != 0 ? plan.parts : 1);
    launch(body, shape, stream);
  });
}

std::int64_t resident_blocks(const Plan& plan) {
  return with_kernel(plan, kStepsOverValues, [](const auto& body, LaunchShape block) {
    return cuda::resident_blocks<std::remove_cvref_t<decltype(body)>>(block);
  });
}

}  // namespace opsweep::cuda::batch_norm
