#pragma once

#include <optional>
#include <string_view>

#include "triage/facts.h"

/// The facts that some operator has, and the values that each can take.
namespace opsweep {

/// Reads any letter case.
std::optional<Fact> find_fact(std::string_view name);

/// Throws Error, with a suggestion, if no operator has such a fact.
Fact parse_fact(std::string_view name);

/// Whether its values can be ordered.
bool is_number(const Fact& fact);

/// Empty for a key of the case line.
std::string_view meaning_of(const Fact& fact);

/// Whether a word has a wildcard, `*` or `?`.
bool is_pattern(std::string_view word);

/// A value of the fact in its one spelling, or a pattern. Throws Error if it has no such value.
FactValue parse_fact_value(const Fact& fact, std::string_view text);

}  // namespace opsweep
