#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/block_kernels.h"
#include "opsweep/geometry.h"
#include "support/integers.h"

/// How an elementwise call is divided into blocks that fit the first cache.
namespace opsweep::cpu {

inline constexpr std::int64_t kBlockSize = kTileElements;

struct alignas(64) Scratch : std::array<float, kBlockSize> {};

/// The elements of one step: `rows` stretches of `length`, each `pitch` after the last.
struct Block {
  std::int64_t index = 0;
  std::int64_t first = 0;
  std::int64_t length = 0;
  std::int64_t rows = 1;
  std::int64_t pitch = 0;
};

/// If any operand is tiled, a block is a tile in face order; otherwise it is a stretch of row-major
/// order.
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

  /// Calls `visit(position, count, offset)` for each stretch of the block that is in order both in
  /// the call and in the block.
  template <class Visit>
  void for_each_stretch(const Block& block, const Visit& visit) const {
    if (!tiled_) return visit(block.first, block.length, std::int64_t{0});
    for (std::int64_t row = 0; row < block.rows; ++row) {
      for (std::int64_t column = 0; column < block.length; column += kFaceSide) {
        visit(block.first + row * block.pitch + column, std::min(kFaceSide, block.length - column),
              offset_in_tile(row, column));
      }
    }
  }

 private:
  bool tiled_;
  std::int64_t size_;
  Extent matrix_;
  Extent tiles_;
};

}  // namespace opsweep::cpu
