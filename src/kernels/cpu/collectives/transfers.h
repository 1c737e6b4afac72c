#pragma once

#include <cstdint>
#include <vector>

#include "ops/collectives/collective.h"

/// Who sends what to whom, for any transport.
namespace opsweep::cpu {

/// A box of the collective's piece shape, from a corner of one rank's x to a corner of a y.
struct Transfer {
  std::int64_t source = 0;
  Shape from;
  Shape to;
};

/// What makes up the y of `rank`, by rising source, and at most one from each. The boxes cover y
/// once, or each covers all of it for a reduction. There are none for a y of zeros.
std::vector<Transfer> transfers_to(const collectives::Collective& collective, std::int64_t rank);

/// One piece of an x of this dtype, packed into one buffer with nothing lost.
Geometry message_geometry(const collectives::Collective& collective, DType dtype);

}  // namespace opsweep::cpu
