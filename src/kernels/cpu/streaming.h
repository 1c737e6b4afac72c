#pragma once

#include <cstddef>

#include "kernels/cpu/stores.h"
#include "kernels/traffic.h"

namespace opsweep::cpu {

/// A kernel that only moves bytes: it reads and writes all operands side by side, on the threads of
/// any other kernel. They are laid out in `memory`, which starts on a cache line and has a spare
/// kibibyte for each. What it writes has no meaning.
void stream(const Traffic& traffic, std::byte* memory, Stores stores);

}  // namespace opsweep::cpu
