#include "kernels/cpu/broadcast_sums.h"

#include <numeric>
#include <utility>

namespace opsweep::cpu {
namespace {

// Eight independent accumulators, which the compiler can keep in one vector.
template <class Real>
double sum_of(const Real* terms, std::int64_t count) {
  std::array<double, 8> sums{};
  std::int64_t i = 0;
  for (; i + std::ssize(sums) <= count; i += std::ssize(sums)) {
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += terms[i + lane];
  }
  return std::accumulate(terms + i, terms + count, std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace

BroadcastSums::BroadcastSums(Tensor output, const Shape& whole, std::int64_t stripes)
    : output_(std::move(output)),
      broadcast_(output_.shape(), whole),
      stripes_(stripes, std::vector<double>(output_.size())) {}

std::int64_t BroadcastSums::most_stripes(std::int64_t size, std::int64_t call_size) {
  return std::max<std::int64_t>(call_size / (4 * std::max<std::int64_t>(size, 1)), 1);
}

template <class Real>
void BroadcastSums::add(std::int64_t stripe, const BlockIterator& walk, const Block& block,
                        const Real* terms) {
  double* const sums = stripes_[stripe].data();
  walk.for_each_stretch(block, [&](std::int64_t position, std::int64_t count, std::int64_t offset) {
    broadcast_.for_each_run(position, count, [&](auto start, auto own, auto length, auto step) {
      const Real* const run = terms + offset + start;
      if (step == 0) {
        sums[own] += sum_of(run, length);
      } else {
        for (std::int64_t i = 0; i < length; ++i) sums[own + i] += run[i];
      }
    });
  });
}

template void BroadcastSums::add(std::int64_t, const BlockIterator&, const Block&, const float*);
template void BroadcastSums::add(std::int64_t, const BlockIterator&, const Block&, const double*);

void BroadcastSums::write_output() const {
  std::vector<double> totals = stripes_[0];
  for (const std::vector<double>& sums : std::span(stripes_).subspan(1)) {
    std::ranges::transform(totals, sums, totals.begin(), std::plus());
  }
  if (output_.geometry().is_tiled()) {
    // Zeroes the tile padding, which Tensor::write does not touch.
    for (std::size_t i = 0; i < output_.geometry().buffer_count(); ++i) {
      std::ranges::fill(output_.buffer(i), std::byte{0});
    }
  }
  output_.write(0, std::vector<float>(totals.begin(), totals.end()));
}

}  // namespace opsweep::cpu
