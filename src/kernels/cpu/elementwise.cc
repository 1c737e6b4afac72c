// Walks a call's operands in blocks that fit the first cache. If any operand is tiled, a block is a
// tile in face order; otherwise it is a stretch of row-major order. Each operand is converted from
// or to f32 where it lies, and f32 that is already in block order is used in place.

#include "kernels/cpu/elementwise.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "kernels/cpu/threads.h"
#include "support/integers.h"
#include "tensor/codec.h"

namespace opsweep::cpu {
namespace {

constexpr std::int64_t kBlockSize = kTileElements;
// A thread takes some microseconds to wake, which is the time of about this many blocks.
constexpr std::int64_t kBlocksPerThread = 16;

struct alignas(64) Scratch : std::array<float, kBlockSize> {};

// The elements of one step: `rows` stretches of `length`, each `pitch` after the last.
struct Block {
  std::int64_t index = 0;
  std::int64_t first = 0;
  std::int64_t length = 0;
  std::int64_t rows = 1;
  std::int64_t pitch = 0;
};

class Walk {
 public:
  Walk(const Geometry& geometry, bool tiled)
      : tiled_(tiled),
        size_(geometry.size()),
        matrix_(geometry.matrix()),
        tiles_{divide_up(matrix_.height, kTileSide), divide_up(matrix_.width, kTileSide)} {}

  [[nodiscard]] bool is_tiled() const { return tiled_; }

  [[nodiscard]] std::int64_t block_count() const {
    if (!tiled_) return divide_up(size_, kBlockSize);
    return size_ / (matrix_.height * matrix_.width) * tiles_.height * tiles_.width;
  }

  [[nodiscard]] Block block(std::int64_t index) const {
    if (!tiled_) {
      return {index, index * kBlockSize, std::min(kBlockSize, size_ - index * kBlockSize)};
    }
    const std::int64_t column = index % tiles_.width * kTileSide;
    const std::int64_t row = index / tiles_.width % tiles_.height * kTileSide;
    const std::int64_t matrix = index / tiles_.width / tiles_.height;
    return {index, (matrix * matrix_.height + row) * matrix_.width + column,
            std::min(kTileSide, matrix_.width - column), std::min(kTileSide, matrix_.height - row),
            matrix_.width};
  }

  /// How many floats the maths must cover. A tile's lower faces may hold padding alone.
  [[nodiscard]] std::int64_t lanes(const Block& block) const {
    if (!tiled_) return round_up(block.length, kLaneMultiple);
    return block.rows > kFaceSide ? kTileElements : kTileElements / 2;
  }

 private:
  bool tiled_;
  std::int64_t size_;
  Extent matrix_;
  Extent tiles_;
};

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

// Permutes strided operands alike, so that the leader is walked in the order of its memory.
void follow_memory_order(const Geometry& leader, Operands& operands) {
  std::vector<std::size_t> order(leader.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t d) { return std::pair(-std::abs(leader.strides()[d]), d); });
  for (std::optional<Tensor>& tensor : operands) {
    if (!tensor) continue;
    Shape shape;
    Strides strides;
    for (const std::size_t d : order) {
      shape.push_back(tensor->shape()[d]);
      strides.push_back(tensor->geometry().strides()[d]);
    }
    tensor = Tensor(Geometry(shape, tensor->dtype(), {.strides = strides}), {tensor->address({})});
  }
}

void run_blocks(const BlockKernel& kernel, const Walk& walk,
                std::span<const std::optional<Port>> ports, std::int64_t begin, std::int64_t end) {
  const std::size_t input_count = kernel.reads.size();
  // Lanes that no operand fills compute on zeros or stale values, and are then dropped.
  static thread_local std::array<Scratch, kMaxInputs + kMaxOutputs> scratch{};
  Scratch* const lanes = scratch.data();
  BlockPointers at;
  for (std::int64_t index = begin; index < end; ++index) {
    const Block block = walk.block(index);
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const std::optional<Port>& port = ports[i];
      if (i < input_count) {
        at.inputs[i] = port ? port->load(block, lanes[i]) : lanes[i].data();
      } else {
        at.outputs[i - input_count] = port ? port->target(block, lanes[i]) : lanes[i].data();
      }
    }
    kernel.run(at, walk.lanes(block));
    for (std::size_t i = input_count; i < ports.size(); ++i) {
      if (const std::optional<Port>& port = ports[i]) {
        port->store(block, at.outputs[i - input_count]);
      }
    }
  }
}

}  // namespace

void run_elementwise(const BlockKernel& kernel, const Operands& inputs, const Operands& outputs) {
  const auto wanted = std::ranges::find_if(outputs, &std::optional<Tensor>::has_value);
  if (wanted == outputs.end()) return;
  const Geometry& leader = wanted->value().geometry();
  if (leader.size() == 0) return;

  Operands operands = inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!kernel.reads[i]) operands[i].reset();
  }
  operands.insert(operands.end(), outputs.begin(), outputs.end());
  bool tiled = false;
  bool strided = true;
  for (const std::optional<Tensor>& tensor : operands) {
    tiled |= tensor && tensor->geometry().is_tiled();
    strided &= !tensor || tensor->geometry().placement().is_strided();
  }
  if (strided && !leader.is_contiguous()) follow_memory_order(leader, operands);

  const Walk walk(leader, tiled);
  std::vector<std::optional<Port>> ports(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<Tensor>& tensor = operands[i]) ports[i].emplace(*tensor, walk);
  }
  parallel_ranges(walk.block_count(), kBlocksPerThread, [&](std::int64_t begin, std::int64_t end) {
    run_blocks(kernel, walk, ports, begin, end);
  });
}

}  // namespace opsweep::cpu
