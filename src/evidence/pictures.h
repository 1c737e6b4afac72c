#pragma once

#include "evidence/variables.h"

/// The coarse views of a sheet that the report draws.
namespace opsweep::evidence {

WrongMap draw_map(const Survey::Sheet& sheet);

/// The variable has one value for each of the sheet's marks.
ErrorProfile profile_errors(const Survey::Sheet& sheet, const Variable& variable);

}  // namespace opsweep::evidence
