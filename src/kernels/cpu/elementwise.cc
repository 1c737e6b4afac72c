// Walks a call's operands in blocks. Each is converted from or to f32 where it lies, and f32 that
// is already in block order is used in place.

#include "kernels/cpu/elementwise.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/cpu/broadcast_sums.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/walk.h"
#include "kernels/elementwise_call.h"
#include "opsweep/error.h"
#include "tensor/codec.h"

namespace opsweep::cpu {
namespace {

// A thread takes some microseconds to wake, which is the time of about this many blocks.
constexpr std::int64_t kBlocksPerThread = 16;
constexpr std::int64_t kMostStripes = 64;

// So that padding cannot take a shared exponent, and holds no leftovers.
void clear_padding(const Block& block, float* tile) {
  if (block.rows == kTileSide && block.length == kTileSide) return;
  for (std::int64_t row = 0; row < kTileSide; ++row) {
    for (const std::int64_t column : {std::int64_t{0}, kFaceSide}) {
      float* face_row = tile + offset_in_tile(row, column);
      const std::int64_t kept =
          row < block.rows ? std::clamp<std::int64_t>(block.length - column, 0, kFaceSide) : 0;
      if (kept == 0) {
        std::fill_n(face_row, kFaceSide, 0.0F);
      } else {
        std::fill(face_row + kept, face_row + kFaceSide, 0.0F);
      }
    }
  }
}

// One operand's way between its storage and a block of floats.
class Port {
 public:
  Port(Tensor tensor, const Walk& walk)
      : tensor_(std::move(tensor)), walk_(&walk), codec_(codec_for(tensor_.dtype())) {}

  [[nodiscard]] const float* load(const Block& block, Scratch& scratch) const {
    std::byte* stored = whole(block);
    if (stored != nullptr && tensor_.dtype() == DType::f32) return reinterpret_cast<float*>(stored);
    if (stored != nullptr) {
      codec_.decode(stored, 0, walk_->lanes(block), scratch.data());
    } else if (!walk_->is_tiled()) {
      tensor_.read(block.first, std::span(scratch).first(block.length));
    } else {
      std::array<float, kTileSide> line{};
      for (std::int64_t row = 0; row < block.rows; ++row) {
        tensor_.read(block.first + row * block.pitch, std::span(line).first(block.length));
        std::copy_n(line.data(), kFaceSide, &scratch[offset_in_tile(row, 0)]);
        std::copy_n(&line[kFaceSide], kFaceSide, &scratch[offset_in_tile(row, kFaceSide)]);
      }
    }
    return scratch.data();
  }

  /// Where the maths should put this output.
  [[nodiscard]] float* target(const Block& block, Scratch& scratch) const {
    std::byte* stored = tensor_.dtype() == DType::f32 ? whole(block) : nullptr;
    return stored != nullptr ? reinterpret_cast<float*>(stored) : scratch.data();
  }

  void store(const Block& block, float* values) const {
    if (tensor_.geometry().is_tiled()) clear_padding(block, values);
    if (std::byte* stored = whole(block)) {
      if (tensor_.dtype() != DType::f32) codec_.encode(values, kBlockSize, stored, 0);
    } else if (!walk_->is_tiled()) {
      tensor_.write(block.first, std::span(values, block.length));
    } else {
      std::array<float, kTileSide> line{};
      for (std::int64_t row = 0; row < block.rows; ++row) {
        std::copy_n(values + offset_in_tile(row, 0), kFaceSide, line.data());
        std::copy_n(values + offset_in_tile(row, kFaceSide), kFaceSide, &line[kFaceSide]);
        tensor_.write(block.first + row * block.pitch, std::span(line).first(block.length));
      }
    }
  }

 private:
  // The address of the block if it is stored whole and in block order.
  [[nodiscard]] std::byte* whole(const Block& block) const {
    const Geometry& geometry = tensor_.geometry();
    if (geometry.is_tiled()) return tensor_.address(geometry.locate_tile(block.index));
    if (block.length < kBlockSize) return nullptr;
    const Run run = geometry.run_at(block.first);
    return run.step == 1 && run.length >= kBlockSize ? tensor_.address(run.start) : nullptr;
  }

  Tensor tensor_;
  const Walk* walk_;
  Codec codec_;
};

// Each operand has a port, or else is broadcast, is a scalar, or is not used.
class Loop {
 public:
  Loop(const Call& call, const BlockKernel& kernel, const Operands& operands, const Geometry& whole,
       bool tiled)
      : kernel_(kernel), walk_(whole, tiled), input_count_(call.inputs.size()) {
    stripes_ = std::clamp<std::int64_t>(walk_.block_count() / kBlocksPerThread, 1, kMostStripes);
    for (const std::optional<Tensor>& output : call.outputs) {
      if (!output || output->size() == whole.size()) continue;
      stripes_ = std::min(stripes_, BroadcastSums::most_stripes(output->size(), whole.size()));
      has_sums_ = true;
    }
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const std::optional<Tensor>& tensor = operands[i];
      if (!tensor) {
        if (i < input_count_ && (kernel.reads >> i & 1) != 0) scalars_[i] = scalar_of(call, i);
      } else if (tensor->size() == whole.size()) {
        ports_[i].emplace(*tensor, walk_);
      } else if (i < input_count_) {
        repeated_[i].emplace(*tensor, whole.shape());
      } else {
        sums_[i - input_count_].emplace(*tensor, whole.shape(), stripes_);
      }
    }
  }

  void run() {
    const std::int64_t blocks = walk_.block_count();
    if (!has_sums_) {
      return parallel_ranges(blocks, kBlocksPerThread,
                             [&](std::int64_t begin, std::int64_t end) { run_blocks(begin, end); });
    }
    parallel_ranges(stripes_, 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t stripe = begin; stripe < end; ++stripe) {
        run_blocks(blocks * stripe / stripes_, blocks * (stripe + 1) / stripes_, stripe);
      }
    });
    for (const std::optional<BroadcastSums>& sums : sums_) {
      if (sums) sums->write_output();
    }
  }

 private:
  const float* load(std::size_t input, const Block& block, Scratch& scratch) const {
    if (ports_[input]) return ports_[input]->load(block, scratch);
    if (const std::optional<BroadcastReader>& reader = repeated_[input]) {
      walk_.for_each_stretch(block, [&](auto position, auto count, auto offset) {
        reader->read(position, std::span(scratch).subspan(offset, count));
      });
    }
    return scratch.data();
  }

  void run_blocks(std::int64_t begin, std::int64_t end, std::int64_t stripe = 0) {
    // Lanes that no operand fills compute on zeros or stale values, and are then dropped.
    static thread_local std::array<Scratch, kMaxInputs + kMaxOutputs> scratch{};
    static thread_local std::array<std::array<double, kBlockSize>, kMaxOutputs> wide{};
    Scratch* const lanes = scratch.data();
    BlockPointers at;
    for (std::size_t i = 0; i < kMaxInputs; ++i) {
      if (scalars_[i]) lanes[i].fill(*scalars_[i]);
    }
    for (std::size_t k = 0; k < kMaxOutputs; ++k) {
      if (sums_[k] && kernel_.keeps_wide) at.wide[k] = wide[k].data();
    }
    for (std::int64_t index = begin; index < end; ++index) {
      const Block block = walk_.block(index);
      for (std::size_t i = 0; i < input_count_; ++i) at.inputs[i] = load(i, block, lanes[i]);
      for (std::size_t k = 0, i = input_count_; k < kMaxOutputs; ++k, ++i) {
        at.outputs[k] = ports_[i] ? ports_[i]->target(block, lanes[i]) : lanes[i].data();
      }
      kernel_.run(kernel_, at, walk_.lanes(block));
      for (std::size_t k = 0, i = input_count_; k < kMaxOutputs; ++k, ++i) {
        if (ports_[i]) {
          ports_[i]->store(block, at.outputs[k]);
        } else if (at.wide[k] != nullptr) {
          sums_[k]->add(stripe, walk_, block, at.wide[k]);
        } else if (sums_[k]) {
          sums_[k]->add(stripe, walk_, block, at.outputs[k]);
        }
      }
    }
  }

  const BlockKernel& kernel_;
  Walk walk_;
  std::size_t input_count_;
  std::int64_t stripes_;
  bool has_sums_ = false;
  // The inputs' and then the outputs'.
  std::array<std::optional<Port>, kMaxInputs + kMaxOutputs> ports_;
  std::array<std::optional<BroadcastReader>, kMaxInputs> repeated_;
  std::array<std::optional<float>, kMaxInputs> scalars_;
  std::array<std::optional<BroadcastSums>, kMaxOutputs> sums_;
};

}  // namespace

void run_elementwise(const Call& call) {
  const Signature& signature = *call.signature;
  const BlockKernel kernel =
      make_block_kernel(signature.name, signature.numbers_of(call.attributes));
  if (kernel.run == nullptr) throw Error(fmt::format("{} has no native kernel", signature.name));
  if (std::ranges::none_of(call.outputs, &std::optional<Tensor>::has_value)) return;
  auto [operands, outputs, whole, is_tiled] = arrange(call, kernel.reads);
  operands.insert(operands.end(), outputs.begin(), outputs.end());
  Loop(call, kernel, operands, whole, is_tiled).run();
}

}  // namespace opsweep::cpu
