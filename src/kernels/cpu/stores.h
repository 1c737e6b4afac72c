#pragma once

#include <cstdint>

namespace opsweep::cpu {

inline constexpr std::int64_t kCacheLine = 64;
/// The only alignment that malloc guarantees.
inline constexpr std::int64_t kMallocAlignment = 16;

/// Streaming stores bypass the caches, and need aligned addresses.
enum class Stores : std::uint8_t {
  cached,
  streamed_pieces,  ///< in pieces of kMallocAlignment bytes
  streamed,         ///< whole vectors
};

/// The widest streaming stores that the alignment allows. `starts` is the bitwise OR of every
/// address at which a run of stores may begin.
constexpr Stores streaming_stores_for(std::uintptr_t starts) {
  if (starts % kCacheLine == 0) return Stores::streamed;
  return starts % kMallocAlignment == 0 ? Stores::streamed_pieces : Stores::cached;
}

}  // namespace opsweep::cpu
