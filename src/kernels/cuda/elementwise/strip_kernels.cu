// Compiles each operator's maths, with its fast path if it has one, inside the shared loops.

#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "kernels/cuda/elementwise/dense_loop.cuh"
#include "kernels/cuda/elementwise/strip_loop.cuh"
#include "kernels/cuda/elementwise/strip_maths.cuh"

namespace opsweep::cuda::maths {

using Launch = decltype(StripKernel::launch);

template <class Row, std::size_t kCount>
constexpr std::size_t count_rows(const std::array<std::span<const Row>, kCount>& families) {
  std::size_t rows = 0;
  for (const std::span<const Row> family : families) rows += family.size();
  return rows;
}

template <class Row, std::size_t kCount>
constexpr Row row_at(const std::array<std::span<const Row>, kCount>& families, std::size_t row) {
  std::size_t family = 0;
  for (; row >= families[family].size(); ++family) row -= families[family].size();
  return families[family][row];
}

constexpr std::size_t kForms = count_rows(fast::kFamilies);
constexpr std::size_t kEntries = count_rows(kFamilies);

constexpr bool has_fast_path(std::string_view stem, std::string_view suffix) {
  for (std::size_t row = 0; row < kForms; ++row) {
    const std::string_view name = row_at(fast::kFamilies, row).name;
    if (name.starts_with(stem) && name.substr(stem.size()) == suffix) return true;
  }
  return false;
}

template <class Maths, unsigned kReads>
void start(const Pass& pass, const Maths& maths, cudaStream_t stream) {
  std::int64_t first_strip = 0;
  // DenseLoop helps only memory-bound kernels: those with a fast path, or whose maths is in f32.
  if constexpr (Maths::kHasFast || Maths::kIsShort) {
    if (pass.dense_type) first_strip = DenseLoop<Maths, kReads>::start(pass, maths, stream);
  }
  launch_threads(StripLoop<Maths, kReads>{pass, maths, first_strip}, pass.walk.strips - first_strip,
                 stream);
}

template <std::size_t kRow>
void launch_form(const Pass& pass, std::span<const double> numbers, cudaStream_t stream) {
  static constexpr fast::Form kForm = row_at(fast::kFamilies, kRow);
  static constexpr Kernel kFull = find_kernel(kForm.name);
  static_assert((kForm.kernel.reads & ~kFull.reads) == 0 && kForm.kernel.outputs == kFull.outputs);
  using Maths = StripMaths<kFull.element, kFull.outputs, false, kForm.kernel.element>;
  const bool uses_fast = kForm.covers(numbers) && !pass.keeps_wide;
  const Maths maths{kFull.constants(numbers), kForm.kernel.constants(numbers), uses_fast};
  start<Maths, kFull.reads>(pass, maths, stream);
}

// For operators with no fast path. Row 2i is entry i's forward operator, and 2i + 1 its gradient.
template <std::size_t kRow>
void launch_plain(const Pass& pass, std::span<const double> numbers, cudaStream_t stream) {
  static constexpr Entry kEntry = row_at(kFamilies, kRow / 2);
  if constexpr (!has_fast_path(kEntry.name, kRow % 2 == 0 ? "" : "_bw")) {
    static constexpr Kernel kFull = kRow % 2 == 0 ? kEntry.forward : kEntry.gradient;
    using Maths = StripMaths<kFull.element, kFull.outputs, !kFull.is_wide, nullptr>;
    start<Maths, kFull.reads>(pass, {kFull.constants(numbers)}, stream);
  }
}

// Prefers a kernel with a fast path. If none of the operator's fast paths covers the attributes,
// any of those kernels will do, since each also contains the full maths.
template <std::size_t... kFormRows, std::size_t... kPlainRows>
Launch find_launch(std::string_view op, std::span<const double> numbers,
                   std::index_sequence<kFormRows...> /*forms*/,
                   std::index_sequence<kPlainRows...> /*others*/) {
  static constexpr std::array<Launch, kForms> kOfForms{launch_form<kFormRows>...};
  static constexpr std::array<Launch, 2 * kEntries> kOfOthers{launch_plain<kPlainRows>...};
  Launch found = nullptr;
  for (std::size_t row = 0; row < kForms; ++row) {
    const fast::Form form = row_at(fast::kFamilies, row);
    if (form.name == op && (found == nullptr || form.covers(numbers))) found = kOfForms[row];
  }
  const bool is_gradient = op.ends_with("_bw");
  if (is_gradient) op.remove_suffix(3);
  for (std::size_t row = 0; row < kEntries && found == nullptr; ++row) {
    if (row_at(kFamilies, row).name == op) found = kOfOthers[2 * row + (is_gradient ? 1 : 0)];
  }
  return found;
}

}  // namespace opsweep::cuda::maths

namespace opsweep::cuda {

StripKernel find_strip_kernel(std::string_view op, std::span<const double> numbers) {
  const maths::Kernel full = maths::find_kernel(op);
  return {maths::find_launch(op, numbers, std::make_index_sequence<maths::kForms>(),
                             std::make_index_sequence<2 * maths::kEntries>()),
          full.reads, full.keeps_wide};
}

}  // namespace opsweep::cuda
