#pragma once

#include <span>
#include <string>

#include "ops/registry.h"

namespace opsweep {

/// What `opsweep ops` prints: signatures and summaries by family, in lines of at most 120 columns.
std::string format_operators(const Registry& registry, std::span<const Operator* const> operators);

}  // namespace opsweep
