#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "execute/verdict.h"
#include "shrink/settings.h"

/// Literal input values for a valid case, then fewer and rounder ones.
namespace opsweep::shrinking {

/// Every element has the inputs of the verdict's worst one, if that shows them all.
Candidates pinned_to_worst(const Case& subject, const Verdict& verdict);

/// With these values of one input, which must have a floating type that holds them.
CaseLine with_values(const Case& subject, const std::string& input, std::span<const double> values);

/// One for the operator's first parameter, which scales, and zero or else one for the others.
Candidates neutral_parameter(const Case& subject, const std::string& input);

/// Parts of the inputs along one dimension, with their values as literals.
Candidates cropped(const Case& subject, DimId dim, const Verdict& verdict);

/// The same inputs as literals, if they are few.
Candidates spelt_out(const Case& subject);

/// One value throughout, or fewer digits in every literal.
Candidates rounder_input(const Case& subject, const std::string& input);

/// How many of the input's literals are worth making rounder one by one.
std::size_t literal_count(const Case& subject, const std::string& input);
Candidates rounder_literal(const Case& subject, const std::string& input, std::size_t index);

}  // namespace opsweep::shrinking
