#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "opsweep/shape.h"

namespace opsweep {

inline constexpr std::int64_t kTileSide = 32;
inline constexpr std::int64_t kFaceSide = 16;
inline constexpr std::int64_t kTileElements = kTileSide * kTileSide;
/// The block of bfp8 and bfp4, which is one row of a face.
inline constexpr std::int64_t kBlockElements = kFaceSide;
/// The most cores in a grid, and the most banks.
inline constexpr std::int64_t kMaxBuffers = 65536;

// The numbers of these three enumerations are part of the C backend interface.
enum class Layout : std::uint8_t { row_major, tile };

enum class Sharding : std::uint8_t {
  none,         ///< one buffer
  interleaved,  ///< pages (rows or tiles) dealt round-robin over banks
  height,
  width,
  block,
  matrix,  ///< block sharding whose shard shape is the last two dimensions
};

/// The order in which shards are handed to the cores of a grid.
enum class Orientation : std::uint8_t { row_major, col_major };

struct Grid {
  std::int64_t x = 8;
  std::int64_t y = 8;
  bool operator==(const Grid&) const = default;
};

struct Extent {
  std::int64_t height = 0;
  std::int64_t width = 0;
  bool operator==(const Extent&) const = default;
};

/// Where a tensor's elements lie. Fields that the sharding does not use are ignored.
struct Placement {
  Layout layout = Layout::row_major;
  Sharding sharding = Sharding::none;
  Grid grid;
  Orientation orientation = Orientation::row_major;
  std::optional<Extent> shard_shape;  ///< derived from the grid when absent
  std::int64_t banks = 8;
  std::optional<Strides> strides;  ///< row-major in one buffer only; contiguous when absent

  /// Row-major in one buffer: what DLPack alone can describe.
  [[nodiscard]] bool is_strided() const {
    return layout == Layout::row_major && sharding == Sharding::none;
  }
  [[nodiscard]] bool is_sharded() const { return sharding >= Sharding::height; }
  bool operator==(const Placement&) const = default;
};

std::string_view to_string(Layout layout);
std::string_view to_string(Sharding sharding);
std::string_view to_string(Orientation orientation);
/// In the words of a case line, such as "layout=tile shard=height grid=4x2".
std::string to_string(const Placement& placement);

// These read any letter case and throw Error.
Layout parse_layout(std::string_view text);
Sharding parse_sharding(std::string_view text);
Orientation parse_orientation(std::string_view text);

/// The position of an element within its tile: four row-major faces, themselves row-major.
constexpr std::int64_t offset_in_tile(std::int64_t row, std::int64_t column) {
  const std::int64_t face = 2 * (row / kFaceSide) + column / kFaceSide;
  return (face * kFaceSide + row % kFaceSide) * kFaceSide + column % kFaceSide;
}

}  // namespace opsweep
