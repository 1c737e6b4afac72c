// Cuts a batch into groups of one matrix per lane, and divides them among threads. The kernel takes
// only full, contiguous groups, so anything else is staged through a buffer.

#include <hwy/aligned_allocator.h>

#include <bit>
#include <new>

#include "kernels/cpu/eigh/lane_kernel.h"
#include "kernels/cpu/eigh/matrices.h"
#include "kernels/cpu/eigh/solvers.h"
#include "support/integers.h"

namespace opsweep::cpu::eigh {
namespace {

// Batcher's merge exchange, which takes any n.
std::vector<std::pair<int, int>> make_sorting_network(int n) {
  std::vector<std::pair<int, int>> network;
  const int half = static_cast<int>(std::bit_ceil(static_cast<unsigned>(n))) / 2;
  for (int bit = half; bit > 0; bit /= 2) {
    const auto add_round = [&](int distance, int wanted_bit) {
      for (int i = 0; i + distance < n; ++i) {
        if ((i & bit) == wanted_bit) network.emplace_back(i, i + distance);
      }
    };
    add_round(bit, 0);
    for (int reach = half; reach > bit; reach /= 2) add_round(reach - bit, bit);
  }
  return network;
}

// Waking a thread takes a few microseconds, about as long as solving this many groups.
std::int64_t groups_per_thread(std::int64_t n) { return std::max<std::int64_t>(256 / (n * n), 1); }

// Solves the groups of one thread.
template <class T>
class GroupSolver {
 public:
  using Real = RealOf<T>;

  GroupSolver(const Arguments& args, const LanePlan& plan, LaneKernel<T> kernel, int most_groups)
      : args_(args),
        plan_(plan),
        kernel_(kernel),
        operands_(args),
        workspace_(hwy::AllocateAligned<Real>(most_groups * plan.workspace_slots * kernel.lanes)),
        direct_a_(operands_.a.contiguous_data()) {
    if (!workspace_) throw std::bad_alloc();
    if (args.count() < args.n) return;
    if (operands_.w) direct_w_ = operands_.w.contiguous_data();
    if (operands_.v) direct_v_ = operands_.v.contiguous_data();
  }

  void solve(std::int64_t first_group, int groups) {
    const std::int64_t n = args_.n;
    const std::int64_t start = first_group * kernel_.lanes;
    const std::int64_t room = groups * kernel_.lanes;
    const std::int64_t count = std::min(room, args_.batch - start);
    const bool stages_a = count < room || direct_a_ == nullptr;
    const bool stages_w = count < room || direct_w_ == nullptr;
    const bool stages_v = operands_.v && (count < room || direct_v_ == nullptr);
    if (stages_a || stages_v) matrices_.resize(room * n * n);
    if (stages_w) values_.resize(room * n);

    if (stages_a) stage_inputs(start, count);
    kernel_.solve(plan_, groups, stages_a ? matrices_.data() : direct_a_ + start * n * n,
                  stages_w ? values_.data() : direct_w_ + start * n,
                  stages_v || !operands_.v ? matrices_.data() : direct_v_ + start * n * n,
                  workspace_.get());
    if (stages_w && operands_.w) deliver(values_.data(), operands_.w, start, count);
    if (stages_v) deliver(matrices_.data(), operands_.v, start, count);
  }

 private:
  // Spare lanes get zeros, which need no iterations.
  void stage_inputs(std::int64_t start, std::int64_t count) {
    const std::int64_t n = args_.n;
    for (std::int64_t lane = 0; lane < count; ++lane) {
      const Matrix<const T> a = operands_.a[start + lane];
      T* const staged = matrices_.data() + lane * n * n;
      for (std::int64_t i = 0; i < n; ++i) {
        for (std::int64_t j = 0; j < n; ++j) staged[i * n + j] = a(i, j);
      }
    }
    std::fill(matrices_.begin() + count * n * n, matrices_.end(), T{});
  }

  // Copies the wanted columns of staged results, whose rows are n long.
  template <class Element>
  void deliver(const Element* staged, const Matrices<Element>& outputs, std::int64_t start,
               std::int64_t count) const {
    for (std::int64_t lane = 0; lane < count; ++lane) {
      const Matrix<Element> output = outputs[start + lane];
      for (std::int64_t i = 0; i < output.rows; ++i, staged += args_.n) {
        for (std::int64_t j = 0; j < output.columns; ++j) output(i, j) = staged[args_.first + j];
      }
    }
  }

  const Arguments& args_;
  const LanePlan& plan_;
  LaneKernel<T> kernel_;
  TypedOperands<T> operands_;
  hwy::AlignedFreeUniquePtr<Real[]> workspace_;
  const T* direct_a_;
  Real* direct_w_ = nullptr;
  T* direct_v_ = nullptr;
  std::vector<T> matrices_;
  std::vector<Real> values_;
};

}  // namespace

LanePlan::LanePlan(int order, int parts, bool from_lower, bool wants_vectors)
    : n(order),
      pitch(order | 1),
      lower(from_lower),
      with_vectors(wants_vectors),
      input_slots(n * n * parts),
      output_slots(n * n * parts),
      sorting_network(make_sorting_network(order)),
      matrix_slots(n * pitch * parts),
      workspace_slots(matrix_slots + n * (2 + 2 * parts) + 2 * static_cast<int>(log_capacity(n))) {
  for (int i = 0, position = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      for (int part = 0; part < parts; ++part, ++position) {
        output_slots[position] = (j * pitch + i) * parts + part;
        input_slots[position] = lower ? output_slots[position] : (i * pitch + j) * parts + part;
      }
    }
  }
}

void solve_in_lanes(const Arguments& args) {
  with_element_type(args.a.dtype(), [&]<class T>(T) {
    const LaneKernel<T> kernel = lane_kernel<T>();
    const LanePlan plan(static_cast<int>(args.n), kParts<T>, args.lower, args.v.has_value());
    const auto solve_range = [&](std::int64_t begin, std::int64_t end) {
      const int step = end - begin >= kInterleavedGroups ? kInterleavedGroups : 1;
      GroupSolver<T> solver(args, plan, kernel, step);
      for (std::int64_t group = begin; group < end; group += step) {
        solver.solve(group, static_cast<int>(std::min<std::int64_t>(step, end - group)));
      }
    };
    parallel_ranges_rethrowing(divide_up(args.batch, kernel.lanes), groups_per_thread(args.n),
                               solve_range);
  });
}

}  // namespace opsweep::cpu::eigh
