#pragma once

#include "kernels/cuda/elementwise/pass.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/storage.cuh"

/// Loads and stores a strip. No array here has a run-time index, which would move it from registers
/// to local memory. A loop that is not unrolled shifts its array by one element instead.
namespace opsweep::cuda {

using Strip = std::array<float, kStripLength>;

/// Drops the first value and appends another.
OPSWEEP_DEVICE void shift_in(Strip& strip, float last) {
#pragma unroll
  for (int i = 1; i < kStripLength; ++i) strip[i - 1] = strip[i];
  strip[kStripLength - 1] = last;
}

/// The elements of a strip: `count` positions from `first`. The rest is padding or past the end.
struct Span {
  std::int64_t first;
  int count;
  // For tiles: the position in the padded tensor, folded to two dimensions.
  std::int64_t row = 0;
  std::int64_t column = 0;
};

OPSWEEP_DEVICE Span span_of(const Walk& walk, std::int64_t strip) {
  const auto at_most_a_strip = [](std::int64_t count) {
    return static_cast<int>(count < 0 ? 0 : count < kStripLength ? count : kStripLength);
  };
  const std::uint64_t offset = strip * kStripLength;
  if (!walk.is_tiled) return {strip * kStripLength, at_most_a_strip(walk.size - offset)};
  const auto [down, across] = divide(offset / kTileElements, walk.tiles_across);
  const std::uint32_t face_row = offset % kTileElements / kFaceSide;
  const std::uint32_t face = face_row / kFaceSide;
  const std::int64_t row = down * kTileSide + face / 2 * kFaceSide + face_row % kFaceSide;
  const std::int64_t column = across * kTileSide + face % 2 * kFaceSide + offset % kFaceSide;
  const auto [matrix, matrix_row] = divide(row, walk.padded_height);
  return {(matrix * walk.height + matrix_row) * walk.width + column,
          matrix_row < walk.height ? at_most_a_strip(walk.width - column) : 0, row, column};
}

/// For a type that is not a block float.
OPSWEEP_DEVICE int element_bytes(DType dtype) {
  return dtype == DType::f32 ? 4 : dtype == DType::boolean ? 1 : 2;
}

/// A strip's raw bits. Loading and unpacking are separate, so that all operands' loads are in
/// flight before any is used.
struct Packed {
  uint4 low;
  uint4 high;
};

OPSWEEP_DEVICE Packed fetch(DType dtype, const std::byte* buffer, std::int64_t offset) {
  const std::byte* const address = buffer + offset * element_bytes(dtype);
  Packed packed{};
  if (dtype == DType::boolean) {
    const uint2 bytes = *reinterpret_cast<const uint2*>(address);
    packed.low = {bytes.x, bytes.y, 0, 0};
    return packed;
  }
  packed.low = reinterpret_cast<const uint4*>(address)[0];
  if (dtype == DType::f32) packed.high = reinterpret_cast<const uint4*>(address)[1];
  return packed;
}

/// Packs the values as f32.
OPSWEEP_DEVICE Packed pack(const Strip& values) {
  const auto bits = [&](int i) { return __float_as_uint(values[i]); };
  return {{bits(0), bits(1), bits(2), bits(3)}, {bits(4), bits(5), bits(6), bits(7)}};
}

template <DType kType>
OPSWEEP_DEVICE Strip unpack_as(const Packed& packed) {
  const auto [low, high] = packed;
  const std::array words{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  Strip values;
#pragma unroll
  for (int i = 0; i < kStripLength; ++i) {
    if constexpr (kType == DType::f32) {
      values[i] = __uint_as_float(words[i]);
    } else if constexpr (kType == DType::boolean) {
      values[i] = (words[i / 4] >> i % 4 * 8 & 0xFF) != 0 ? 1.0F : 0.0F;
    } else {
      values[i] = widen(kType, words[i / 2] >> i % 2 * 16);
    }
  }
  return values;
}

OPSWEEP_DEVICE Strip unpack(DType dtype, const Packed& packed) {
  if (dtype == DType::f32) return unpack_as<DType::f32>(packed);
  if (dtype == DType::bf16) return unpack_as<DType::bf16>(packed);
  return dtype == DType::f16 ? unpack_as<DType::f16>(packed) : unpack_as<DType::boolean>(packed);
}

template <DType kType>
OPSWEEP_DEVICE uint4 pack_halves(const Strip& values) {
  const auto pair = [&](int i) { return narrow_pair(kType, values[i], values[i + 1]); };
  return {pair(0), pair(2), pair(4), pair(6)};
}

OPSWEEP_DEVICE void deposit(DType dtype, std::byte* buffer, std::int64_t offset,
                            const Strip& values) {
  auto* const address = reinterpret_cast<uint4*>(buffer + offset * element_bytes(dtype));
  if (dtype == DType::f32) {
    const Packed packed = pack(values);
    address[0] = packed.low;
    address[1] = packed.high;
  } else {
    *address =
        dtype == DType::bf16 ? pack_halves<DType::bf16>(values) : pack_halves<DType::f16>(values);
  }
}

OPSWEEP_DEVICE Strip fetch_blocks(DType dtype, const Place& place) {
  const BlockFormat format(dtype);
  const std::byte* const address = place.buffer + format.element_byte(place.offset);
  const std::uint64_t codes = dtype == DType::bfp8
                                  ? *reinterpret_cast<const std::uint64_t*>(address)
                                  : *reinterpret_cast<const std::uint32_t*>(address);
  const auto exponent =
      static_cast<std::uint32_t>(place.buffer[format.exponent_byte(place.offset)]);
  Strip values{};
#pragma unroll 1
  for (int i = 0; i < kStripLength; ++i) {
    shift_in(values, format.decode(exponent, static_cast<std::uint32_t>(codes >> i * format.bits)));
  }
  return values;
}

/// Stores a strip of a block float. A block spans the strips of two adjacent threads, which must
/// both call this.
OPSWEEP_DEVICE void deposit_blocks(DType dtype, const Place& place, Strip values) {
  const BlockFormat format(dtype);
  std::uint32_t shared = 0;
#pragma unroll
  for (const float value : values) shared = std::max(shared, BlockFormat::exponent_of(value));
  shared = std::max(shared, __shfl_xor_sync(3U << (threadIdx.x & 30), shared, 1));
  std::uint64_t codes = 0;
#pragma unroll 1
  for (int i = 0; i < kStripLength; ++i) {
    codes |= std::uint64_t{format.encode(shared, values[0])} << i * format.bits;
    shift_in(values, 0);
  }
  std::byte* const address = place.buffer + format.element_byte(place.offset);
  if (dtype == DType::bfp8) {
    *reinterpret_cast<std::uint64_t*>(address) = codes;
  } else {
    *reinterpret_cast<std::uint32_t*>(address) = static_cast<std::uint32_t>(codes);
  }
  if (threadIdx.x % 2 == 0) {
    place.buffer[format.exponent_byte(place.offset)] = static_cast<std::byte>(shared);
  }
}

/// Whether the strip is full, contiguous and aligned at `place`, and so fits a vector access.
OPSWEEP_DEVICE bool is_packed(DType dtype, const Span& span, const Place& place) {
  if (span.count < kStripLength || place.run < kStripLength) return false;
  if (is_block_float(dtype)) return place.offset % kStripLength == 0;
  const std::byte* const address = place.buffer + place.offset * element_bytes(dtype);
  return reinterpret_cast<std::uintptr_t>(address) % (dtype == DType::boolean ? 8 : 16) == 0;
}

/// Loads a strip from any placement, as f32. Lanes past the strip's elements are undefined.
OPSWEEP_SHARED_DEVICE Packed gather(const Operand& operand, const Walk& walk, std::int64_t strip) {
  const Storage& storage = operand.storage;
  const Span span = span_of(walk, strip);
  const bool is_tile = operand.access == Access::tiles;
  Strip values{};
#pragma unroll 1
  for (int i = 0; i < kStripLength; ++i) {
    float value = 0;
    if (i < span.count) {
      const Place place =
          is_tile ? locate_folded(storage, span.row, span.column) : locate(storage, span.first + i);
      if (is_tile || (i == 0 && is_packed(storage.dtype, span, place))) {
        if (is_block_float(storage.dtype)) return pack(fetch_blocks(storage.dtype, place));
        return pack(unpack(storage.dtype, fetch(storage.dtype, place.buffer, place.offset)));
      }
      value = load_float(storage.dtype, place.buffer, place.offset);
    }
    shift_in(values, value);
  }
  return pack(values);
}

/// Stores a strip to any placement of the call's shape. Tile padding is set to zero.
OPSWEEP_SHARED_DEVICE void scatter(const Operand& operand, const Walk& walk, std::int64_t strip,
                                   Packed packed) {
  const Storage& storage = operand.storage;
  const Span span = span_of(walk, strip);
  Strip values = unpack_as<DType::f32>(packed);
  if (operand.access == Access::tiles) {
#pragma unroll
    for (int i = 0; i < kStripLength; ++i) values[i] = i < span.count ? values[i] : 0;
    const Place place = locate_folded(storage, span.row, span.column);
    if (is_block_float(storage.dtype)) return deposit_blocks(storage.dtype, place, values);
    return deposit(storage.dtype, place.buffer, place.offset, values);
  }
#pragma unroll 1
  for (int i = 0; i < span.count; ++i) {
    const Place place = locate(storage, span.first + i);
    if (i == 0 && is_packed(storage.dtype, span, place)) {
      return deposit(storage.dtype, place.buffer, place.offset, values);
    }
    store_float(storage.dtype, place.buffer, place.offset, values[0]);
    shift_in(values, 0);
  }
}

}  // namespace opsweep::cuda
