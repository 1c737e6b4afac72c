#pragma once

#include <cstdint>
#include <string_view>

// A case line must give the same input bits in every version, so these functions may never change.
namespace opsweep {

/// The finaliser of SplitMix64: a bijection in which every bit affects every other.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// FNV-1a from a scrambled seed. Pass one result as the next seed to hash several texts.
constexpr std::uint64_t hash_text(std::string_view text, std::uint64_t seed = 0) {
  std::uint64_t state = scramble(seed) ^ 0xCBF29CE484222325;
  for (const char c : text) state = (state ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return scramble(state);
}

}  // namespace opsweep
