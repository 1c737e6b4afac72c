#include "triage/fact_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "support/text.h"
#include "sweep/npy.h"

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

struct Vocabulary {
  std::vector<std::string> names;
  std::vector<std::string> operand_names;
  std::vector<std::string> operands;
  std::set<std::string, std::less<>> numeric_keys{"seed", "warmups", "repeat"};
  std::set<std::string, std::less<>> may_be_unset;

  Vocabulary() {
    std::set<std::string> bare;
    std::set<std::string> prefixes{std::string(kAnyOperand), std::string(kAllInputs),
                                   std::string(kAllOutputs), std::string(kAllParameters)};
    for (const auto& op : operators()) {
      const Signature& signature = op->signature();
      for (const std::string& key : keys_of(signature)) bare.emplace(bare_key(key));
      for (const Input& input : signature.inputs) prefixes.insert(input.name);
      for (const Output& output : signature.outputs) prefixes.insert(output.name);
      for (const Attribute& attribute : signature.attributes) {
        if (attribute.choices.empty()) may_be_unset.insert(attribute.name);
        if (attribute.choices.empty() && attribute.list == ListForm::none)
          numeric_keys.insert(attribute.name);
      }
    }
    for (const OperandFact& fact : whole_case_facts()) bare.emplace(fact.name);
    for (const OperandFact& fact : operand_facts())
      bare.insert(operand_names.emplace_back(fact.name));
    names.assign(bare.begin(), bare.end());
    operands.assign(prefixes.begin(), prefixes.end());
  }
};

const Vocabulary& vocabulary() {
  static const Vocabulary words;
  return words;
}

Fact split_name(std::string_view name) {
  const std::size_t dot = name.find('.');
  if (dot == std::string_view::npos || dot == 0) return {"", lower_case(name)};
  return {lower_case(name.substr(0, dot)), lower_case(name.substr(dot + 1))};
}

// As the first operator that takes the value spells it.
std::string spell_as_key(const std::string& key, std::string_view text) {
  std::string refusal;
  for (const auto& op : operators()) {
    if (!has_key(op->signature(), key)) continue;
    try {
      const auto [spelt_key, value] = normalise(op->signature(), key, text);
      if (spelt_key == key) return value;
      refusal = fmt::format("write this as {} = {}", spelt_key, value);
    } catch (const Error& error) {
      if (refusal.empty()) refusal = error.what();
    }
  }
  throw Error(refusal);
}

std::string spell_switch(std::string_view text) {
  static const NameTable<bool> table(
      "value", {{"yes", true}, {"no", false}, {"true", true}, {"false", false}});
  return std::string(table.name(table.parse(text)));
}

}  // namespace

std::optional<Fact> find_fact(std::string_view name) {
  const Fact fact = split_name(name);
  const Vocabulary& known = vocabulary();
  const bool exists = fact.operand.empty()
                          ? std::ranges::binary_search(known.names, fact.name)
                          : std::ranges::binary_search(known.operands, fact.operand) &&
                                find_among(operand_facts(), fact.name) != nullptr;
  return exists ? std::optional(fact) : std::nullopt;
}

Fact parse_fact(std::string_view name) {
  if (std::optional<Fact> fact = find_fact(name)) return *fact;
  const Fact typed = split_name(name);
  const Vocabulary& known = vocabulary();
  if (typed.operand.empty()) throw Error(unknown_name("fact", name, known.names));
  if (std::ranges::binary_search(known.operands, typed.operand)) {
    throw Error(unknown_name("fact of an operand", typed.name, known.operand_names));
  }
  throw Error(unknown_name("operand", typed.operand, known.operands));
}

bool is_number(const Fact& fact) {
  const OperandFact* listed = find_listed(fact.name);
  return listed != nullptr ? listed->is_number : vocabulary().numeric_keys.contains(fact.name);
}

std::string_view meaning_of(const Fact& fact) {
  const OperandFact* listed = find_listed(fact.name);
  return listed != nullptr ? listed->meaning : "";
}

bool is_pattern(std::string_view word) {
  return word.find_first_of("*?") != std::string_view::npos;
}

FactValue parse_fact_value(const Fact& fact, std::string_view text) {
  if (text.empty()) throw Error("the value is missing");
  const std::string word = lower_case(text);
  if (fact.name == "op") {
    match_operators(word);
    return {word};
  }
  if (fact.name == "contiguous" || fact.name == "present") return {spell_switch(text)};
  if (is_pattern(text) && !is_number(fact)) return {std::string(text)};
  // A file need not exist for a condition to name it.
  if ((fact.name == "input" || fact.name == "case") && mentions_npy(text)) {
    return {std::string(text)};
  }
  if (fact.name == "case") return {parse_case(text).line};
  if (fact.name == "placement") return {word};
  if (!meaning_of(fact).empty()) return {.number = static_cast<double>(parse_integer(text))};
  if (word == "unset" && vocabulary().may_be_unset.contains(fact.name)) return {word};
  return {spell_as_key(fact.name, text)};
}

}  // namespace opsweep
