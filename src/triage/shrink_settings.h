#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sweep/case.h"
#include "sweep/case_line.h"
#include "sweep/verdict.h"

/// Smaller shapes and simpler settings for a canonical line.
namespace opsweep::shrinking {

/// The boldest first. Some may be invalid, or mean the same as the line.
using Candidates = std::vector<CaseLine>;

/// Nothing for a line that is refused or invalid.
std::optional<Case> valid_case(const CaseLine& line);

/// Empty if the line lacks the key.
std::string value_of(const CaseLine& line, std::string_view key);
/// An empty value removes the key.
CaseLine with(CaseLine line, const std::string& key, const std::string& value);
Shape shape_of(const CaseLine& line);

/// The axes that must change along with this one, itself included: both of a square matrix.
std::vector<std::size_t> linked_axes(const CaseLine& line, std::size_t axis);
/// With another length on that axis and those linked to it. Broadcast operands follow.
CaseLine with_length(const CaseLine& line, std::size_t axis, std::int64_t length);

/// The one call of an exhaustive case that its verdict names.
Candidates failing_slice(const CaseLine& line, const Verdict& verdict);
Candidates fewer_dimensions(const CaseLine& line);
Candidates shorter_dimension(const CaseLine& line, std::size_t axis);
/// Whole groups of keys at once, since one alone may be needed by another.
Candidates plainer_placements(const CaseLine& line);
Candidates simpler_setting(const CaseLine& line, const std::string& key);
Candidates fewer_outputs(const CaseLine& line);

}  // namespace opsweep::shrinking
