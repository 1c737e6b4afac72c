#pragma once

#include <cstdint>
#include <span>

#include "case/case.h"

namespace opsweep {

/// For the families in which each channel (an index along dimension 1) has a character of its own.
/// Turns standard normal values, from row-major position `first` on, into the operand's.
void shape_channels(const Operand& operand, std::int64_t first, std::span<float> values);

}  // namespace opsweep
