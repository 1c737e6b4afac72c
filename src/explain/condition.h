#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "explain/vocabulary.h"

/// The language in which `explain` prints causes and rules name cases. docs/reference/explain.md
/// has it.
namespace opsweep {

inline constexpr std::size_t kLongestCondition = 16384;
inline constexpr int kDeepestCondition = 32;

/// Equality takes a set of values, so it covers `in` and `not in` too.
enum class Relation : std::uint8_t { equal, unequal, less, at_most, greater, at_least };

/// One comparison, such as `width % 32 != 0`, `dtype in {f16, bf16}` or `shards < cores`. It never
/// holds for a case that lacks one of its facts, and for a group it holds if it does for a member.
struct Term {
  Fact fact;
  Relation relation = Relation::equal;
  /// The right side is these values, or else `other`.
  std::vector<FactValue> values;
  std::optional<Fact> other;
  /// The left side is the remainder by one of these, if one is set.
  std::int64_t divisor = 0;
  std::optional<Fact> divisor_fact;

  [[nodiscard]] bool holds(const CaseFacts& facts) const;
  /// For a term that names one fact.
  [[nodiscard]] bool holds(const FactValue& value) const;
  /// For a term about an element, where its input has this value.
  [[nodiscard]] bool holds_at(double input) const;
  /// For a term that names two facts, with the value of the second.
  [[nodiscard]] bool holds(const FactValue& value, const FactValue& second) const;

  /// The term with the opposite relation.
  [[nodiscard]] Term opposite() const;
  [[nodiscard]] std::string to_string() const;
  bool operator==(const Term&) const = default;
};

struct Condition {
  enum class Form : std::uint8_t { all, any, negation, term };

  /// With no parts, `all` is the condition `always`.
  Form form = Form::all;
  std::vector<Condition> parts;
  Term term;

  /// Throws Error, with the column and a suggestion.
  static Condition parse(std::string_view text, const Vocabulary& vocabulary);
  static Condition all_of(const std::vector<Term>& terms);

  /// `of_term` may leave a term open. Nothing if that leaves the whole open.
  [[nodiscard]] std::optional<bool> decide(
      const std::function<std::optional<bool>(const Term&)>& of_term) const;
  /// Whether it holds for the case, or would for some values of its inputs.
  [[nodiscard]] bool holds(const CaseFacts& facts) const;
  /// Whether it holds for the cases of an operator, if the name alone decides that.
  [[nodiscard]] std::optional<bool> holds_for_operator(std::string_view op) const;
  /// Each fact that it names, once.
  [[nodiscard]] std::vector<Fact> facts() const;
  [[nodiscard]] std::vector<Term> terms() const;
  /// Whether it names the values of an input, and so tells some elements of a case from others.
  [[nodiscard]] bool names_elements() const;

  /// Parses to an equal condition.
  [[nodiscard]] std::string to_string() const;
  bool operator==(const Condition&) const = default;
};

}  // namespace opsweep
