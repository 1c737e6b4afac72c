#pragma once

#include <vector>

#include "case/case.h"
#include "execute/verdict.h"

namespace opsweep {

/// The verdict of a valid collective, from that of each rank in turn. All must have been judged.
/// The time of a call is the longest.
Verdict join_ranks(const Case& subject, const std::vector<Verdict>& ranks);

}  // namespace opsweep
