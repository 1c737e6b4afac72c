#include "report/cause_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "explain/vocabulary.h"
#include "report/table.h"
#include "support/shell.h"

namespace opsweep {
namespace {

constexpr std::size_t kMostOperatorsNamed = 4;

std::string count_of_failures(std::int64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "failure" : "failures");
}

std::string joined_terms(const std::vector<Term>& terms, std::string_view separator) {
  std::vector<std::string> texts;
  std::ranges::transform(terms, std::back_inserter(texts), &Term::to_string);
  return fmt::format("{}", fmt::join(texts, separator));
}

std::string kinds_of(const Cause& cause) {
  if (cause.kinds.size() == 1) return std::string(to_string(cause.kinds.begin()->first));
  std::vector<std::string> kinds;
  kinds.reserve(cause.kinds.size());
  for (const auto& [kind, count] : cause.kinds)
    kinds.push_back(fmt::format("{} {}", count, to_string(kind)));
  return fmt::format("{}", fmt::join(kinds, ", "));
}

bool names_operator(const Cause& cause) {
  return std::ranges::count(cause.condition.facts(), Fact{"", "op"}) > 0;
}

std::string counts_of(const Cause& cause) {
  const auto [failed, passed] = cause.matching;
  const auto [others_failed, others_passed] = cause.others;
  if (cause.fit == Fit::none) {
    return fmt::format(
        "No key or fact sets them apart from the {} cases that pass. They may depend on the "
        "values, on earlier calls or on chance.",
        others_passed);
  }
  std::string text = fmt::format("{} of the {} cases that match fail", failed, failed + passed);
  if (others_failed + others_passed > 0) {
    text += fmt::format(", and {} of the other {}", others_failed, others_failed + others_passed);
  }
  if (cause.overlap > 0)
    text += fmt::format(". Besides these, {} that match have another cause", cause.overlap);
  if (cause.fit == Fit::tentative) return text + ". With so few cases, this may be chance.";
  return text + (passed > failed ? ". This is only part of the trigger." : ".");
}

std::string standing_of(const Cause& cause) {
  const auto [failed, passed] = cause.matching_experiments;
  if (failed + passed == 0) return "Not confirmed: no experiment has tested it.";
  std::string text = fmt::format("{} of {} matching experiments failed", failed, failed + passed);
  if (cause.control_experiments > 0)
    text += fmt::format(", and {} outside the condition passed", cause.control_experiments);
  return fmt::format(
      fmt::runtime(cause.is_confirmed ? "Confirmed: {}."
                                      : "Not confirmed: {}, which does not settle it."),
      text);
}

std::string sentence_of(const Clue& clue, std::int64_t cases) {
  const std::string share = clue.cases < cases
                                ? fmt::format("In {} of {} cases,", clue.cases, cases)
                            : cases == 1 ? "In this case,"
                                         : "In every case,";
  return fmt::format("{} {}{}.", share, clue.claim,
                     clue.detail.empty() ? "" : " (" + clue.detail + ")");
}

std::string format_cause(const Cause& cause, const std::optional<std::string>& options) {
  std::vector<std::string> lines = remarks(cause);
  lines.push_back("Example: " + cause.example);
  lines.push_back("  " + cause.example_reason);
  if (options) {
    for (const char* command : {"check", "shrink"}) {
      lines.push_back(
          fmt::format("$ opsweep {} {} {}", command, shell_word(cause.example), *options));
    }
  }
  std::string text = printable(headline(cause)) + '\n';
  for (const std::string& line : lines) text += "   " + printable(line, "     ") + '\n';
  return text;
}

}  // namespace

std::string headline(const Cause& cause) {
  const std::string failures =
      fmt::format("{} ({})", count_of_failures(cause.count()), kinds_of(cause));
  if (cause.fit == Fit::none) return failures + ": no condition fits";
  const std::vector<Fact> facts = cause.condition.facts();
  if (facts.empty()) return failures + ": every case fails";
  if (facts.size() == 1 && names_operator(cause) && cause.operators.size() == 1 &&
      cause.matching.passed == 0) {
    return fmt::format("{}: every case of {} fails", failures, cause.operators.begin()->first);
  }
  return failures + " when " + cause.when();
}

std::vector<std::string> remarks(const Cause& cause) {
  std::vector<std::string> lines{counts_of(cause)};
  for (const Clue& clue : cause.clues) lines.push_back(sentence_of(clue, cause.count()));
  if (cause.fit != Fit::none) lines.push_back(standing_of(cause));
  if (cause.operators.size() > 1 && !names_operator(cause)) {
    std::vector<std::string> names;
    names.reserve(cause.operators.size());
    for (const auto& [name, count] : cause.operators) names.push_back(name);
    lines.push_back(names.size() > kMostOperatorsNamed
                        ? fmt::format("They are spread over {} operators.", names.size())
                        : fmt::format("They are in {}.", fmt::join(names, ", ")));
  }
  if (!cause.shared.empty())
    lines.push_back("All these failures have " + joined_terms(cause.shared, " and ") + '.');
  if (!cause.alike.empty())
    lines.push_back("In this run, " + joined_terms(cause.alike, " or ") + " would fit as well.");
  return lines;
}

std::string format_causes(const std::vector<Cause>& causes, std::size_t most,
                          const std::optional<std::string>& options) {
  std::string text;
  std::int64_t failures_left = 0;
  for (std::size_t i = 0; i < causes.size(); ++i) {
    if (i < most) text += fmt::format("\n{}. {}", i + 1, format_cause(causes[i], options));
    if (i >= most) failures_left += causes[i].count();
  }
  if (failures_left == 0) return text;
  return text + fmt::format("\nAnd {} more, with {}.\n", causes.size() - most,
                            count_of_failures(failures_left));
}

std::string format_glossary(const std::vector<Cause>& causes) {
  std::map<std::string, std::string_view> meanings;
  for (const Cause& cause : causes) {
    for (const Fact& fact : cause.condition.facts()) {
      if (!meaning_of(fact).empty()) meanings[fact.name] = meaning_of(fact);
    }
  }
  std::string text = meanings.empty() ? "" : "\n";
  for (const auto& [name, meaning] : meanings) text += fmt::format("{}: {}\n", name, meaning);
  return text;
}

}  // namespace opsweep
