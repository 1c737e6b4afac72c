#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

#include "opsweep/error.h"

/// Defined by each fuzzer. Error is the one right way to refuse the text.
void try_text(const std::string& text);

inline void require(bool holds) {
  if (!holds) std::abort();
}

// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is one file
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  const std::string text(bytes, bytes + size);
  // These would have a parser open whatever file the text names.
  if (text.find(".npy") != std::string::npos || text.find("-batch") != std::string::npos) return -1;
  try {
    try_text(text);
  } catch (const opsweep::Error&) {
    return 0;
  }
  return 0;
}
