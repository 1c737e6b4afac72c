#pragma once

#include <cstddef>
#include <vector>

#include "ops/call.h"

namespace opsweep {

/// The least that a call must move: the bytes of each input on which a result depends, and of each
/// output. The gaps between strided elements do not count; the padding of tiles does.
struct Traffic {
  std::vector<std::size_t> reads;
  std::vector<std::size_t> writes;

  [[nodiscard]] std::size_t total() const;
};

/// Touches no element.
Traffic traffic_of(const Call& call);

}  // namespace opsweep
