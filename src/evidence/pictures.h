#pragma once

#include "evidence/variables.h"

/// The coarse views of an output that the report draws.
namespace opsweep::evidence {

WrongMap draw_map(const ErrorMap::OutputErrors& output);

/// The variable has one value for each of the output's marks.
ErrorProfile profile_errors(const ErrorMap::OutputErrors& output, const Variable& variable);

}  // namespace opsweep::evidence
