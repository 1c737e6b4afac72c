#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "ops/collectives/reference.h"

/// Explains where wrong values came from, as a clause to append to "y[3] is 1, expected 2". A
/// source is named only if a chance match is unlikely. The work is bounded.
namespace opsweep::collectives {

/// The most wrong elements that are looked at.
inline constexpr std::size_t kTracedElements = 48;

/// One rank's failed call.
struct FailedCall {
  const Call& call;
  const Collective& collective;
  Reference& reference;
  const MeshInputs& inputs;
};

/// For a wrong element of a collective that copies and does not reduce.
std::string trace_move(const FailedCall& failed, std::int64_t position, bool is_written);

struct WrongResult {
  std::int64_t position = 0;
  /// 1 for an imaginary part.
  std::int64_t part = 0;
  double got = 0;
  double bound = 0;
};

/// Looks for one mistake that gives all of these results.
std::string trace_reduction(const FailedCall& failed, std::span<const WrongResult> results);

}  // namespace opsweep::collectives
