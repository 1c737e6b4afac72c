#pragma once

#include <string>

#include "execute/verdict.h"
#include "report/colour.h"

namespace opsweep {

/// Two lines: the case, and what became of it.
std::string format_briefly(const Result& result, StatusName name_of = coloured);

/// With its counts, worst elements, evidence and the backend's output.
std::string format_in_full(const Result& result, StatusName name_of = coloured);

/// For a graph: "resolution 0.1%; passes strict too". Otherwise empty.
std::string describe_sharpness(const Comparison& comparison);

}  // namespace opsweep
