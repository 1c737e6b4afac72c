//   condition := conjunction {"or" conjunction}
//   conjunction := factor {"and" factor}
//   factor := "not" factor | "(" condition ")" | "always" | term
//   term := FACT ["%" (NUMBER | FACT)] (SIGN (VALUE | FACT) | ["not"] "in" "{" VALUE,... "}")
//   FACT := NAME | "abs" "(" INPUT ")"

#include <fmt/format.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "case/case_line.h"
#include "explain/condition.h"
#include "explain/condition_words.h"
#include "explain/vocabulary.h"
#include "support/text.h"

namespace opsweep {
namespace {

class ConditionParser {
 public:
  ConditionParser(std::string_view text, const Vocabulary& vocabulary)
      : text_(text), vocabulary_(vocabulary) {}

  Condition parse() && {
    Condition condition = joined(Condition::Form::any, 0);
    skip_spaces();
    if (at_ < text_.size()) fail_expecting("'and', 'or' or the end");
    return condition;
  }

 private:
  // Blames the word or sign that was looked at last.
  [[noreturn]] void fail(std::string_view message) const {
    throw Error(fmt::format("column {}: {}", start_ + 1, message));
  }

  [[noreturn]] void fail_expecting(std::string_view wanted) {
    constexpr std::size_t kLongestShown = 40;
    const std::size_t length = std::clamp<std::size_t>(next_word().size(), 1, kLongestShown);
    if (at_ == text_.size()) fail(fmt::format("expected {}, but the condition ends", wanted));
    fail(fmt::format("expected {}, but found '{}'", wanted, text_.substr(at_, length)));
  }

  template <class Action>
  auto placed(const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  void skip_spaces() {
    start_ = at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
  }

  std::string_view next_word() {
    skip_spaces();
    return text_.substr(at_, text_.find_first_of(kWordEnds, at_) - at_);
  }

  bool take_sign(std::string_view sign) {
    skip_spaces();
    if (!text_.substr(at_).starts_with(sign)) return false;
    at_ += sign.size();
    return true;
  }

  bool take_keyword(std::string_view keyword) {
    if (lower_case(next_word()) != keyword) return false;
    at_ += keyword.size();
    return true;
  }

  std::string take_word(std::string_view wanted) {
    const std::string_view word = next_word();
    if (word.empty()) fail_expecting(wanted);
    at_ += word.size();
    return std::string(word);
  }

  // A word, text in quotes, or literal inputs in brackets.
  std::string take_value() {
    if (take_sign("\"") || take_sign("'")) {
      std::istringstream stream{std::string(text_.substr(start_))};
      std::string value;
      if (!(stream >> std::quoted(value, text_[start_]))) fail("the quote is not closed");
      at_ = start_ + static_cast<std::size_t>(stream.tellg());
      return value;
    }
    if (!take_sign("[")) return take_word("a value");
    at_ = text_.find(']', at_) + 1;
    if (at_ == 0) fail("[ is not closed");
    return std::string(text_.substr(start_, at_ - start_));
  }

  Condition joined(Condition::Form form, int depth) {
    const bool is_any = form == Condition::Form::any;
    Condition whole{form};
    do {
      whole.parts.push_back(is_any ? joined(Condition::Form::all, depth) : factor(depth));
    } while (take_keyword(is_any ? "or" : "and"));
    return whole.parts.size() == 1 ? std::move(whole.parts[0]) : std::move(whole);
  }

  Condition factor(int depth) {
    if (depth > kDeepestCondition) {
      fail(fmt::format("the condition nests past the limit of {} levels", kDeepestCondition));
    }
    if (take_keyword("always")) return {};
    if (take_keyword("not")) return {Condition::Form::negation, {factor(depth + 1)}};
    if (!take_sign("(")) return {Condition::Form::term, {}, term()};
    Condition inner = joined(Condition::Form::any, depth + 1);
    if (!take_sign(")")) fail_expecting("'and', 'or' or ')'");
    return inner;
  }

  Fact fact() {
    const std::string name = take_word("a fact such as dtype");
    const std::size_t name_start = start_;
    if (lower_case(name) != kElementMagnitude || !take_sign("(")) {
      start_ = name_start;
      return placed([&] { return vocabulary_.parse(name); });
    }
    const std::string input = take_word("an input such as x");
    Fact magnitude = placed([&] { return vocabulary_.element_fact(input, true); });
    if (!take_sign(")")) fail_expecting("')'");
    return magnitude;
  }

  Term term() {
    Term term{fact()};
    if (take_sign("%")) read_divisor(term);
    const bool is_negated = take_keyword("not");
    if (take_keyword("in")) {
      term.relation = is_negated ? Relation::unequal : Relation::equal;
      read_set(term);
    } else if (is_negated) {
      fail_expecting("'in'");
    } else {
      term.relation = relation();
      if (term.relation >= Relation::less) require_number(term.fact);
      read_right_side(term);
    }
    return term;
  }

  void require_number(const Fact& fact) const {
    if (!vocabulary_.is_number(fact)) fail(fact.to_string() + " is not a number; use =, != or in");
  }

  void read_divisor(Term& term) {
    if (term.fact.is_of_element()) fail("the values of an input have no remainder; give a range");
    require_number(term.fact);
    const std::string word = take_word("a divisor");
    term.divisor_fact = vocabulary_.find(word);
    if (term.divisor_fact) return require_number(*term.divisor_fact);
    term.divisor = placed([&] { return parse_integer(word); });
    if (term.divisor < 1) fail("a divisor must be above zero");
  }

  Relation relation() {
    if (take_sign("==")) return Relation::equal;
    // Backwards, so that <= is tried before <.
    for (std::size_t i = kRelationSigns.size(); i-- > 0;) {
      if (take_sign(kRelationSigns.at(i))) return static_cast<Relation>(i);
    }
    fail_expecting("=, !=, <, <=, >, >= or in");
  }

  static bool has_divisor(const Term& term) { return term.divisor != 0 || term.divisor_fact; }

  [[nodiscard]] FactValue value_for(const Term& term, const std::string& text) const {
    if (term.relation < Relation::less && !has_divisor(term))
      return vocabulary_.parse_value(term.fact, text);
    const double number = parse_real(text);
    if (std::isnan(number)) throw Error("nan has no place in an order");
    return {.number = number};
  }

  [[nodiscard]] bool is_value_of(const Fact& fact, const std::string& text) const {
    try {
      static_cast<void>(vocabulary_.parse_value(fact, text));
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  // `height` is a value in `shard = height`, and a fact in `width = height`.
  void read_right_side(Term& term) {
    const std::string text = take_value();
    const bool takes_number = has_divisor(term) || term.fact.is_of_element();
    const std::optional<Fact> other = takes_number ? std::nullopt : vocabulary_.find(text);
    if (other && (other->name == term.fact.name ||
                  (vocabulary_.is_number(term.fact) && vocabulary_.is_number(*other) &&
                   !is_value_of(term.fact, text)))) {
      term.other = other;
    } else {
      term.values = {placed([&] { return value_for(term, text); })};
    }
  }

  void read_set(Term& term) {
    const std::string_view close = take_sign("{")   ? "}"
                                   : take_sign("[") ? "]"
                                   : take_sign("(") ? ")"
                                                    : "";
    if (close.empty()) fail_expecting("a set such as {f16, bf16}");
    do {
      const std::string text = take_value();
      term.values.push_back(placed([&] { return value_for(term, text); }));
    } while (take_sign(","));
    if (!take_sign(close)) fail_expecting(fmt::format("',' or '{}'", close));
  }

  std::string_view text_;
  const Vocabulary& vocabulary_;
  std::size_t at_ = 0;
  std::size_t start_ = 0;
};

}  // namespace

Condition Condition::parse(std::string_view text, const Vocabulary& vocabulary) {
  if (text.size() > kLongestCondition) {
    throw Error(fmt::format("the condition is past the limit of {} bytes", kLongestCondition));
  }
  return ConditionParser(with_plain_spaces(text), vocabulary).parse();
}

}  // namespace opsweep
