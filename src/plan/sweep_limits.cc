#include "plan/sweep_limits.h"

#include <array>

namespace opsweep {

std::span<const std::int64_t> sizes_of(const SweptDim& dim) {
  // clang-format off
  static constexpr auto kRow = std::to_array<std::int64_t>({
      // Vectors and warps, with their neighbours, and the widths of attention heads.
      1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 80, 96,
      // Tiles and blocks of threads, and their round multiples.
      127, 128, 129, 192, 255, 256, 257, 320, 384, 511, 512, 513, 768, 1000, 1023, 1024, 1025,
      // Hidden sizes, and rows that outgrow registers or shared memory.
      1536, 2047, 2048, 2049, 3072, 4095, 4096, 4097, 5120, 8192, 8193, 11008, 14336, 16384, 16385,
      // Vocabularies, what 16 bits can count, and a block of blocks.
      32000, 32767, 32768, 32769, 50257, 65535, 65536, 65537, 128256, 1048583});
  static constexpr auto kRows = std::to_array<std::int64_t>({
      1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 256, 257, 513,
      1023, 1024, 1025, 2049, 4096, 4097, 32769, 65536, 65537});
  static constexpr auto kBatch = std::to_array<std::int64_t>({1, 8, 33, 257, 1025, 65537});
  // Closed forms end at 3 or 4, divide and conquer starts above 25, Jacobi's method in one warp
  // ends at 32, and libraries hand larger orders to another routine at 64, 128 or 512.
  static constexpr auto kOrder = std::to_array<std::int64_t>({
      1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 25, 26, 31, 32, 33, 40, 48, 49, 63, 64, 65,
      96, 128, 129, 257, 513});
  // Trees and recursive halving treat odd counts and those that are no power of two apart, and a
  // mask of ranks may have 32 bits.
  static constexpr auto kRanks = std::to_array<std::int64_t>({
      1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 40, 64, 65});
  // clang-format on
  switch (dim.limits) {
    case Limits::row: return kRow;
    case Limits::rows: return kRows;
    case Limits::batch: return kBatch;
    case Limits::order: return kOrder;
    case Limits::ranks: return kRanks;
    case Limits::listed: break;
  }
  return dim.listed;
}

// Kernels take zero for "not given", have paths for whole numbers and halves, and assume a sign or
// a side of 1.
std::span<const std::string_view> scalars_of(const Attribute& attribute) {
  static constexpr auto kWhole = std::to_array<std::string_view>(
      {"0", "1", "-1", "2", "-2", "3", "-3", "4", "5", "6", "7", "8"});
  static constexpr auto kReal = std::to_array<std::string_view>(
      {"0", "1", "-1", "2", "-2", "3", "-3", "4", "5", "8", "0.5", "-0.5", "1.5", "-2.5", "0.25",
       "0.99", "1.01", "0.001", "33"});
  if (attribute.is_integer()) return kWhole;
  return kReal;
}

std::span<const std::string_view> wide_scalars() {
  static constexpr auto kWide =
      std::to_array<std::string_view>({"70000", "-70000", "1e-08", "2049"});
  return kWide;
}

}  // namespace opsweep
