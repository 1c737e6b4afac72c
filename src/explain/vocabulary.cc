#include "explain/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "explain/condition_words.h"
#include "support/text.h"
#include "tensor/npy.h"

namespace opsweep {
namespace {

const OperandFact* find_among(std::span<const OperandFact> facts, std::string_view name) {
  const auto found = std::ranges::find(facts, name, &OperandFact::name);
  return found == facts.end() ? nullptr : &*found;
}

const OperandFact* find_listed(std::string_view name) {
  const OperandFact* listed = find_among(operand_facts(), name);
  return listed != nullptr ? listed : find_among(whole_case_facts(), name);
}

Fact split_name(std::string_view typed) {
  const std::string name = lower_case(typed);
  const std::size_t dot = name.find('.');
  if (dot == std::string::npos || dot == 0 || name.starts_with(kCasePrefix)) return {"", name};
  return {name.substr(0, dot), name.substr(dot + 1)};
}

}  // namespace

Vocabulary::Vocabulary(Registry operators) : operators_(std::move(operators)) {
  for (const std::string_view group : {kAnyOperand, kAllInputs, kAllOutputs, kAllParameters}) {
    operands_.emplace(group);
  }
  for (const auto& op : operators_.all()) {
    const Signature& signature = op->signature();
    for (const std::string& key : keys_of(*op)) {
      const bool is_whole =
          key.starts_with(kCasePrefix) && !find_property(signature, bare_key(key));
      names_.emplace(is_whole ? key : bare_key(key));
    }
    for (const DimSpec& dim : signature.dims) dimensions_.insert(dim.name);
    for (const Input& input : signature.inputs) operands_.insert(*inputs_.insert(input.name).first);
    for (const Output& output : signature.outputs) operands_.insert(output.name);
    for (const Attribute& attribute : signature.attributes) {
      (attribute.choices.empty() ? may_be_unset_ : choice_keys_).insert(attribute.name);
      if (attribute.type == AttributeType::real || attribute.is_integer())
        numeric_keys_.insert(attribute.name);
      if (attribute.type == AttributeType::size)
        size_attributes_.emplace(attribute.name, attribute.name);
      for (const std::string& entry : entry_names(attribute)) {
        size_attributes_.emplace(entry, attribute.name);
        numeric_keys_.insert(*names_.insert(entry).first);
      }
    }
    for (const InputKey& key : signature.input_keys) {
      if (input_key(key.name) == nullptr) input_keys_.push_back(&key);
    }
  }
  const std::span<const OperandFact> general = opsweep::operand_facts();
  operand_facts_.assign(general.begin(), general.begin() + kPropertyKeys.size());
  for (const InputKey* key : input_keys_) operand_facts_.push_back({key->name, key->is_number});
  operand_facts_.insert(operand_facts_.end(), general.begin() + kPropertyKeys.size(),
                        general.end());
  for (const OperandFact& fact : whole_case_facts()) names_.emplace(fact.name);
  for (const OperandFact& fact : operand_facts_) names_.emplace(fact.name);
}

const InputKey* Vocabulary::input_key(std::string_view name) const {
  const auto found = std::ranges::find(input_keys_, name, &InputKey::name);
  return found == input_keys_.end() ? nullptr : *found;
}

// The exact spelling comes first, since one operator may have a dimension N and another an n.
std::optional<Fact> Vocabulary::find(std::string_view name) const {
  if (dimensions_.contains(name)) return Fact{"", std::string(name)};
  Fact fact = split_name(name);
  if (!fact.operand.empty()) {
    const bool exists =
        operands_.contains(fact.operand) && find_among(operand_facts_, fact.name) != nullptr;
    return exists ? std::optional(fact) : std::nullopt;
  }
  if (names_.contains(fact.name)) return fact;
  const auto dim = std::ranges::find(dimensions_, fact.name, lower_case);
  return dim == dimensions_.end() ? std::nullopt : std::optional(Fact{"", *dim});
}

Fact Vocabulary::parse(std::string_view name) const {
  if (std::optional<Fact> fact = find(name)) return *fact;
  const Fact typed = split_name(name);
  if (typed.is_of_element()) return element_fact(typed.operand, typed.name == kElementMagnitude);
  if (typed.operand.empty() && inputs_.contains(typed.name)) return element_fact(typed.name, false);
  if (typed.operand.empty())
    throw Error(unknown_name("fact", name, std::vector(names_.begin(), names_.end())));
  if (!operands_.contains(typed.operand)) {
    throw Error(
        unknown_name("operand", typed.operand, std::vector(operands_.begin(), operands_.end())));
  }
  std::vector<std::string> names;
  names.reserve(operand_facts_.size());
  for (const OperandFact& fact : operand_facts_) names.emplace_back(fact.name);
  throw Error(unknown_name("fact of an operand", typed.name, names));
}

// A name such as `b` or `weight` is that of the scalar which may stand for the input.
Fact Vocabulary::element_fact(std::string_view input, bool is_magnitude) const {
  const std::string name = lower_case(input);
  if (!inputs_.contains(name))
    throw Error(unknown_name("input", input, std::vector(inputs_.begin(), inputs_.end())));
  if (is_magnitude) return {name, std::string(kElementMagnitude)};
  return {name, std::string(kElementValue), !find(name)};
}

bool Vocabulary::is_number(const Fact& fact) const {
  if (fact.is_of_element() || is_dimension(fact) ||
      (fact.operand.empty() && numeric_keys_.contains(fact.name)))
    return true;
  const OperandFact* listed = find_among(operand_facts_, fact.name);
  if (listed == nullptr) listed = find_listed(fact.name);
  return listed != nullptr && listed->is_number;
}

bool Vocabulary::is_count(const Fact& fact) const {
  return is_dimension(fact) || is_size_attribute(fact) || !meaning_of(fact).empty();
}

const std::string& Vocabulary::key_of(const Fact& fact) const {
  return is_size_attribute(fact) ? size_attributes_.at(fact.name) : fact.name;
}

// As the first operator that takes the value spells it.
std::string Vocabulary::spell_as_key(const std::string& key, std::string_view text) const {
  std::string refusal;
  for (const auto& op : operators_.all()) {
    if (!has_key(*op, key)) continue;
    try {
      const auto [spelt_key, value] = normalise(*op, key, text);
      if (spelt_key == key) return value;
      refusal = fmt::format("write this as {} = {}", spelt_key, value);
    } catch (const Error& error) {
      if (refusal.empty()) refusal = error.what();
    }
  }
  throw Error(refusal);
}

std::string_view meaning_of(const Fact& fact) {
  const OperandFact* listed = find_listed(fact.name);
  return listed != nullptr ? listed->meaning : "";
}

FactValue element_value(double number) {
  return std::isnan(number) ? FactValue{"nan"} : FactValue{.number = number};
}

bool is_pattern(std::string_view word) {
  return word.find_first_of("*?") != std::string_view::npos;
}

FactValue Vocabulary::parse_value(const Fact& fact, std::string_view text) const {
  if (text.empty()) throw Error("the value is missing");
  if (fact.is_of_element()) return element_value(parse_real(text));
  const std::string word = lower_case(text);
  if (fact.name == "op") {
    // Only the replay of a trace has ATen's operators, and which ones depends on the model.
    if (!word.starts_with("aten_")) static_cast<void>(operators_.match(word));
    return {word};
  }
  if (fact.name == "contiguous" || fact.name == "present") return {parse_flag(text) ? "yes" : "no"};
  if (is_pattern(text) && !is_number(fact)) return {std::string(text)};
  // A file need not exist for a condition to name it.
  if ((fact.name == "input" || fact.name == "case") && mentions_npy(text)) {
    return {std::string(text)};
  }
  if (fact.name == "case") return {parse_case(text, operators_).line};
  if (fact.name == "placement") return {word};
  if (fact.name == "alias" && !fact.operand.empty()) {
    if (word == kUnset || operands_.contains(word)) return {word};
    throw Error(unknown_name("operand", word, std::vector(operands_.begin(), operands_.end())));
  }
  if (word == "unset" && may_be_unset_.contains(fact.name)) return {word};
  if (choice_keys_.contains(fact.name) && std::isalpha(static_cast<unsigned char>(text[0])) != 0)
    return {spell_as_key(fact.name, text)};
  if (is_dimension(fact) || !meaning_of(fact).empty() || key_of(fact) != fact.name) {
    if (word == kPowerOfTwo) return {word};
    return {.number = static_cast<double>(parse_integer(text))};
  }
  return {spell_as_key(fact.name, text)};
}

}  // namespace opsweep
