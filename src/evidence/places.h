#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "evidence/claims.h"

/// Where the wrong elements lie.
namespace opsweep::evidence {

/// Claims about where the wrong elements lie. `output` must outlive the result.
ClaimSource place_claims(const ErrorMap::OutputErrors& output);

/// Returns a finding if there are wrong elements in every part of the output.
std::optional<Finding> find_everywhere(const ErrorMap::OutputErrors& output);

/// Returns a finding if some outputs are wrong and others right.
std::optional<Finding> find_outputs(const ErrorMap& error_map);

/// The plural noun for what each of an output's marks stands for, such as "elements".
std::string unit_of(const ErrorMap::OutputErrors& output);

}  // namespace opsweep::evidence
