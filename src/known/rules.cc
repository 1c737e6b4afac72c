#include "known/rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "explain/element_coverage.h"
#include "plan/bundled.h"
#include "plan/toml_file.h"
#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::int64_t kRulesFormat = 1;
constexpr std::uintmax_t kLargestRulesFile = 4 << 20;
constexpr std::size_t kMostRules = 2000;

using Nodes = std::map<std::string, const toml::node*, std::less<>>;

class RulesReader {
 public:
  RulesReader(std::string path, const Registry& operators)
      : path_(std::move(path)), vocabulary_(operators) {}

  std::vector<KnownRule> read(const toml::table& root) const {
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

  static double number_of(const toml::node& node) {
    return node.is_string() ? parse_real(text_of(node)) : node.value<double>().value_or(NAN);
  }

  static double bound_multiple_of(const toml::node& node) {
    const double limit = number_of(node);
    if (!(limit > 0 && std::isfinite(limit))) {
      throw Error("expected a number above zero, which is a multiple of the bound");
    }
    return limit;
  }

  static double error_limit_of(const toml::node& node) {
    const double limit = number_of(node);
    if (!(limit >= 0 && std::isfinite(limit)))
      throw Error("expected a finite number, zero or more");
    return limit;
  }

  static std::string reason_of(const toml::node& node) {
    std::string reason = text_of(node);
    if (reason.starts_with(kDraftMark)) {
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

  void read_limits(const Nodes& nodes, KnownRule& rule) const {
    using Node = const toml::node&;
    // Only failures from the kind `first` on have the figure.
    const auto read = [&](std::string_view key, Kind first, const auto& store) {
      with(nodes, key, [&](Node node) {
        store(node);
        if (rule.skips) throw Error("a skipped case does not run, so no limit can apply");
        const auto lacking =
            std::ranges::find_if(rule.kinds, [&](Kind kind) { return kind < first; });
        if (lacking == rule.kinds.end()) return;
        throw Error(fmt::format("a failure of the kind {} has no error to compare with a limit",
                                to_string(*lacking)));
      });
    };
    ErrorLimits& limits = rule.limits;
    read(kBoundLimit, Kind::value, [&](Node node) { limits.bounds = bound_multiple_of(node); });
    for (const ElementLimit& each : kElementLimits) {
      read(each.key, kFirstResultKind,
           [&](Node node) { limits.*each.limit = error_limit_of(node); });
    }
    read(kUnwrittenLimit, kFirstResultKind,
         [&](Node node) { limits.unwritten = error_limit_of(node); });
    for (const LimitSwitch& each : kLimitSwitches) {
      with(nodes, each.key, [&](Node node) {
        limits.*each.allows = switch_of(node);
        if (!limits.limits_elements()) {
          throw Error("it needs max_abs_error, max_rel_error or max_ulps for the finite errors");
        }
      });
    }
  }

  [[nodiscard]] KnownRule read_rule(const toml::node& table, KnownRule rule) const {
    using Node = const toml::node&;
    const Nodes nodes =
        nodes_of(*table.as_table(),
                 {"backend", "version", "profile", "when", "kind", "max_error", "max_abs_error",
                  "max_rel_error", "max_ulps", "max_unwritten", "allow_non_finite",
                  "allow_overflow", "sometimes", "skip", "reason", "link"});
    rule.place = place(table);
    read_scope(nodes, rule);
    with(nodes, "when",
         [&](Node node) { rule.when = Condition::parse(text_of(node), vocabulary_); });
    with(nodes, "kind", [&](Node node) {
      std::ranges::transform(texts_of(node), std::back_inserter(rule.kinds), parse_kind);
    });
    with(nodes, "sometimes", [&](Node node) { rule.sometimes = switch_of(node); });
    with(nodes, "skip", [&](Node node) { rule.skips = switch_of(node); });
    with(nodes, "reason", [&](Node node) { rule.reason = reason_of(node); });
    with(nodes, "link", [&](Node node) { rule.link = text_of(node); });
    read_limits(nodes, rule);

    const auto need = [&](bool is_there, std::string_view example) {
      if (!is_there) fail(table, fmt::format("this rule needs a line such as {}", example));
    };
    need(!rule.backends.empty(), R"(backend = "torch")");
    need(nodes.contains("when"), R"(when = "op = elu_bw and dtype = f16")");
    need(!rule.kinds.empty() || rule.skips, R"(kind = "value")");
    need(!rule.reason.empty(), R"(reason = "the square overflows")");
    if (rule.skips && rule.sometimes) {
      fail(table, "a skipped case does not run, so sometimes cannot apply");
    }
    if (rule.when.names_elements()) check_range(table, rule);
    // A case that passes may hold no value in the range.
    rule.sometimes |= rule.when.names_elements();
    return rule;
  }

  void check_range(const toml::node& table, const KnownRule& rule) const {
    if (rule.skips)
      fail(table, "a rule skips whole cases, so its 'when' cannot name an input's values");
    if (std::ranges::any_of(rule.kinds, has_wrong_elements)) return;
    fail(table, fmt::format("a failure of the kind {} has no wrong elements, so when cannot name "
                            "an input's values",
                            to_string(rule.kinds[0])));
  }

  std::string path_;
  Vocabulary vocabulary_;
};

}  // namespace

std::vector<KnownRule> parse_known_rules(std::string_view text, const std::string& path,
                                         const Registry& operators) {
  return RulesReader(path, operators).read(parse_toml(text, path, kRulesFormat));
}

std::vector<KnownRule> read_known_files(const std::vector<std::string>& paths,
                                        const Registry& operators) {
  std::vector<KnownRule> rules;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    if (!seen.insert(path).second) continue;
    const std::string text =
        read_file_or_bundled(path, BundledFile::Folder::known, kLargestRulesFile);
    std::ranges::move(parse_known_rules(text, path, operators), std::back_inserter(rules));
  }
  return rules;
}

}  // namespace opsweep
