// Solves a group of small matrices, one in each vector lane: scale, reduce to tridiagonal form,
// diagonalise, sort.

#include "kernels/cpu/eigh/lane_kernel.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

#include "kernels/cpu/eigh/solvers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/eigh/lane_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::eigh::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

#include "kernels/cpu/eigh/numbers-inl.h"
#include "kernels/cpu/eigh/rotations-inl.h"

#include "kernels/cpu/eigh/householder-inl.h"
#include "kernels/cpu/eigh/implicit_qr-inl.h"
#include "kernels/cpu/eigh/transpose-inl.h"

constexpr auto kSlotsInOrder = [] {
  std::array<int, kLargestLaneOrder> slots{};
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}();

// Two powers of two whose product undoes the scaling.
template <class Real>
struct Unscaling {
  Vector<Real> first;
  Vector<Real> second;
  Mask<Real> is_finite;
};

// Scales the lower triangle as Scaling describes, and replaces a non-finite matrix by zeros.
template <class T, class Real = RealOf<T>>
Unscaling<Real> scale(const Workspace<T> work, bool conjugates) {
  using Limits = std::numeric_limits<Real>;
  // Compared as integers, absolute values keep their order, and NaN is greater than infinity.
  const hn::RebindToSigned<Tag<Real>> integers;
  const auto exponent_field = hn::BitCast(integers, splat(Limits::infinity()));
  auto exponent = hn::Zero(integers);
  const auto include = [&](Vector<Real> part) {
    exponent = hn::Max(exponent, hn::BitCast(integers, hn::Abs(part)));
  };
  for (std::ptrdiff_t j = 0; j < work.n; ++j) {
    const Column<T> column = work.column(j);
    include(column[j].re);
    for (std::ptrdiff_t i = (j + 1) * kParts<T>; i < work.n * kParts<T>; ++i) {
      include(column.slots[i]);
    }
  }
  const auto largest = hn::BitCast(Tag<Real>{}, exponent);
  const auto is_finite = largest < splat(Limits::infinity());
  const auto is_small = largest < splat<Real>(1);
  const auto boost = hn::IfThenElse(is_small, splat(Scaling<Real>::kBoost), splat<Real>(1));
  const auto power = hn::IfThenElse(
      hn::And(is_finite, largest > splat<Real>(0)),
      hn::And(largest * boost, hn::BitCast(Tag<Real>{}, exponent_field)), splat<Real>(1));
  const auto factor = splat(Scaling<Real>::kTarget) / power;
  const auto imaginary_factor = conjugates ? hn::Neg(factor) : factor;
  for (std::ptrdiff_t j = 0; j < work.n; ++j) {
    const Column<T> column = work.column(j);
    for (std::ptrdiff_t i = j; i < work.n; ++i) {
      const Number<T> entry = scaled(column[i], boost);
      column.set(i, {hn::IfThenElseZero(is_finite, entry.re * factor),
                     hn::IfThenElseZero(is_finite, entry.im * imaginary_factor)});
    }
  }
  return {power * splat(1 / Scaling<Real>::kTarget),
          hn::IfThenElse(is_small, splat(1 / Scaling<Real>::kBoost), splat<Real>(1)), is_finite};
}

template <class T, class Real = RealOf<T>>
HWY_INLINE Tridiagonal<Real> tridiagonal_of(const LanePlan& plan, const Workspace<T>& work) {
  return {.n = work.n,
          .diagonal = work.diagonal,
          .subdiagonal = work.subdiagonal,
          .vectors = {.slots = work.matrix.slots,
                      .height = plan.with_vectors ? work.n * kParts<T> : 0,
                      .pitch = work.pitch * kParts<T>},
          .log = work.log};
}

template <class T, class Real = RealOf<T>>
void solve_groups(const LanePlan& plan, int groups, const T* a, Real* w, T* v, Real* memory) {
  const int length = plan.n * plan.n * kParts<T>;
  const auto workspace = [&](int group) HWY_ATTR {
    return Workspace<T>(plan, memory + group * plan.workspace_slots * kLanes<Real>);
  };
  for (int group = 0; group < groups; ++group) {
    load_records(reinterpret_cast<const Real*>(a) + group * length * kLanes<Real>, length,
                 plan.input_slots.data(), workspace(group).matrix.slots);
  }
  Unscaling<Real> unscalings[kInterleavedGroups];
  for (int group = 0; group < groups; ++group) {
    unscalings[group] = scale(workspace(group), !plan.lower);
  }
  for (int group = 0; group < groups; ++group) tridiagonalize(workspace(group));
  for (int group = 0; plan.with_vectors && group < groups; ++group) {
    accumulate_reflectors(workspace(group));
  }

  Mask<Real> failed[kInterleavedGroups];
  if (groups == kInterleavedGroups) {
    diagonalize(tridiagonal_of(plan, workspace(0)), plan.workspace_slots, failed,
                std::make_index_sequence<kInterleavedGroups>());
  } else {
    for (int group = 0; group < groups; ++group) {
      diagonalize(tridiagonal_of(plan, workspace(group)), 0, failed + group,
                  std::make_index_sequence<1>());
    }
  }

  for (int group = 0; group < groups; ++group) {
    const Workspace<T> work = workspace(group);
    const Unscaling<Real>& unscaling = unscalings[group];
    sort_eigenpairs(tridiagonal_of(plan, work), plan.sorting_network);
    for (std::ptrdiff_t i = 0; i < work.n; ++i) {
      work.diagonal.set(i, work.diagonal[i] * unscaling.first * unscaling.second);
    }
    const auto offset = hn::IfThenZeroElse(hn::AndNot(failed[group], unscaling.is_finite),
                                           splat(std::numeric_limits<Real>::quiet_NaN()));
    store_records(work.diagonal, kSlotsInOrder.data(), plan.n, offset,
                  w + group * plan.n * kLanes<Real>);
    if (!plan.with_vectors) continue;
    store_records(work.matrix.slots, plan.output_slots.data(), length, offset,
                  reinterpret_cast<Real*>(v) + group * length * kLanes<Real>);
  }
}

template <class... T>
std::tuple<LaneKernel<T>...> kernels_for() {
  return {{kLanes<RealOf<T>>, solve_groups<T>}...};
}

}  // namespace

auto choose_kernels() {
  return kernels_for<float, double, std::complex<float>, std::complex<double>>();
}

}  // namespace opsweep::cpu::eigh::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu::eigh {

HWY_EXPORT(choose_kernels);

template <class T>
LaneKernel<T> lane_kernel() {
  return std::get<LaneKernel<T>>(HWY_DYNAMIC_DISPATCH(choose_kernels)());
}

template LaneKernel<float> lane_kernel();
template LaneKernel<double> lane_kernel();
template LaneKernel<std::complex<float>> lane_kernel();
template LaneKernel<std::complex<double>> lane_kernel();

}  // namespace opsweep::cpu::eigh
#endif
