#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/quick/quick_kernels.h"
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
  /// In a flat walk, `first` counts from the start of this buffer.
  std::size_t buffer = 0;
};

class Walk {
 public:
  enum class Order : std::uint8_t {
    rows,   ///< a block is a stretch of row-major order
    tiles,  ///< a block is a tile in face order
    flat,   ///< a block is a stretch of a buffer, for operands that lie alike and have no padding
  };

  Walk(const Geometry& geometry, Order order);

  [[nodiscard]] bool is_tiled() const { return order_ == Order::tiles; }
  [[nodiscard]] bool is_flat() const { return order_ == Order::flat; }
  [[nodiscard]] std::int64_t block_count() const { return block_count_; }

  /// In a flat walk, it takes in up to `most` blocks of one buffer.
  [[nodiscard]] Block block(std::int64_t index, std::int64_t most = 1) const;

  /// How many floats the maths must cover. A tile's lower faces may hold padding alone.
  [[nodiscard]] std::int64_t lanes(const Block& block) const {
    if (!is_tiled()) return round_up(block.length, kQuickStep);
    return block.rows > kFaceSide ? kTileElements : kTileElements / 2;
  }

  /// Calls `visit(position, count, offset)` for each stretch of the block that is in order both in
  /// the call and in the block.
  template <class Visit>
  void for_each_stretch(const Block& block, const Visit& visit) const {
    if (!is_tiled()) return visit(block.first, block.length, std::int64_t{0});
    for (std::int64_t row = 0; row < block.rows; ++row) {
      for (std::int64_t column = 0; column < block.length; column += kFaceSide) {
        visit(block.first + row * block.pitch + column, std::min(kFaceSide, block.length - column),
              offset_in_tile(row, column));
      }
    }
  }

 private:
  struct Buffer {
    std::int64_t first_block;
    std::int64_t elements;
  };

  Order order_;
  std::int64_t size_;
  Extent matrix_;
  Extent tiles_;
  std::vector<Buffer> buffers_;
  std::int64_t block_count_ = 0;
};

}  // namespace opsweep::cpu
