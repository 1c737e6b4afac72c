// Iterates in blocks over the calls that RowLoop does not take. Where possible, a fast-path kernel
// loads and stores f32, f16 and bf16 directly. The rest is converted through f32 scratch blocks.

#include "kernels/cpu/elementwise.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "kernels/cpu/block_maths.h"
#include "kernels/cpu/broadcast_sums.h"
#include "kernels/cpu/direct_kernel.h"
#include "kernels/cpu/operand_accessor.h"
#include "kernels/cpu/repeated_operand.h"
#include "kernels/cpu/row_loop.h"
#include "kernels/cpu/scalar/kernels.h"
#include "kernels/elementwise_call.h"
#include "ops/elementwise/signatures.h"
#include "support/threads.h"

namespace opsweep::cpu {
namespace {

// The copies of a broadcast operand should stay in the nearest cache.
constexpr std::int64_t kRepeatedBlocks = 2;

bool lies_flat(const Geometry& geometry, const Geometry& whole) {
  if (geometry.shape() != whole.shape()) return false;
  if (whole.placement().is_strided()) return geometry.is_contiguous();
  return geometry.placement() == whole.placement() &&
         geometry.total_bytes() == storage_bytes(geometry.dtype(), geometry.size()) &&
         (!geometry.is_tiled() || geometry.size() % kTileElements == 0);
}

BlockIterator::Order order_for(const Operands& operands, const Geometry& whole, bool is_tiled) {
  const auto fits = [&](const auto& each) { return !each || lies_flat(each->geometry(), whole); };
  if (std::ranges::all_of(operands, fits)) return BlockIterator::Order::flat;
  return is_tiled ? BlockIterator::Order::tiles : BlockIterator::Order::rows;
}

// Each operand has an OperandAccessor, unless it is broadcast, a scalar or unused.
class Loop {
 public:
  Loop(const Call& call, const BlockMaths& maths, const Operands& operands, const Geometry& whole,
       bool tiled)
      : maths_(maths),
        blocks_(whole, order_for(operands, whole, tiled)),
        input_count_(call.inputs.size()),
        protects_inputs_(maths.rereads() && call.is_in_place()),
        stripes_(BroadcastSums::stripes_for(call.outputs, whole.size())) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const std::optional<Tensor>& tensor = operands[i];
      if (!tensor) {
        if (i < input_count_ && (maths.full().reads >> i & 1) != 0)
          scalars_[i] = scalar_of(call, i);
      } else if (tensor->size() == whole.size()) {
        accessors_[i].emplace(*tensor, blocks_);
      } else if (i < input_count_) {
        repeated_[i].emplace(*tensor, whole.shape());
      } else {
        sums_[i - input_count_].emplace(*tensor, whole.shape(), stripes_);
        has_sums_ = true;
      }
    }
    choose_direct_kernel(operands, whole.shape());
  }

  void run() {
    const std::int64_t blocks = blocks_.block_count();
    if (!has_sums_) {
      return parallel_ranges(
          blocks, kElementsPerThread / kBlockSize,
          [&](std::int64_t begin, std::int64_t end) { run_blocks(begin, end, 0); });
    }
    BroadcastSums::run_stripes(sums_, stripes_, blocks, std::bind_front(&Loop::run_blocks, this));
  }

 private:
  void choose_direct_kernel(const Operands& operands, const Shape& whole) {
    const auto is_set = [](const auto& each) { return each.has_value(); };
    if (protects_inputs_ || has_sums_ || element_count(whole) == 0) return;
    if (blocks_.is_tiled() && std::ranges::any_of(repeated_, is_set)) return;
    std::array<const Tensor*, kMaxInputs + kMaxOutputs> tensors{};
    std::ranges::transform(operands, tensors.begin(), [](auto& x) { return x ? &*x : nullptr; });
    direct_ = DirectKernel::of(maths_, tensors, scalars_);
    for (std::size_t i = 0; direct_ && i < input_count_; ++i) {
      if (!repeated_[i]) continue;
      stored_repeats_[i].emplace(operands[i].value(), whole, kRepeatedBlocks * kBlockSize);
      blocks_per_stretch_ = kRepeatedBlocks;
    }
  }

  // Room for a stretch of one input, on this thread.
  static std::byte* staging(std::size_t input) {
    static thread_local std::vector<Scratch> blocks(kMaxInputs * kBlocksPerStretch);
    return reinterpret_cast<std::byte*>(&blocks[input * kBlocksPerStretch]);
  }

  // Runs the fast path directly on the operands' storage. Returns false if the blocks must go
  // through run_through_floats instead.
  [[nodiscard]] bool run_direct(const DirectKernel& direct, const Block& blocks) const {
    Stretch stretch{.count = blocks.rows * blocks.length};
    if (stretch.count % (blocks_.is_tiled() ? kTileElements : kFastStep) != 0) return false;
    std::uintptr_t starts = 0;
    for (std::size_t i = 0; i < input_count_; ++i) {
      if (stored_repeats_[i]) {
        stretch.inputs[i] = stored_repeats_[i]->read(blocks.first, blocks.length, staging(i));
      } else if (accessors_[i]) {
        stretch.inputs[i] = accessors_[i]->gather(blocks, staging(i));
        if (stretch.inputs[i] == nullptr) return false;
      } else {
        stretch.repeat(i, direct.scalars[i]);
      }
    }
    for (std::size_t i = input_count_; i < accessors_.size(); ++i) {
      if (!accessors_[i]) continue;
      std::byte* const stored = accessors_[i]->whole(blocks);
      if (stored == nullptr) return false;
      stretch.outputs[i - input_count_] = stored;
      starts |= reinterpret_cast<std::uintptr_t>(stored);
    }
    if (direct.streams) stretch.stores = streaming_stores_for(starts);
    return direct.run(maths_.fast().value(), stretch);
  }

  const float* load(std::size_t input, const Block& block, Scratch& scratch) const {
    if (accessors_[input]) return accessors_[input]->load(block, scratch);
    if (const std::optional<BroadcastReader<float>>& reader = repeated_[input]) {
      blocks_.for_each_stretch(block, [&](auto position, auto count, auto offset) {
        reader->read(position, std::span(scratch).subspan(offset, count));
      });
    }
    return scratch.data();
  }

  void run_blocks(std::int64_t begin, std::int64_t end, std::int64_t stripe) {
    // Lanes that no operand fills compute on zeros or stale values, and are then dropped.
    static thread_local std::array<Scratch, kMaxInputs + kMaxOutputs> scratch{};
    static thread_local std::array<std::array<double, kBlockSize>, kMaxOutputs> wide{};
    Scratch* const lanes = scratch.data();
    BlockPointers at;
    for (std::size_t i = 0; i < kMaxInputs; ++i) {
      if (scalars_[i]) lanes[i].fill(*scalars_[i]);
    }
    for (std::size_t k = 0; k < kMaxOutputs; ++k) {
      if (sums_[k] && maths_.full().keeps_wide) at.wide[k] = wide[k].data();
    }
    while (begin < end) {
      Block blocks = blocks_.block(begin, std::min(blocks_per_stretch_, end - begin));
      // A last, partial block goes alone.
      if (blocks.length > kBlockSize) blocks.length -= blocks.length % kBlockSize;
      const std::int64_t next = begin + divide_up(blocks.length, kBlockSize);
      if (!direct_ || !run_direct(*direct_, blocks)) {
        for (; begin < next; ++begin) run_through_floats(blocks_.block(begin), lanes, at, stripe);
      }
      begin = next;
    }
    if (direct_ && direct_->streams) hwy::FlushStream();
  }

  void run_through_floats(const Block& block, Scratch* lanes, BlockPointers& at,
                          std::int64_t stripe) {
    for (std::size_t i = 0; i < input_count_; ++i) at.inputs[i] = load(i, block, lanes[i]);
    for (std::size_t k = 0, i = input_count_; k < kMaxOutputs; ++k, ++i) {
      at.outputs[k] = accessors_[i] && !protects_inputs_ ? accessors_[i]->target(block, lanes[i])
                                                         : lanes[i].data();
    }
    maths_.run(at, blocks_.lanes(block));
    for (std::size_t k = 0, i = input_count_; k < kMaxOutputs; ++k, ++i) {
      if (accessors_[i]) {
        accessors_[i]->store(block, at.outputs[k]);
      } else if (sums_[k]) {
        blocks_.for_each_stretch(block, [&](auto position, auto count, auto offset) {
          if (at.wide[k] != nullptr)
            return sums_[k]->add(stripe, position, count, at.wide[k] + offset);
          sums_[k]->add(stripe, position, count, at.outputs[k] + offset);
        });
      }
    }
  }

  const BlockMaths& maths_;
  BlockIterator blocks_;
  std::size_t input_count_;
  bool protects_inputs_;
  std::int64_t stripes_;
  std::optional<DirectKernel> direct_;
  std::int64_t blocks_per_stretch_ = kBlocksPerStretch;
  bool has_sums_ = false;
  // The inputs first, then the outputs.
  std::array<std::optional<OperandAccessor>, kMaxInputs + kMaxOutputs> accessors_;
  std::array<std::optional<BroadcastReader<float>>, kMaxInputs> repeated_;
  std::array<std::optional<RepeatedOperand>, kMaxInputs> stored_repeats_;
  Scalars scalars_;
  std::array<std::optional<BroadcastSums>, kMaxOutputs> sums_;
};

void run_on_floats(const Call& call) {
  const BlockMaths maths(call);
  if (const std::optional<RowLoop> rows = RowLoop::of(call, maths)) return rows->run(call);
  auto [operands, outputs, whole, is_tiled] = arrange(call, maths.full().reads);
  operands.insert(operands.end(), outputs.begin(), outputs.end());
  Loop(call, maths, operands, whole, is_tiled).run();
}

}  // namespace

void run_elementwise(const Call& call) {
  using elementwise::Numbers;
  if (std::ranges::none_of(call.outputs, &std::optional<Tensor>::has_value)) return;
  const std::optional<Call> converted = elementwise::with_promoted_operands(call);
  const Call& promoted = converted ? *converted : call;
  switch (elementwise::numbers_in(call)) {
    case Numbers::f32: return run_on_floats(promoted);
    case Numbers::f64: return run_in_f64(promoted);
    case Numbers::integers: return run_on_integers(promoted);
    case Numbers::complex: return run_on_complex(promoted);
  }
}

}  // namespace opsweep::cpu
