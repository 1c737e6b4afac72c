#include "kernels/cpu/row_loop.h"

#include <hwy/cache_control.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kernels/elementwise_call.h"
#include "ops/built_in.h"
#include "support/float_environment.h"
#include "support/threads.h"
#include "tensor/raw_elements.h"

namespace opsweep::cpu {
namespace {

// Shorter rows are quicker in blocks that span several.
constexpr std::int64_t kShortestRow = 4 * kFastStep;
constexpr std::int64_t kLongestPiece = kBlocksPerStretch * kBlockSize;

// A transposed input is copied a patch at a time. Its rows use whole cache lines of that input.
constexpr std::int64_t kPatchRows = 32;
constexpr std::int64_t kPatchColumns = 512;

std::int64_t width_of(const Tensor& tensor) { return element_bits(tensor.dtype()) / 8; }

bool is_plain_float(const std::optional<Tensor>& tensor) {
  if (!tensor) return true;
  const DType dtype = tensor->dtype();
  return tensor->geometry().placement().is_strided() &&
         (dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16);
}

bool has_plain_floats(const Call& call) {
  return std::ranges::all_of(call.inputs, is_plain_float) &&
         std::ranges::all_of(call.outputs, is_plain_float);
}

}  // namespace

// One thread's place in a run.
struct RowLoop::Walk {
  // Of the row's first elements.
  ByOperand<std::byte*> starts{};
  std::int64_t row = 0;
  bool is_in_place = false;
  std::span<std::optional<BroadcastSums>> sums;
  std::int64_t stripe = 0;
};

std::optional<RowLoop> RowLoop::of(const Call& call) {
  if (family_of(call.signature->name) != Family::elementwise || !has_plain_floats(call))
    return std::nullopt;
  return of(call, BlockMaths(call));
}

std::optional<RowLoop> RowLoop::of(const Call& call, const BlockMaths& maths) {
  if (!has_plain_floats(call)) return std::nullopt;
  RowLoop loop(call, maths);
  ByOperand<const Tensor*> tensors{};
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if ((loop.maths_.full().reads >> i & 1) == 0) continue;
    if (const std::optional<Tensor>& input = call.inputs[i]) {
      tensors[i] = &*input;
    } else {
      loop.scalars_[i] = scalar_of(call, i);
    }
  }
  for (std::size_t k = 0; k < call.outputs.size(); ++k) {
    const std::optional<Tensor>& output = call.outputs[k];
    if (!output) continue;
    if (output->size() == loop.size_) {
      tensors[kMaxInputs + k] = &*output;
      continue;
    }
    loop.stripes_ = BroadcastSums::stripes_for(call.outputs, loop.size_);
    if (loop.is_bias_gradient(call, k)) {
      loop.bias_gradients_[k] = output->geometry();
      loop.grad_dtype_ = call.inputs[0].value().dtype();
    } else {
      loop.summed_[k] = output->geometry();
      loop.has_sums_ = true;
    }
  }
  if (loop.size_ == 0 || !loop.find_axes(tensors)) return std::nullopt;
  for (std::size_t i = 0; i < kOperands; ++i) {
    if (tensors[i] == nullptr) continue;
    loop.codecs_[i] = codec_for(tensors[i]->dtype());
    loop.is_f32_[i] = tensors[i]->dtype() == DType::f32;
  }
  if (!loop.has_sums_) loop.direct_ = DirectKernel::of(maths, tensors, loop.scalars_);
  return loop;
}

RowLoop::RowLoop(const Call& call, BlockMaths maths)
    : maths_(std::move(maths)),
      target_(hwy::GetChosenTarget().GetIndex()),
      shape_(broadcast_shape(call.inputs)),
      size_(element_count(shape_)) {}

// A gradient that reads nothing but `grad` is a multiple of it, so one value shows the factor.
bool RowLoop::is_bias_gradient(const Call& call, std::size_t output) const {
  const Tensor& sums = call.outputs[output].value();
  if (maths_.full().reads != 1 || maths_.full().keeps_wide || sums.size() < kFastStep ||
      !call.inputs[0].value().geometry().is_contiguous() ||
      !Broadcast(sums.shape(), shape_).is_periodic()) {
    return false;
  }
  std::array<float, kFastStep> ones;
  ones.fill(1);
  std::array<std::array<float, kFastStep>, kMaxOutputs> factors{};
  maths_.run({{ones.data()}, {factors[0].data(), factors[1].data(), factors[2].data()}}, kFastStep);
  return factors[output] == ones;
}

bool RowLoop::find_axes(const ByOperand<const Tensor*>& tensors) {
  std::vector<Axis> axes;
  for (std::size_t back = 1; back <= shape_.size(); ++back) {
    Axis axis{shape_[shape_.size() - back], {}};
    for (std::size_t i = 0; i < kOperands; ++i) {
      if (tensors[i] == nullptr || back > tensors[i]->shape().size()) continue;
      const std::size_t d = tensors[i]->shape().size() - back;
      if (tensors[i]->shape()[d] > 1)
        axis.steps[i] = tensors[i]->geometry().strides()[d] * width_of(*tensors[i]);
    }
    if (axis.size > 1) axes.push_back(axis);
  }
  // Sums go by row-major positions. Otherwise the outputs are walked in the order of their memory.
  if (!has_sums_) {
    std::ranges::stable_sort(axes, {}, [](const Axis& axis) {
      const auto [least, most] = std::ranges::minmax(std::span(axis.steps).subspan(kMaxInputs));
      return std::max(-least, most);
    });
  }
  for (const Axis& axis : axes) {
    const auto goes_on = [&](auto inner, auto outer) { return inner * axes_.back().size == outer; };
    if (!axes_.empty() && std::ranges::equal(axes_.back().steps, axis.steps, goes_on)) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, {}});
  pieces_in_row_ = divide_up(axes_[0].size, kLongestPiece);
  return (axes_[0].size >= kShortestRow || axes_.size() == 1) && find_transposed(tensors);
}

// False if a row has gaps for any other reason.
bool RowLoop::find_transposed(const ByOperand<const Tensor*>& tensors) {
  for (std::size_t i = 0; i < kOperands; ++i) {
    if (tensors[i] == nullptr) continue;
    std::int64_t& step = axes_[0].steps[i];
    const std::int64_t width = width_of(*tensors[i]);
    if (step == 0 || step == width) continue;
    if (i >= kMaxInputs || has_sums_ || axes_.size() == 1 || axes_[1].steps[i] != width)
      return false;
    transposed_steps_[i] = std::exchange(step, width) / width;
  }
  return true;
}

bool RowLoop::is_current() const { return target_ == hwy::GetChosenTarget().GetIndex(); }

void RowLoop::run(const Call& call) const {
  ByOperand<void*> firsts{};
  const auto first_of = [](const std::optional<Tensor>& tensor) {
    return tensor ? tensor->address({0, tensor->geometry().origin()}) : nullptr;
  };
  std::ranges::transform(call.inputs, firsts.begin(), first_of);
  std::ranges::transform(call.outputs, firsts.begin() + kMaxInputs, first_of);
  run(std::span(firsts).first(kMaxInputs), std::span(firsts).subspan(kMaxInputs));
}

void RowLoop::run(std::span<void* const> inputs, std::span<void* const> outputs) const {
  const CleanFloatEnvironment environment;
  Walk walk;
  for (std::size_t i = 0; i < kOperands; ++i) {
    if (!codecs_[i]) continue;
    void* const first = i < kMaxInputs ? inputs[i] : outputs[i - kMaxInputs];
    walk.starts[i] = static_cast<std::byte*>(first);
    walk.is_in_place |= i >= kMaxInputs && std::ranges::count(inputs, first) > 0;
  }
  for (std::size_t k = 0; k < kMaxOutputs; ++k) {
    if (!bias_gradients_[k]) continue;
    BroadcastSums sums(Tensor::view(outputs[k], *bias_gradients_[k]), shape_, stripes_);
    sums.add_all(walk.starts[0], grad_dtype_, size_);
    sums.write_output();
  }
  const std::int64_t pieces = size_ / axes_[0].size * pieces_in_row_;
  if (has_sums_) return run_with_sums(walk, outputs, pieces);
  if (std::ranges::none_of(std::span(walk.starts).subspan(kMaxInputs), std::identity())) return;
  const auto share = [&](std::int64_t count, const auto& run_some) {
    if (size_ < 2 * kElementsPerThread) return run_some(0, count);
    parallel_ranges(count, std::max<std::int64_t>(count / (size_ / kElementsPerThread), 1),
                    run_some);
  };
  if (std::ranges::none_of(transposed_steps_, std::identity()))
    return share(pieces,
                 [&](std::int64_t begin, std::int64_t end) { run_pieces(walk, begin, end); });
  const std::int64_t columns = axes_[0].size;
  const std::int64_t rows = axes_[1].size;
  share(size_ / (rows * columns) * divide_up(rows, kPatchRows) * divide_up(columns, kPatchColumns),
        [&](std::int64_t begin, std::int64_t end) { run_patches(walk, begin, end); });
}

void RowLoop::run_with_sums(Walk walk, std::span<void* const> outputs, std::int64_t pieces) const {
  std::array<std::optional<BroadcastSums>, kMaxOutputs> sums;
  for (std::size_t k = 0; k < kMaxOutputs; ++k) {
    if (summed_[k]) sums[k].emplace(Tensor::view(outputs[k], *summed_[k]), shape_, stripes_);
  }
  walk.sums = sums;
  BroadcastSums::run_stripes(sums, stripes_, pieces, [&](auto begin, auto end, auto stripe) {
    Walk own = walk;
    own.stripe = stripe;
    run_pieces(own, begin, end);
  });
}

void RowLoop::run_patches(const Walk& start, std::int64_t begin, std::int64_t end) const {
  constexpr std::int64_t kPatchSize = kPatchRows * kPatchColumns;
  static thread_local std::vector<Scratch> copies(kMaxInputs * kPatchSize / kBlockSize);
  const std::int64_t across = divide_up(axes_[0].size, kPatchColumns);
  const std::int64_t down = divide_up(axes_[1].size, kPatchRows);
  for (std::int64_t patch = begin; patch < end; ++patch) {
    // Equal widths, so that no last patch is too narrow for the fast path.
    const std::int64_t column = axes_[0].size * (patch % across) / across;
    const std::int64_t columns = axes_[0].size * (patch % across + 1) / across - column;
    const std::int64_t row = patch / across % down * kPatchRows;
    const std::int64_t rows = std::min(kPatchRows, axes_[1].size - row);
    Walk walk = start;
    ByOperand<std::int64_t> row_steps = axes_[1].steps;
    for (std::size_t i = 0; i < kOperands; ++i) {
      walk.starts[i] += row * row_steps[i];
      for (std::int64_t d = 2, rest = patch / across / down; rest > 0; rest /= axes_[d++].size)
        walk.starts[i] += rest % axes_[d].size * axes_[d].steps[i];
      const std::int64_t width = axes_[0].steps[i];
      if (i >= kMaxInputs || transposed_steps_[i] == 0) {
        walk.starts[i] += column * width;
        continue;
      }
      auto* const copy = reinterpret_cast<std::byte*>(&copies[i * kPatchSize / kBlockSize]);
      read_transposed(width, walk.starts[i] + column * transposed_steps_[i] * width,
                      transposed_steps_[i], rows, columns, copy);
      walk.starts[i] = copy;
      row_steps[i] = columns * width;
    }
    for (std::int64_t done = 0; done < rows; ++done) {
      run_piece(walk, 0, columns);
      for (std::size_t i = 0; i < kOperands; ++i) walk.starts[i] += row_steps[i];
    }
  }
  if (direct_ && direct_->streams) hwy::FlushStream();
}

void RowLoop::run_pieces(Walk walk, std::int64_t begin, std::int64_t end) const {
  const auto advance = [&](std::size_t d, std::int64_t steps) {
    for (std::size_t i = 0; i < kOperands; ++i) walk.starts[i] += steps * axes_[d].steps[i];
  };
  std::array<std::int64_t, kMaxRank> index{};
  walk.row = begin / pieces_in_row_;
  for (std::int64_t d = 1, rest = walk.row; rest > 0; rest /= axes_[d++].size)
    advance(d, index[d] = rest % axes_[d].size);
  const std::int64_t length = axes_[0].size;
  for (std::int64_t piece = begin % pieces_in_row_; begin < end; ++begin) {
    const std::int64_t first = piece * kLongestPiece;
    run_piece(walk, first, std::min(first + kLongestPiece, length));
    if (++piece < pieces_in_row_) continue;
    piece = 0;
    ++walk.row;
    for (std::size_t d = 1; d < axes_.size(); ++d) {
      const bool is_last = ++index[d] == axes_[d].size;
      advance(d, is_last ? 1 - axes_[d].size : 1);
      if (!is_last) break;
      index[d] = 0;
    }
  }
  if (direct_ && direct_->streams) hwy::FlushStream();
}

void RowLoop::run_piece(const Walk& walk, std::int64_t first, std::int64_t end) const {
  const std::int64_t whole = (end - first) / kFastStep * kFastStep;
  if (direct_ && whole > 0 && !(walk.is_in_place && maths_.rereads()) &&
      run_direct(*direct_, walk, first, whole)) {
    first += whole;
    // The last step overlaps the one before, which is harmless unless it reads what that wrote.
    if (first == end ||
        (!walk.is_in_place && run_direct(*direct_, walk, end - kFastStep, kFastStep)))
      return;
  }
  while (first < end) {
    const std::int64_t left = end - first;
    const std::int64_t count =
        left < kShortestRow ? left : std::min(left / kFastStep * kFastStep, kBlockSize);
    run_through_floats(walk, first, count);
    first += count;
  }
}

bool RowLoop::run_direct(const DirectKernel& direct, const Walk& walk, std::int64_t first,
                         std::int64_t count) const {
  Stretch stretch{.count = count};
  std::array<Copies, kMaxInputs> repeated;
  for (std::size_t i = 0; i < kMaxInputs; ++i) {
    if (axes_[0].steps[i] != 0) {
      stretch.inputs[i] = walk.starts[i] + first * direct.width;
    } else {
      if (codecs_[i]) repeated[i].repeat(walk.starts[i], direct.width);
      stretch.repeat(i, codecs_[i] ? repeated[i] : direct.scalars[i]);
    }
  }
  std::uintptr_t starts = 0;
  for (std::size_t k = 0; k < kMaxOutputs; ++k) {
    if (!codecs_[kMaxInputs + k]) continue;
    stretch.outputs[k] = walk.starts[kMaxInputs + k] + first * direct.width;
    starts |= reinterpret_cast<std::uintptr_t>(stretch.outputs[k]);
  }
  if (direct.streams) stretch.stores = streaming_stores_for(starts);
  return direct.run(maths_.fast().value(), stretch);
}

void RowLoop::run_through_floats(const Walk& walk, std::int64_t first, std::int64_t count) const {
  const std::int64_t lanes = round_up(count, kFastStep);
  ByOperand<Scratch> scratch;
  alignas(64) std::array<std::array<double, kBlockSize>, kMaxOutputs> wide;
  const auto floats_of = [&](std::size_t i) {
    const bool is_protected = i >= kMaxInputs && walk.is_in_place && maths_.rereads();
    const bool is_usable = is_f32_[i] && axes_[0].steps[i] != 0 && lanes == count && !is_protected;
    return is_usable ? reinterpret_cast<float*>(walk.starts[i]) + first : scratch[i].data();
  };
  BlockPointers at;
  for (std::size_t i = 0; i < kMaxInputs; ++i) {
    float* const values = floats_of(i);
    at.inputs[i] = values;
    if (scalars_[i]) std::fill_n(values, lanes, *scalars_[i]);
    if (!codecs_[i] || values != scratch[i].data()) continue;
    const bool moves = axes_[0].steps[i] != 0;
    codecs_[i]->decode(walk.starts[i], moves ? first : 0, moves ? count : 1, values);
    // Also the lanes past the end, where zeros might leave the fast path.
    std::fill(values + (moves ? count : 1), values + lanes, values[0]);
  }
  for (std::size_t k = 0; k < kMaxOutputs; ++k) {
    at.outputs[k] = floats_of(kMaxInputs + k);
    if (summed_[k] && maths_.full().keeps_wide) at.wide[k] = wide[k].data();
  }
  maths_.run(at, lanes);
  const std::int64_t position = walk.row * axes_[0].size + first;
  for (std::size_t k = 0, i = kMaxInputs; k < kMaxOutputs; ++k, ++i) {
    if (at.wide[k] != nullptr) {
      walk.sums[k]->add(walk.stripe, position, count, at.wide[k]);
    } else if (summed_[k]) {
      walk.sums[k]->add(walk.stripe, position, count, at.outputs[k]);
    } else if (codecs_[i] && at.outputs[k] == scratch[i].data()) {
      codecs_[i]->encode(at.outputs[k], count, walk.starts[i], first);
    }
  }
}

}  // namespace opsweep::cpu
