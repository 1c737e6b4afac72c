#pragma once

#include <cstdint>

#include "case/case.h"

namespace opsweep {

/// The elements of a valid case's largest operand.
std::int64_t most_elements(const Case& subject);
/// What a valid case costs: its operands' elements on all ranks, and one for every 32 flops.
double work_of(const Case& subject);

}  // namespace opsweep
