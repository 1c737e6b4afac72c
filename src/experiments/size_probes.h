#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "experiments/laboratory.h"

/// Experiments on the dimensions of a case, and on other whole numbers in its line.
namespace opsweep::experiments {

/// The dimensions that experiments may change, the longest first. A named one that has the same
/// extent throughout a sweep is one that the kernel may take for granted.
std::vector<DimId> movable_dimensions(const Laboratory& laboratory, const Case& subject);

/// Drops and shortens the dimensions that the failure does not need.
Case with_less_size(Laboratory& laboratory, Case failing);

/// Finds the limits of each dimension, whether they are its own or its product's with the others,
/// and the multiples at which the outcome changes. `terms` are those of the cause so far.
void probe_sizes(Laboratory& laboratory, const Case& failing, const std::vector<Term>& terms);

/// Neighbouring numbers, of which one passes and the other fails.
struct Edge {
  std::int64_t passing = 0;
  std::int64_t failing = 0;
};

/// Narrows a gap, trying round numbers first. It stops short where no case can be judged.
Edge bisect(Laboratory& laboratory, const std::function<CaseLine(std::int64_t)>& line_at, Edge gap);

}  // namespace opsweep::experiments
