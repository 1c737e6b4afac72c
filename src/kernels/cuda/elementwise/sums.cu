#include "kernels/cuda/elementwise/sums.h"

#include <algorithm>

#include "kernels/cuda/index_map.cuh"
#include "support/integers.h"

namespace opsweep::cuda {
namespace {

constexpr std::int64_t kTermsOfAThread = 64;

// Term j of sum i is at offset_of(i, kept) + offset_of(j, summed).
struct Terms {
  IndexMap kept;
  IndexMap summed;
  std::int64_t sums;
  std::int64_t count;
};

// A thread adds every `parts`-th term of one sum. Neighbouring threads read neighbouring terms.
template <class Term, class Sum>
struct PartialSums {
  static constexpr int kMostThreads = 256;
  Terms terms;
  const Term* from;
  Sum* to;  // parts x sums
  Divisor parts;
  Divisor sums;

  OPSWEEP_DEVICE void operator()() const {
    if (thread_number() >= terms.sums * parts.value) return;
    const bool sums_rows = terms.summed.dimensions[0].stride == 1;
    const auto [outer, inner] = divide(thread_number(), sums_rows ? parts : sums);
    const std::int64_t sum = sums_rows ? outer : inner;
    const std::int64_t part = sums_rows ? inner : outer;
    const std::int64_t first = offset_of(sum, terms.kept);
    double total = 0;
    for (std::int64_t term = part; term < terms.count; term += parts.value) {
      total += from[first + offset_of(term, terms.summed)];
    }
    to[part * terms.sums + sum] = static_cast<Sum>(total);
  }
};

template <class Term>
void add_up(const Terms& terms, const Term* from, float* to, cudaStream_t stream) {
  const std::int64_t parts = divide_up(terms.count, kTermsOfAThread);
  const Divisor sums(terms.sums);
  if (parts <= 1) {
    return launch_threads(PartialSums<Term, float>{terms, from, to, {}, sums}, terms.sums, stream);
  }
  const Workspace partial(parts * terms.sums * sizeof(double), stream);
  launch_threads(
      PartialSums<Term, double>{terms, from, partial.data<double>(), Divisor(parts), sums},
      parts * terms.sums, stream);
  add_up<double>({{{terms.sums}, {1}}, {{parts}, {terms.sums}}, terms.sums, parts},
                 partial.data<double>(), to, stream);
}

}  // namespace

template <class Real>
void sum_to_shape(const Real* terms, const Shape& whole, const Shape& own, float* sums,
                  cudaStream_t stream) {
  Shape kept(whole.size(), 1);
  std::ranges::copy_backward(own, kept.end());
  Shape summed = whole;
  for (std::size_t d = 0; d < whole.size(); ++d) {
    if (kept[d] == whole[d]) summed[d] = 1;
  }
  const Strides strides = contiguous_strides(whole);
  add_up({{kept, strides}, {summed, strides}, element_count(kept), element_count(summed)}, terms,
         sums, stream);
}

template void sum_to_shape(const float*, const Shape&, const Shape&, float*, cudaStream_t);
template void sum_to_shape(const double*, const Shape&, const Shape&, float*, cudaStream_t);

}  // namespace opsweep::cuda
