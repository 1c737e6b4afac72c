// Evaluates and prints conditions.

#include "explain/condition.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <span>
#include <sstream>

#include "explain/condition_words.h"
#include "explain/vocabulary.h"

namespace opsweep {
namespace {

bool is_like(const FactValue& value, const FactValue& wanted) {
  if (wanted.word == kPowerOfTwo) {
    int exponent = 0;
    return std::frexp(value.number, &exponent) == 0.5 && exponent > 0;
  }
  return value == wanted ||
         (is_pattern(wanted.word) &&
          fnmatch(wanted.word.c_str(), value.word.c_str(), FNM_NOESCAPE | FNM_CASEFOLD) == 0);
}

bool is_related(const FactValue& left, Relation relation, std::span<const FactValue> right) {
  switch (relation) {
    case Relation::less: return left.number < right[0].number;
    case Relation::at_most: return left.number <= right[0].number;
    case Relation::greater: return left.number > right[0].number;
    case Relation::at_least: return left.number >= right[0].number;
    default:
      return std::ranges::any_of(right, [&](const auto& one) { return is_like(left, one); }) ==
             (relation == Relation::equal);
  }
}

bool remainder_is_related(const FactValue& left, double divisor, Relation relation,
                          std::span<const FactValue> right) {
  const double remainder = left.number - divisor * std::floor(left.number / divisor);
  return !std::isnan(remainder) && is_related({.number = remainder}, relation, right);
}

std::string spell(const FactValue& value) {
  std::string text = value.to_string();
  const bool is_list = text.starts_with('[') && text.find(']') == text.size() - 1;
  if (is_list || text.find_first_of(kWordEnds) == std::string::npos) return text;
  return (std::ostringstream() << std::quoted(text)).str();
}

}  // namespace

bool Term::holds(const FactValue& value) const {
  if (divisor == 0) return is_related(value, relation, values);
  return remainder_is_related(value, static_cast<double>(divisor), relation, values);
}

bool Term::holds(const FactValue& value, const FactValue& second) const {
  if (divisor_fact) return remainder_is_related(value, second.number, relation, values);
  return is_related(value, relation, {&second, 1});
}

bool Term::holds(const CaseFacts& facts) const {
  const std::optional<Fact>& second = other ? other : divisor_fact;
  const std::vector<FactValue> seconds = second ? facts.of(*second) : std::vector<FactValue>();
  return std::ranges::any_of(facts.of(fact), [&](const FactValue& value) {
    if (!second) return holds(value);
    return std::ranges::any_of(seconds, [&](const FactValue& each) { return holds(value, each); });
  });
}

bool Term::holds_at(double input) const {
  return holds(element_value(fact.name == kElementMagnitude ? std::abs(input) : input));
}

Term Term::opposite() const {
  using enum Relation;
  constexpr std::array kOpposites{unequal, equal, at_least, greater, at_most, less};
  Term result = *this;
  result.relation = kOpposites.at(static_cast<std::size_t>(relation));
  return result;
}

std::string Term::to_string() const {
  std::string left = fact.to_string();
  if (divisor != 0) left += fmt::format(" % {}", divisor);
  if (divisor_fact) left += " % " + divisor_fact->to_string();
  if (values.size() > 1) {
    std::vector<std::string> words;
    std::ranges::transform(values, std::back_inserter(words), spell);
    return fmt::format("{} {} {{{}}}", left, relation == Relation::equal ? "in" : "not in",
                       fmt::join(words, ", "));
  }
  return fmt::format("{} {} {}", left, kRelationSigns.at(static_cast<std::size_t>(relation)),
                     other ? other->to_string() : spell(values.at(0)));
}

Condition Condition::all_of(const std::vector<Term>& terms) {
  Condition all;
  for (const Term& term : terms) all.parts.push_back({Form::term, {}, term});
  return terms.size() == 1 ? all.parts[0] : all;
}

std::optional<bool> Condition::decide(
    const std::function<std::optional<bool>(const Term&)>& of_term) const {
  if (form == Form::term) return of_term(term);
  std::optional<bool> result = form != Form::any;
  for (const Condition& part : parts) {
    const std::optional<bool> verdict = part.decide(of_term);
    if (verdict && form == Form::negation) return !*verdict;
    if (verdict == (form == Form::any)) return verdict;
    if (!verdict) result.reset();
  }
  return result;
}

bool Condition::holds(const CaseFacts& facts) const {
  return decide([&](const Term& each) {
           return each.fact.is_of_element() ? std::nullopt : std::optional(each.holds(facts));
         })
      .value_or(true);
}

std::optional<bool> Condition::holds_for_operator(std::string_view op) const {
  return decide([&](const Term& each) -> std::optional<bool> {
    if (each.fact.name != "op" || each.other) return std::nullopt;
    return each.holds(FactValue{std::string(op)});
  });
}

std::vector<Term> Condition::terms() const {
  if (form == Form::term) return {term};
  std::vector<Term> all;
  for (const Condition& part : parts) std::ranges::move(part.terms(), std::back_inserter(all));
  return all;
}

bool Condition::names_elements() const {
  return std::ranges::any_of(facts(), &Fact::is_of_element);
}

std::vector<Fact> Condition::facts() const {
  std::vector<Fact> all;
  const auto add = [&](const std::optional<Fact>& fact) {
    if (fact && std::ranges::count(all, *fact) == 0) all.push_back(*fact);
  };
  if (form == Form::term) {
    std::ranges::for_each(std::array{std::optional(term.fact), term.divisor_fact, term.other}, add);
  }
  for (const Condition& part : parts) std::ranges::for_each(part.facts(), add);
  return all;
}

std::string Condition::to_string() const {
  if (form == Form::term) return term.to_string();
  if (parts.empty()) return "always";
  std::vector<std::string> texts;
  for (const Condition& part : parts) {
    const bool binds_tighter = part.parts.empty() || part.form == Form::negation ||
                               (form == Form::any && part.form == Form::all);
    texts.push_back(binds_tighter ? part.to_string() : "(" + part.to_string() + ")");
  }
  if (form == Form::negation) return "not " + texts[0];
  return fmt::format("{}", fmt::join(texts, form == Form::all ? " and " : " or "));
}

}  // namespace opsweep
