#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "case/case.h"
#include "case/case_line.h"
#include "execute/verdict.h"

/// Smaller problems and simpler settings than those of a valid case.
namespace opsweep::shrinking {

/// The boldest first. Some may be invalid, or mean the same as the case.
using Candidates = std::vector<CaseLine>;

/// Nothing for a line that is refused or invalid.
std::optional<Case> valid_case(const Operator& op, const CaseLine& line);

inline CaseLine line_of(const Case& subject) { return CaseLine::parse(subject.line); }
/// Empty if the line lacks the key.
std::string value_of(const CaseLine& line, std::string_view key);
/// An empty value removes the key.
CaseLine with(CaseLine line, const std::string& key, const std::string& value);
/// Without the properties from `first` up to but without `end`, of any operand.
CaseLine without_properties(const Operator& op, CaseLine line, Property first,
                            std::optional<Property> end);

/// Whether some input has the dimension, or indexes it. The others follow from those.
bool is_free(const Problem& problem, DimId dim);
/// With another extent of one dimension, in every input that has it in full.
CaseLine with_extent(const Case& subject, DimId dim, std::int64_t extent);

/// With a new first dimension, in every input that has all the others.
CaseLine with_leading_dimension(const Case& subject, std::int64_t extent);

/// Whether less of it is simpler, whatever its default is.
bool holds_sizes(const Key& key);

/// The one call of an exhaustive case that its verdict names.
Candidates failing_slice(const Case& subject, const Verdict& verdict);
Candidates fewer_dimensions(const Case& subject);
Candidates shorter_dimension(const Case& subject, DimId dim);
/// Whole groups of keys at once, since one alone may be needed by another.
Candidates plainer_placements(const Case& subject);
Candidates simpler_setting(const Case& subject, const std::string& name);
Candidates fewer_outputs(const Case& subject);

}  // namespace opsweep::shrinking
