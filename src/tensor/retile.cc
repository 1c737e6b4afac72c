#include "tensor/retile.h"

#include <algorithm>
#include <cstring>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/retile.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

// From here on the destination bypasses the caches, as that of a plain copy does.
constexpr std::size_t kStreamedCopyBytes = 12 << 20;
constexpr std::int64_t kNarrowPiece = 16;
// Twice as fast on Zen 5.
constexpr std::int64_t kWidePiece = 32;
constexpr std::int64_t kLine = 64;
// Half a tile, which is stored in one piece. Fewer rows were slower.
constexpr std::int64_t kStripRows = kFaceSide;
constexpr std::int64_t kTilesAhead = 2;

// The bytes of a store that bypasses the caches, which must be aligned to as many. Zero for none.
std::int64_t piece_for(bool streams, const std::byte* address, std::int64_t pitch = 0) {
  const auto offsets = reinterpret_cast<std::uintptr_t>(address) | pitch;
  if (!HWY_ARCH_X86 || !streams || offsets % kNarrowPiece != 0) return 0;
  return offsets % kWidePiece == 0 ? kWidePiece : kNarrowPiece;
}

template <std::int64_t kBytes, std::int64_t kPiece>
HWY_INLINE void stream_face_row(const std::byte* from, std::byte* to) {
  constexpr hn::CappedTag<std::uint32_t, std::min(kBytes, kPiece) / 4> kTag;
  for (std::size_t i = 0; i < kBytes / 4; i += hn::MaxLanes(kTag)) {
    hn::Stream(hn::LoadU(kTag, reinterpret_cast<const std::uint32_t*>(from) + i), kTag,
               reinterpret_cast<std::uint32_t*>(to) + i);
  }
}

template <std::int64_t kBytes>
HWY_INLINE void move_face_row(const std::byte* from, std::byte* to, std::int64_t piece) {
  if (piece == kWidePiece) return stream_face_row<kBytes, kWidePiece>(from, to);
  if (piece == kNarrowPiece) return stream_face_row<kBytes, kNarrowPiece>(from, to);
  std::memcpy(to, from, kBytes);
}

// A few rows of one tile, and the same elements in rows that are `pitch` bytes apart.
struct Strip {
  std::byte* faces;
  std::byte* rows;
  std::int64_t pitch;
  Extent size;
};

// Both write in the order of the destination, so that each of its cache lines fills at once.
template <std::int64_t kRowBytes>
void fill_faces(const Strip strip, std::int64_t piece) {
  for (const std::int64_t face : {0, 1}) {
    for (std::int64_t row = 0; row < kStripRows; ++row) {
      move_face_row<kRowBytes>(strip.rows + row * strip.pitch + face * kRowBytes,
                               strip.faces + (face * kFaceSide + row) * kRowBytes, piece);
    }
  }
}

template <std::int64_t kRowBytes>
void fill_rows(const Strip strip, std::int64_t piece) {
  for (std::int64_t row = 0; row < kStripRows; ++row) {
    for (const std::int64_t face : {0, 1}) {
      move_face_row<kRowBytes>(strip.faces + (face * kFaceSide + row) * kRowBytes,
                               strip.rows + row * strip.pitch + face * kRowBytes, piece);
    }
  }
}

// No hardware prefetcher follows the jumps from tile to tile.
template <std::int64_t kRowBytes>
void prefetch_strip(const std::byte* faces) {
  for (std::int64_t k = 0; k < kStripRows * kRowBytes; k += kLine) {
    hwy::Prefetch(faces + k);
    hwy::Prefetch(faces + kFaceSide * kRowBytes + k);
  }
}

void move_ragged(const Strip& strip, std::int64_t bytes, bool to_tiles) {
  for (std::int64_t row = 0; row < strip.size.height; ++row) {
    for (std::int64_t column = 0; column < strip.size.width; column += kFaceSide) {
      std::byte* const in_face = strip.faces + offset_in_tile(row, column) * bytes;
      std::byte* const in_row = strip.rows + row * strip.pitch + column * bytes;
      std::memcpy(to_tiles ? in_face : in_row, to_tiles ? in_row : in_face,
                  std::min(kFaceSide, strip.size.width - column) * bytes);
    }
  }
}

template <std::int64_t kBytes>
void retile_sized(const Tensor& plain, const Tensor& tiled, bool to_tiles) {
  constexpr std::int64_t kRowBytes = kFaceSide * kBytes;
  const Geometry& geometry = tiled.geometry();
  const auto [height, width] = geometry.matrix();
  const std::int64_t pitch = width * kBytes;
  const bool is_large = plain.buffer(0).size() >= kStreamedCopyBytes;
  std::byte* rows = plain.address({});
  const std::int64_t row_piece = piece_for(is_large, rows, pitch);
  std::vector<std::byte*> band(geometry.folded().width / kTileSide);
  std::int64_t next_tile = 0;
  for (std::int64_t matrix = 0; matrix < geometry.size() / (height * width); ++matrix) {
    for (std::int64_t row = 0; row < height; row += kStripRows) {
      if (row % kTileSide == 0) {
        for (std::byte*& tile : band) tile = tiled.address(geometry.locate_tile(next_tile++));
      }
      const std::int64_t count = std::min(kStripRows, height - row);
      const std::int64_t start = offset_in_tile(row % kTileSide, 0) * kBytes;
      for (std::int64_t i = 0; i < std::ssize(band); ++i) {
        const Strip strip{band[i] + start,
                          rows + i * 2 * kRowBytes,
                          pitch,
                          {count, std::min(kTileSide, width - i * kTileSide)}};
        if (strip.size != Extent{kStripRows, kTileSide}) {
          move_ragged(strip, kBytes, to_tiles);
        } else if (to_tiles) {
          fill_faces<kRowBytes>(strip, piece_for(is_large, strip.faces));
        } else {
          if (i + kTilesAhead < std::ssize(band))
            prefetch_strip<kRowBytes>(band[i + kTilesAhead] + start);
          fill_rows<kRowBytes>(strip, row_piece);
        }
      }
      rows += count * pitch;
    }
  }
  hwy::FlushStream();
}

}  // namespace

void retile_lanes(const Tensor& source, const Tensor& destination) {
  if (source.size() == 0) return;
  const bool to_tiles = destination.geometry().is_tiled();
  const Tensor& plain = to_tiles ? source : destination;
  const Tensor& tiled = to_tiles ? destination : source;
  switch (element_bits(source.dtype()) / 8) {
    case 1: return retile_sized<1>(plain, tiled, to_tiles);
    case 2: return retile_sized<2>(plain, tiled, to_tiles);
    case 4: return retile_sized<4>(plain, tiled, to_tiles);
    case 8: return retile_sized<8>(plain, tiled, to_tiles);
    default: return retile_sized<16>(plain, tiled, to_tiles);
  }
}

}  // namespace opsweep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep {

HWY_EXPORT(retile_lanes);

void retile(const Tensor& source, const Tensor& destination) {
  HWY_DYNAMIC_DISPATCH(retile_lanes)(source, destination);
}

}  // namespace opsweep
#endif
