#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "evidence/claims.h"

/// Where the wrong elements lie.
namespace opsweep::evidence {

/// The sheet must outlive the source.
ClaimSource place_claims(const Survey::Sheet& sheet);

/// If wrong marks lie in every part of the sheet.
std::optional<Finding> find_everywhere(const Survey::Sheet& sheet);

/// If some outputs are wrong and others right.
std::optional<Finding> find_outputs(const Survey& survey);

/// What a sheet's marks count.
std::string unit_of(const Survey::Sheet& sheet);

}  // namespace opsweep::evidence
