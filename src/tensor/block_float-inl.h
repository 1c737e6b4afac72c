// bfp8 and bfp4 to and from f32. Compiled once for each instruction set.
//
// A tile is 64 exponent bytes, then its elements in face order, low nibble first. An element is a
// sign bit and a magnitude m, and stands for m * 2^(E - 133) in bfp8 and m * 2^(E - 129) in bfp4.
#if defined(OPSWEEP_BLOCK_FLOAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSWEEP_BLOCK_FLOAT_INL_H
#undef OPSWEEP_BLOCK_FLOAT_INL_H
#else
#define OPSWEEP_BLOCK_FLOAT_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "opsweep/placement.h"

HWY_BEFORE_NAMESPACE();
namespace opsweep::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <int kBits>
struct BlockFloat {
  using Tag = hn::CappedTag<float, kBlockElements>;
  static constexpr Tag kFloat{};
  static constexpr hn::RebindToSigned<Tag> kInt{};
  static constexpr hn::Rebind<std::uint8_t, Tag> kByte{};
  static constexpr std::int64_t kLanes = hn::MaxLanes(kFloat);
  static constexpr int kSign = 1 << (kBits - 1);
  static constexpr int kDroppedBits = 25 - kBits;  // of a 24-bit significand
  static constexpr std::int64_t kExponentBytes = kTileElements / kBlockElements;
  static constexpr std::int64_t kTileBytes = kExponentBytes + kTileElements * kBits / 8;

  /// One block, with a byte for each element.
  using Codes = std::array<std::uint8_t, kBlockElements>;

  static constexpr std::int64_t exponent_byte(std::int64_t offset) {
    return offset / kTileElements * kTileBytes + offset % kTileElements / kBlockElements;
  }
  static constexpr std::int64_t element_byte(std::int64_t offset) {
    return offset / kTileElements * kTileBytes + kExponentBytes +
           offset % kTileElements * kBits / 8;
  }

  static HWY_INLINE Codes load(const std::uint8_t* bytes) {
    Codes codes;
    if constexpr (kBits == 8) {
      std::memcpy(codes.data(), bytes, codes.size());
    } else {
      for (std::size_t i = 0; i < codes.size() / 2; ++i) {
        codes[2 * i] = bytes[i] & 0xF;
        codes[2 * i + 1] = bytes[i] >> 4;
      }
    }
    return codes;
  }

  static HWY_INLINE void store(const Codes& codes, std::uint8_t* bytes) {
    if constexpr (kBits == 8) {
      std::memcpy(bytes, codes.data(), codes.size());
    } else {
      for (std::size_t i = 0; i < codes.size() / 2; ++i) {
        bytes[i] = static_cast<std::uint8_t>(codes[2 * i] | codes[2 * i + 1] << 4);
      }
    }
  }

  static HWY_INLINE void decode(int exponent, const Codes& codes, float* values) {
    // 2^(E - 127), which is subnormal at E = 0. At E = 255 it is halved and the fraction doubled.
    const int field = std::min(exponent, 254);
    const auto scale = hn::BitCast(kFloat, hn::Set(kInt, field == 0 ? 1 << 22 : field << 23));
    const auto unit = hn::Set(kFloat, (exponent == 255 ? 4.0F : 2.0F) / kSign);
    for (std::int64_t i = 0; i < kBlockElements; i += kLanes) {
      const auto code = hn::PromoteTo(kInt, hn::LoadU(kByte, codes.data() + i));
      const auto magnitude = code & hn::Set(kInt, kSign - 1);
      auto bits = hn::BitCast(kInt, hn::ConvertTo(kFloat, magnitude) * unit * scale);
      if (exponent == 255) {  // a leading one makes an infinity, or NaN with the bits after it
        bits = hn::IfThenElse(magnitude > hn::Set(kInt, kSign / 2),
                              bits | hn::ShiftLeft<kDroppedBits>(magnitude), bits);
      }
      bits = bits | hn::ShiftLeft<32 - kBits>(code ^ magnitude);
      hn::StoreU(hn::BitCast(kFloat, bits), kFloat, values + i);
    }
  }

  /// Returns the shared exponent: the largest exponent field among the 16 values.
  static HWY_INLINE std::uint8_t encode(const float* values, Codes& codes) {
    auto largest = hn::Zero(kInt);
    for (std::int64_t i = 0; i < kBlockElements; i += kLanes) {
      const auto bits = hn::BitCast(kInt, hn::LoadU(kFloat, values + i));
      largest = hn::Max(largest, bits & hn::Set(kInt, 0x7F800000));
    }
    const auto shared = hn::ShiftRight<23>(hn::MaxOfLanes(kInt, largest));
    for (std::int64_t i = 0; i < kBlockElements; i += kLanes) {
      const auto bits = hn::BitCast(kInt, hn::LoadU(kFloat, values + i));
      const auto exponent = hn::ShiftRight<23>(bits) & hn::Set(kInt, 0xFF);
      const auto significand = hn::IfThenZeroElse(
          exponent == hn::Zero(kInt), (bits & hn::Set(kInt, 0x7FFFFF)) | hn::Set(kInt, 0x800000));
      // Bits shifted out are discarded before the rounding, as the format's host packer does.
      const auto aligned = significand >> hn::Min(shared - exponent, hn::Set(kInt, 24));
      const auto odd = hn::ShiftRight<kDroppedBits>(aligned) & hn::Set(kInt, 1);
      const auto rounded = aligned + odd + hn::Set(kInt, (1 << (kDroppedBits - 1)) - 1);
      const auto magnitude =
          hn::Min(hn::ShiftRight<kDroppedBits>(rounded), hn::Set(kInt, kSign - 1));
      const auto sign = hn::ShiftRight<31>(bits) & hn::Set(kInt, kSign);
      const auto code = hn::IfThenZeroElse(magnitude == hn::Zero(kInt), magnitude | sign);
      hn::StoreU(hn::DemoteTo(kByte, code), kByte, codes.data() + i);
    }
    return static_cast<std::uint8_t>(hn::GetLane(shared));
  }
};

template <int kBits>
void decode_blocks(const std::byte* buffer, std::int64_t offset, std::int64_t count,
                   float* values) {
  using Format = BlockFloat<kBits>;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(buffer);
  std::int64_t skipped = offset % kBlockElements;
  const std::uint8_t* exponent = bytes + Format::exponent_byte(offset);
  const std::uint8_t* elements = bytes + Format::element_byte(offset - skipped);
  for (std::int64_t done = 0; done < count; ++exponent, elements += kBlockElements * kBits / 8) {
    const std::int64_t length = std::min(kBlockElements - skipped, count - done);
    if (length == kBlockElements) {
      Format::decode(*exponent, Format::load(elements), values + done);
    } else {
      std::array<float, kBlockElements> whole{};
      Format::decode(*exponent, Format::load(elements), whole.data());
      std::copy_n(whole.data() + skipped, length, values + done);
    }
    done += length;
    skipped = 0;
  }
}

template <int kBits>
void encode_blocks(const float* values, std::int64_t count, std::byte* buffer,
                   std::int64_t offset) {
  using Format = BlockFloat<kBits>;
  auto* bytes = reinterpret_cast<std::uint8_t*>(buffer);
  std::uint8_t* exponent = bytes + Format::exponent_byte(offset);
  std::uint8_t* elements = bytes + Format::element_byte(offset);
  for (std::int64_t done = 0; done < count; done += kBlockElements) {
    typename Format::Codes codes;
    if (const std::int64_t length = count - done; length >= kBlockElements) {
      *exponent++ = Format::encode(values + done, codes);
    } else {
      std::array<float, kBlockElements> padded{};
      std::copy_n(values + done, length, padded.data());
      *exponent++ = Format::encode(padded.data(), codes);
      const auto kept = Format::load(elements);
      std::copy(kept.begin() + length, kept.end(), codes.begin() + length);
    }
    Format::store(codes, elements);
    elements += kBlockElements * kBits / 8;
  }
}

}  // namespace opsweep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
