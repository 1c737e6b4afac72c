#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/collectives/collective.h"

/// Who sends what to whom, for any transport.
namespace opsweep {

/// A box of the collective's piece shape, from a corner of one rank's x to a corner of a y.
struct Transfer {
  std::int64_t source = 0;
  Shape from;
  Shape to;
};

/// What makes up the y of `rank`, by rising source, and at most one from each. The boxes cover y
/// once, or each covers all of it for a reduction. There are none for a y of zeros.
std::vector<Transfer> transfers_to(const collectives::Collective& collective, std::int64_t rank);

/// A box from the corner `from` of a tensor, bound for the corner `to` of another.
struct Part {
  Tensor tensor;
  Shape from;
  Shape to;
};

/// Makes each wanted y of a call that has the operands of every rank. Of ranks with one result, the
/// first is given to `assemble`, and the others `copy` it from there, which also makes them agree.
void for_each_result(const collectives::Collective& collective, const Call& call,
                     const std::function<void(const std::vector<Part>&, const Tensor& y)>& assemble,
                     const std::function<void(const Tensor& twin, const Tensor& y)>& copy);

/// One piece of an x of this dtype, packed into one buffer with nothing lost.
Geometry message_geometry(const collectives::Collective& collective, DType dtype);

}  // namespace opsweep
