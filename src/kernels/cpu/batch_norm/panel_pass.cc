#include "kernels/cpu/batch_norm/panel_pass.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace opsweep::cpu::batch_norm {
namespace {

// A column's accumulator is flushed into an f64 total after at most this many additions, so that
// its rounding error does not grow with the tensor.
constexpr std::int64_t kMostAdditions = 16;
// The total operand size from which the output is written with streaming stores. Larger operands
// would evict each other from a 32 MiB last-level cache; with smaller ones, the output is better
// left in cache. Both sizes were found by measurement.
std::int64_t streaming_bytes(DType output) { return (output == DType::f32 ? 24 : 28) << 20; }

// Smaller inputs tend to come from a cache, where prefetching only costs instructions.
constexpr std::int64_t kPrefetchingBytes = 16 << 20;
// In bytes: far enough ahead to hide the memory latency.
constexpr std::int64_t kPrefetchDistance = 4096;
// A pass with an output takes blocks of rows last to first, each in ascending order. This is the
// least size of a block, in bytes of x.
constexpr std::int64_t kLeastStretchBytes = 1 << 16;

std::int64_t bytes_of(const Plan& plan, Operand operand) {
  return plan.statistic_count * plan.values_per_statistic() * plan.storage[operand].element_bytes;
}

std::int64_t input_bytes(const Plan& plan) { return bytes_of(plan, kX) + bytes_of(plan, kGrad); }

template <class Scratch>
Scratch& thread_scratch() {
  static thread_local Scratch scratch;
  return scratch;
}

Stores best_stores(const Rows& rows) {
  return streaming_stores_for(reinterpret_cast<std::uintptr_t>(rows.data) | rows.pitch);
}

}  // namespace

template <class Real>
PanelPass<Real>::PanelPass(const Arguments& args, const Plan& plan, const Panel& panel,
                           const PanelState& state, Pass pass)
    : args_(args),
      plan_(plan),
      panel_(panel),
      pass_(pass),
      columns_(thread_scratch<Columns<Real>>()),
      tile_rows_(uses(kOut) ? plan.run.size : kMostAdditions * kRowStep) {
  choose_kernels();
  choose_prefetch();
  spread_terms(state);
}

template <class Real>
bool PanelPass<Real>::uses(Operand operand) const {
  if (operand == kGrad) return pass_ == Pass::gradient_sums || pass_ == Pass::input_gradient;
  return operand == kX || pass_ == Pass::normalise || pass_ == Pass::input_gradient;
}

template <class Real>
void PanelPass<Real>::choose_kernels() {
  const auto is_usable_as = [&](Operand operand, DType dtype) {
    const Storage& storage = plan_.storage[operand];
    return !uses(operand) || (storage.has_dense_rows && storage.dtype == dtype);
  };
  DType dtype = DType::f32;
  if constexpr (std::is_same_v<Real, float>) {
    const DType own = plan_.storage[kX].dtype;
    if (is_usable_as(kX, own) && is_usable_as(kGrad, own) && is_usable_as(kOut, own)) dtype = own;
    kernels_ = fast_kernels(dtype);
  } else {
    kernels_ = wide_kernels();
  }
  for (const Operand operand : {kX, kGrad, kOut}) {
    if (is_usable_as(operand, dtype)) continue;
    stages_[operand] = &thread_scratch<PerOperand<Stage>>()[operand];
    stages_[operand]->prepare(plan_, panel_, operand);
    tile_rows_ = std::min(tile_rows_, Stage::rows_for(panel_.pattern.width()));
  }
}

template <class Real>
void PanelPass<Real>::choose_prefetch() {
  const bool is_staged = stages_[kX] != nullptr || stages_[kGrad] != nullptr;
  if (is_staged || plan_.is_read_in_order() || input_bytes(plan_) < kPrefetchingBytes) return;
  const std::int64_t element_bytes = plan_.storage[kX].element_bytes;
  // A panel of whole planes is already in cache by its last pass, so that pass prefetches the next
  // panel instead.
  const bool has_planes = panel_.pattern.repeat > 1 && plan_.statistics.size() == 1;
  if (uses(kOut) && has_planes && plan_.parts == 1) {
    prefetch_distance_ = panel_.size() * plan_.statistics[0].strides[kX] * element_bytes;
    return;
  }
  const std::int64_t rows = divide_up(kPrefetchDistance, panel_.pattern.width() * element_bytes);
  prefetch_distance_ =
      round_up(rows, kRowStep) * panel_.pattern.fold * plan_.run.strides[kX] * element_bytes;
}

template <class Real>
void PanelPass<Real>::spread_terms(const PanelState& state) {
  const auto spread = [&](Term term, bool is_needed) {
    if (!is_needed) return;
    kernels_.spread(panel_.pattern, state.terms[term].data(), columns_.terms[term].data());
  };
  const bool needs_y = pass_ == Pass::normalise || (uses(kGrad) && args_.has_activation);
  spread(kCenter, true);
  spread(kSlope, needs_y || pass_ == Pass::input_gradient);
  spread(kIntercept, needs_y);
  spread(kInvStd, pass_ == Pass::gradient_sums);
  spread(kDxSlope, pass_ == Pass::input_gradient);
  spread(kDxIntercept, pass_ == Pass::input_gradient);
  columns_.floor = static_cast<Real>(args_.floor);
  columns_.ceiling = std::isinf(args_.ceiling) ? NAN : static_cast<Real>(args_.ceiling);
}

template <class Real>
template <class Visit>
void PanelPass<Real>::for_each_tile(std::int64_t begin, std::int64_t end,
                                    const Visit& visit) const {
  const ColumnPattern& pattern = panel_.pattern;
  const std::int64_t rows_per_line = plan_.rows_per_line();
  const std::int64_t full_rows = plan_.run.size / pattern.fold;
  for (std::int64_t next = begin; next < end;) {
    const std::int64_t line = next / rows_per_line;
    const std::int64_t row = next % rows_per_line;
    Tile tile{.rows = 1, .width = plan_.run.size % pattern.fold * pattern.period()};
    if (row < full_rows) {
      tile = {.rows = std::min({tile_rows_, full_rows - row, end - next}),
              .width = pattern.width()};
    }
    for (const Operand operand : {kX, kGrad, kOut}) {
      if (!uses(operand)) continue;
      const Storage& storage = plan_.storage[operand];
      const std::int64_t pitch = pattern.fold * plan_.run.strides[operand];
      const std::int64_t offset = offset_in(plan_.statistics, operand, panel_.first) +
                                  offset_in(plan_.lines, operand, line) + row * pitch;
      tile.operands[operand] = {storage.origin + offset * storage.element_bytes,
                                pitch * storage.element_bytes};
    }
    tile.prefetch_distance = prefetch_distance_;
    visit(tile);
    next += tile.rows;
  }
}

template <class Real>
void PanelPass<Real>::run(const Tile& stored) {
  Tile tile = stored;
  for (const Operand operand : {kX, kGrad, kOut}) {
    if (stages_[operand] == nullptr) continue;
    tile.operands[operand] = stages_[operand]->rows();
    if (operand != kOut) stages_[operand]->read(stored.operands[operand], tile.rows, tile.width);
  }
  kernels_.run(pass_, args_.has_activation, tile, columns_);
  if (stages_[kOut] != nullptr) stages_[kOut]->write(stored.operands[kOut], tile.rows, tile.width);
}

// The per-column accumulators are zero on entry, and are left zero.
template <class Real>
void PanelPass<Real>::sum(std::int64_t part, double* first, double* second) {
  std::fill_n(first, panel_.size(), 0.0);
  std::fill_n(second, panel_.size(), 0.0);
  std::int64_t additions = 0;
  const auto collect = [&] {
    kernels_.collect(panel_.pattern, columns_.sums[0].data(), first);
    kernels_.collect(panel_.pattern, columns_.sums[1].data(), second);
    additions = 0;
  };
  for_each_tile(plan_.first_row_of(part), plan_.first_row_of(part + 1), [&](const Tile& tile) {
    const std::int64_t more = divide_up(tile.rows, kRowStep);
    if (additions + more > kMostAdditions) collect();
    run(tile);
    additions += more;
  });
  collect();
}

template <class Real>
void PanelPass<Real>::write(std::int64_t begin, std::int64_t end) {
  const std::int64_t bytes = input_bytes(plan_) + bytes_of(plan_, kOut);
  const bool may_stream =
      bytes >= streaming_bytes(plan_.storage[kOut].dtype) && stages_[kOut] == nullptr;
  // The rows that were summed last are the likeliest to be in cache, so blocks of rows are taken
  // from the end. The blocks get larger, since each one starts with nothing prefetched.
  const std::int64_t first = plan_.first_row_of(begin);
  const std::int64_t last = plan_.first_row_of(end);
  const std::int64_t least_rows =
      divide_up(kLeastStretchBytes, panel_.pattern.width() * plan_.storage[kX].element_bytes);
  for (std::int64_t stop = last, start = last; stop > first; stop = start) {
    start = std::max(first, stop - round_up(std::max(least_rows, (last - stop) / 4), kRowStep));
    for_each_tile(start, stop, [&](Tile& tile) {
      if (may_stream) tile.stores = best_stores(tile.operands[kOut]);
      run(tile);
    });
  }
  if (may_stream) hwy::FlushStream();
}

template class PanelPass<float>;
template class PanelPass<double>;

}  // namespace opsweep::cpu::batch_norm
