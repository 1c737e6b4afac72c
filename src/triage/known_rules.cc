#include "triage/known_rules.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

#include "store/store.h"
#include "support/files.h"
#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::int64_t kRulesFormat = 1;
constexpr std::uintmax_t kLargestRulesFile = 4 << 20;
constexpr std::size_t kMostRules = 2000;
constexpr std::string_view kPlaceholder = "TODO";
// Of the failures that no condition fits.
constexpr std::int64_t kMostCasesListed = 200;

using Nodes = std::map<std::string, const toml::node*, std::less<>>;

class RulesReader {
 public:
  explicit RulesReader(std::string path) : path_(std::move(path)) {}

  std::vector<KnownRule> read(const toml::table& root) const {
    if (const toml::node* format = root.get("format");
        format != nullptr && format->value_exact<std::int64_t>() != kRulesFormat) {
      fail(*format, fmt::format("this version of opsweep reads format {}", kRulesFormat));
    }
    const Nodes shared = nodes_of(root, {"format", "backend", "version", "profile", "rule"});
    KnownRule defaults;
    read_scope(shared, defaults);
    if (!shared.contains("rule")) return {};
    const toml::node& list = *shared.at("rule");
    if (!list.is_array_of_tables()) fail(list, "each rule starts with a line [[rule]]");
    if (list.as_array()->size() > kMostRules) {
      fail(list, fmt::format("the file is past the limit of {} rules", kMostRules));
    }
    std::vector<KnownRule> rules;
    for (const toml::node& node : *list.as_array()) rules.push_back(read_rule(node, defaults));
    return rules;
  }

 private:
  [[nodiscard]] std::string place(const toml::node& node) const {
    return fmt::format("{}:{}", path_, node.source().begin.line);
  }

  [[noreturn]] void fail(const toml::node& node, std::string_view message) const {
    throw Error(fmt::format("{}: {}", place(node), message));
  }

  [[nodiscard]] Nodes nodes_of(const toml::table& table,
                               const std::vector<std::string>& keys) const {
    Nodes nodes;
    for (const auto& [typed, node] : table) {
      std::string key = lower_case(typed.str());
      if (key == "rules" || key == "kinds" || key == "backends" || key == "versions")
        key.pop_back();
      if (std::ranges::count(keys, key) == 0) fail(node, unknown_name("key", typed.str(), keys));
      if (!nodes.emplace(key, &node).second) fail(node, key + " is given twice");
    }
    return nodes;
  }

  // Gives `read` the value of the key, if it is there, and places its errors.
  template <class Read>
  void with(const Nodes& nodes, std::string_view key, const Read& read) const {
    const auto found = nodes.find(key);
    if (found == nodes.end()) return;
    try {
      read(*found->second);
    } catch (const Error& error) {
      fail(*found->second, fmt::format("{}: {}", key, error.what()));
    }
  }

  static std::string text_of(const toml::node& node) {
    if (!node.is_string()) throw Error("expected text in quotes");
    const std::string_view text = trim(node.as_string()->get());
    if (text.empty()) throw Error("the text is empty");
    return std::string(text);
  }

  static std::vector<std::string> texts_of(const toml::node& node) {
    if (!node.is_array()) return {text_of(node)};
    std::vector<std::string> texts;
    for (const toml::node& each : *node.as_array()) texts.push_back(text_of(each));
    if (texts.empty()) throw Error("the list is empty");
    return texts;
  }

  static bool switch_of(const toml::node& node) {
    if (!node.is_boolean()) throw Error("expected true or false");
    return node.as_boolean()->get();
  }

  static double error_limit_of(const toml::node& node) {
    const double limit = node.is_number() ? node.value_or(0.0) : 0;
    if (!(limit > 0 && std::isfinite(limit))) {
      throw Error("expected a number above zero, which is a multiple of the bound");
    }
    return limit;
  }

  static std::string reason_of(const toml::node& node) {
    std::string reason = text_of(node);
    if (reason.starts_with(kPlaceholder)) {
      throw Error("this rule is still a draft; review it, and say why these cases fail");
    }
    return reason;
  }

  void read_scope(const Nodes& nodes, KnownRule& rule) const {
    using Node = const toml::node&;
    with(nodes, "backend", [&](Node node) { rule.backends = texts_of(node); });
    with(nodes, "version", [&](Node node) { rule.versions.emplace(text_of(node)); });
    with(nodes, "profile", [&](Node node) { rule.profile = parse_profile(text_of(node)); });
  }

  [[nodiscard]] KnownRule read_rule(const toml::node& table, KnownRule rule) const {
    using Node = const toml::node&;
    const Nodes nodes =
        nodes_of(*table.as_table(), {"backend", "version", "profile", "when", "kind", "max_error",
                                     "sometimes", "skip", "reason", "link"});
    rule.place = place(table);
    read_scope(nodes, rule);
    with(nodes, "when", [&](Node node) { rule.when = Condition::parse(text_of(node)); });
    with(nodes, "kind", [&](Node node) {
      std::ranges::transform(texts_of(node), std::back_inserter(rule.kinds), parse_kind);
    });
    with(nodes, "max_error", [&](Node node) { rule.max_error = error_limit_of(node); });
    with(nodes, "sometimes", [&](Node node) { rule.sometimes = switch_of(node); });
    with(nodes, "skip", [&](Node node) { rule.skips = switch_of(node); });
    with(nodes, "reason", [&](Node node) { rule.reason = reason_of(node); });
    with(nodes, "link", [&](Node node) { rule.link = text_of(node); });

    const auto need = [&](bool is_there, std::string_view example) {
      if (!is_there) fail(table, fmt::format("this rule needs a line such as {}", example));
    };
    need(!rule.backends.empty(), R"(backend = "torch")");
    need(nodes.contains("when"), R"(when = "op = elu_bw and dtype = f16")");
    need(!rule.kinds.empty() || rule.skips, R"(kind = "value")");
    need(!rule.reason.empty(), R"(reason = "the square overflows")");
    if (rule.skips && (rule.max_error || rule.sometimes)) {
      fail(table, "a skipped case does not run, so max_error and sometimes cannot apply");
    }
    if (rule.max_error && std::ranges::min(rule.kinds) < Kind::value) {
      fail(table, fmt::format("a failure of the kind {} has no error to hold against max_error",
                              to_string(std::ranges::min(rule.kinds))));
    }
    return rule;
  }

  std::string path_;
};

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
                                 kinds.size() == 1 ? listed : "[" + listed + "]", kPlaceholder);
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

std::vector<KnownRule> parse_known_rules(std::string_view text, const std::string& path) {
  try {
    return RulesReader(path).read(toml::parse(text, path));
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}:{}: {}", path, error.source().begin.line, error.description()));
  }
}

std::vector<KnownRule> read_known_files(const std::vector<std::string>& paths) {
  std::vector<KnownRule> rules;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    if (!seen.insert(path).second) continue;
    std::ranges::move(parse_known_rules(read_file(path, kLargestRulesFile), path),
                      std::back_inserter(rules));
  }
  return rules;
}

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
