#pragma once

#include <cstdint>

namespace opsweep::cpu {

inline constexpr std::int64_t kCacheLine = 64;
/// All the alignment that malloc promises.
inline constexpr std::int64_t kMallocAlignment = 16;

/// Streaming stores bypass the caches, and need aligned addresses.
enum class Stores : std::uint8_t {
  cached,
  streamed_pieces,  ///< of kMallocAlignment bytes
  streamed,         ///< whole vectors
};

/// `starts` has the bits of every address at which a stretch of stores may begin.
constexpr Stores streaming_stores_for(std::uintptr_t starts) {
  if (starts % kCacheLine == 0) return Stores::streamed;
  return starts % kMallocAlignment == 0 ? Stores::streamed_pieces : Stores::cached;
}

}  // namespace opsweep::cpu
