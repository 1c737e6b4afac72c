#pragma once

#include <cstddef>
#include <string>

#include "sweep/verdict.h"
#include "triage/shrink_settings.h"

/// Literal input values for a canonical line, then fewer and rounder ones.
namespace opsweep::shrinking {

/// Every element has the inputs of the verdict's worst one, if that shows them all.
Candidates pinned_to_worst(const CaseLine& line, const Verdict& verdict);

/// One for the operator's first parameter, which scales, and zero or else one for the others.
Candidates neutral_parameter(const CaseLine& line, const std::string& input);

/// Parts of the inputs along one axis, with their values as literals.
Candidates cropped(const CaseLine& line, std::size_t axis, const Verdict& verdict);

/// The same inputs as literals, if they are few.
Candidates spelt_out(const CaseLine& line);

/// One value throughout, or fewer digits in every literal.
Candidates rounder_input(const CaseLine& line, const std::string& input);

/// How many of the input's literals are worth making rounder one by one.
std::size_t literal_count(const CaseLine& line, const std::string& input);
Candidates rounder_literal(const CaseLine& line, const std::string& input, std::size_t index);

}  // namespace opsweep::shrinking
