#include "kernels/cpu/broadcast_sums.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>

#include "kernels/cpu/stores.h"
#include "support/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/broadcast_sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "tensor/half_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;
namespace halves = opsweep::HWY_NAMESPACE;

#include "kernels/cpu/formats-inl.h"

// A step of 0 adds all the terms to one sum, through accumulators that fill several vectors.
template <class Real>
HWY_INLINE void add_run(const Real* terms, std::int64_t count, std::int64_t step, double* sums) {
  if (step != 0) {
    for (std::int64_t i = 0; i < count; ++i) sums[i] += terms[i];
    return;
  }
  std::array<double, 16> parts{};
  std::int64_t i = 0;
  for (; i + std::ssize(parts) <= count; i += std::ssize(parts)) {
    for (std::size_t lane = 0; lane < parts.size(); ++lane) parts[lane] += terms[i + lane];
  }
  const double most = i == 0 ? 0 : std::accumulate(parts.begin(), parts.end(), 0.0);
  *sums += std::accumulate(terms + i, terms + count, most);
}

void add_floats(const float* terms, std::int64_t count, std::int64_t step, double* sums) {
  add_run(terms, count, step, sums);
}

// Several rows at a time, which saves most loads and stores of the sums. Those are padded to a
// whole step.
template <class Format>
void add_rows_as(const std::byte* terms, std::int64_t rows, std::int64_t width, double* sums) {
  constexpr std::int64_t kRowsTogether = 8;
  constexpr std::int64_t kBytes = sizeof(typename Format::Stored);
  constexpr std::int64_t kWide = WideFormat::kLanes;
  const auto add_step = [&](std::int64_t first, std::int64_t column, auto count) HWY_ATTR {
    std::array<WideFormat::Vector, Format::kStep / kWide> totals;
    for (std::int64_t k = 0; k < std::ssize(totals); ++k)
      totals[k] = hn::LoadU(WideFormat::kTag, sums + column + k * kWide);
    for (std::int64_t row = first; row < std::min(first + kRowsTogether, rows); ++row) {
      const auto pair = load_step<Format>(terms + (row * width + column) * kBytes, count);
      std::array<float, Format::kStep> floats;
      SingleFormat::store(pair, floats.data(), Stores::cached);
      for (std::int64_t k = 0; k < std::ssize(totals); ++k)
        totals[k] = totals[k] + WideFormat::widen(&floats[k * kWide]);
    }
    for (std::int64_t k = 0; k < std::ssize(totals); ++k)
      hn::StoreU(totals[k], WideFormat::kTag, sums + column + k * kWide);
  };
  for (std::int64_t first = 0; first < rows; first += kRowsTogether) {
    std::int64_t column = 0;
    for (; column + Format::kStep <= width; column += Format::kStep)
      add_step(first, column, std::integral_constant<std::int64_t, Format::kStep>());
    if (column < width) add_step(first, column, width - column);
  }
}

void add_rows(DType dtype, const std::byte* terms, std::int64_t rows, std::int64_t width,
              double* sums) {
  const auto add = dtype == DType::f32   ? add_rows_as<SingleFormat>
                   : dtype == DType::f16 ? add_rows_as<HalfFormat<halves::Float16>>
                                         : add_rows_as<HalfFormat<halves::BrainFloat16>>;
  add(terms, rows, width, sums);
}

void add_doubles(const double* terms, std::int64_t count, std::int64_t step, double* sums) {
  add_run(terms, count, step, sums);
}

}  // namespace
}  // namespace opsweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu {

HWY_EXPORT(add_floats);
HWY_EXPORT(add_rows);
HWY_EXPORT(add_doubles);

namespace {

template <class Run>
void for_each_stripe(std::int64_t stripes, std::int64_t count, const Run& run) {
  parallel_ranges(stripes, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t stripe = begin; stripe < end; ++stripe)
      run(count * stripe / stripes, count * (stripe + 1) / stripes, stripe);
  });
}

}  // namespace

BroadcastSums::BroadcastSums(Tensor output, const Shape& whole, std::int64_t stripes)
    : output_(std::move(output)), broadcast_(output_.shape(), whole), stripes_(stripes) {}

std::int64_t BroadcastSums::stripes_for(const Operands& outputs, std::int64_t call_size) {
  constexpr std::int64_t kMostStripes = 64;
  // Each costs a pass over its accumulators, so they grow as the root of the work.
  const auto root = static_cast<std::uint64_t>(std::sqrt(call_size / (kElementsPerThread / 2)));
  std::int64_t stripes = std::min<std::int64_t>(std::bit_floor(root), kMostStripes);
  for (const std::optional<Tensor>& output : outputs) {
    if (output && output->size() != call_size)
      stripes = std::min(stripes, call_size / (4 * std::max<std::int64_t>(output->size(), 1)));
  }
  return std::max<std::int64_t>(stripes, 1);
}

double* BroadcastSums::sums_of(std::int64_t stripe) {
  constexpr std::int64_t kPadding = 32;  // two of the widest vectors of floats
  auto& sums = stripes_[stripe];
  if (!sums) {
    sums = hwy::AllocateAligned<double>(output_.size() + kPadding);
    if (!sums) throw std::bad_alloc();
    std::fill_n(sums.get(), output_.size() + kPadding, 0.0);
  }
  return sums.get();
}

template <class Real>
void BroadcastSums::add(std::int64_t stripe, std::int64_t position, std::int64_t count,
                        const Real* terms) {
  double* const sums = sums_of(stripe);
  broadcast_.for_each_run(position, count, [&](auto start, auto own, auto length, auto step) {
    if constexpr (std::is_same_v<Real, float>) {
      HWY_DYNAMIC_DISPATCH(add_floats)(terms + start, length, step, &sums[own]);
    } else {
      HWY_DYNAMIC_DISPATCH(add_doubles)(terms + start, length, step, &sums[own]);
    }
  });
}

template void BroadcastSums::add(std::int64_t, std::int64_t, std::int64_t, const float*);
template void BroadcastSums::add(std::int64_t, std::int64_t, std::int64_t, const double*);

void BroadcastSums::add_all(const std::byte* terms, DType dtype, std::int64_t count) {
  const std::int64_t width = output_.size();
  const std::int64_t row_bytes = width * element_bits(dtype) / 8;
  for_each_stripe(std::ssize(stripes_), count / width, [&](auto begin, auto end, auto stripe) {
    HWY_DYNAMIC_DISPATCH(add_rows)
    (dtype, terms + begin * row_bytes, end - begin, width, sums_of(stripe));
  });
}

void BroadcastSums::run_stripes(
    std::span<std::optional<BroadcastSums>> sums, std::int64_t stripes, std::int64_t count,
    const std::function<void(std::int64_t, std::int64_t, std::int64_t)>& run) {
  for_each_stripe(stripes, count, run);
  for (std::optional<BroadcastSums>& each : sums) {
    if (each) each->write_output();
  }
}

void BroadcastSums::write_output() {
  double* const totals = sums_of(0);
  for (std::int64_t stripe = 1; stripe < std::ssize(stripes_); ++stripe)
    HWY_DYNAMIC_DISPATCH(add_doubles)(sums_of(stripe), output_.size(), 1, totals);
  if (output_.geometry().is_tiled()) {
    // Zeroes the tile padding, which Tensor::write does not touch.
    for (std::size_t i = 0; i < output_.geometry().buffer_count(); ++i) {
      std::ranges::fill(output_.buffer(i), std::byte{0});
    }
  }
  output_.write(0, std::vector<float>(totals, totals + output_.size()));
}

}  // namespace opsweep::cpu
#endif
