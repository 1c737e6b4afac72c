#include "triage/rule_drafts.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "triage/known_rules.h"

namespace opsweep {
namespace {

// Of the failures that no condition fits.
constexpr std::int64_t kMostCasesListed = 200;

std::string toml_text(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string toml_comment(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, ' ');
  return "# " + text + '\n';
}

std::string draft_rule(const Cause& cause, const Condition& when, const std::string& advice) {
  std::vector<std::string> kinds;
  kinds.reserve(cause.kinds.size());
  for (const auto& [kind, count] : cause.kinds)
    kinds.push_back(fmt::format("\"{}\"", to_string(kind)));
  const std::string listed = fmt::format("{}", fmt::join(kinds, ", "));
  std::string text = fmt::format("[[rule]]\nwhen = {}\nkind = {}\nreason = \"{}: say why\"\n",
                                 toml_text(when.to_string()),
                                 kinds.size() == 1 ? listed : "[" + listed + "]", kDraftMark);
  if (std::isfinite(cause.worst_error) && cause.kinds.begin()->first >= Kind::value) {
    text +=
        fmt::format("# max_error = {:.1e}  # twice the worst in this run\n", 2 * cause.worst_error);
  }
  return text + advice;
}

// A condition that held for operators with no failure would hide their future ones.
Condition narrowed(const Cause& cause) {
  if (std::ranges::count(cause.condition.facts(), Fact{"", "op"}) > 0) return cause.condition;
  Term operators{{"", "op"}};
  for (const auto& [name, count] : cause.operators) operators.values.push_back({name});
  std::vector<Term> terms{operators};
  if (cause.condition.form == Condition::Form::term) terms.push_back(cause.condition.term);
  for (const Condition& part : cause.condition.parts) terms.push_back(part.term);
  return Condition::all_of(terms);
}

std::string draft_listing(const Cause& cause, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    const Term is_case{{"", "case"}, Relation::equal, {{line}}};
    text += '\n' + draft_rule(cause, Condition::all_of({is_case}), "");
  }
  return text;
}

}  // namespace

std::string draft_known_rules(
    const RunRecord& run, const std::vector<Cause>& causes,
    const std::function<std::vector<std::string>(const Cause&)>& lines_of) {
  std::string text = fmt::format(
      "# Drafted from run {}. Check that each rule is as narrow as its fault, and write its "
      "reason.\n\n"
      "backend = {}\n",
      run.id, toml_text(run.backend));
  if (const auto numbers = version_numbers(run.backend_version)) {
    text += fmt::format("# version = \"{}\"\n", fmt::join(*numbers, "."));
  }
  if (run.profile != to_string(Profile::standard))
    text += "profile = " + toml_text(run.profile) + '\n';
  for (const Cause& cause : causes) {
    text +=
        '\n' + toml_comment(fmt::format("{} failed, such as: {}", cause.count(), cause.example));
    if (cause.fit != Fit::none) {
      const std::string advice = fmt::format(
          "# sometimes = true  # or narrow it: {} cases that match pass, and would be `fixed`\n",
          cause.matching.passed);
      text += draft_rule(cause, narrowed(cause), cause.fit == Fit::partial ? advice : "");
    } else if (cause.count() <= kMostCasesListed) {
      text += "# No condition fits them, so each has a rule of its own.\n" +
              draft_listing(cause, lines_of(cause));
    } else {
      text += "# No condition fits them, and they are too many to list.\n";
    }
  }
  return text;
}

}  // namespace opsweep
