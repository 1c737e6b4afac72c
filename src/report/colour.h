#pragma once

#include <string>

#include "execute/verdict.h"

namespace opsweep {

/// Whether a file is a terminal that takes escape codes.
bool is_live_terminal(int descriptor);

/// The status's name for standard output: in colour on a terminal, unless NO_COLOR is set.
std::string coloured(Status status);

std::string uncoloured(Status status);

using StatusName = std::string (*)(Status);

}  // namespace opsweep
