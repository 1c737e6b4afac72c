#include "plan/sweep_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "case/case_line.h"
#include "plan/bundled.h"
#include "plan/draws.h"
#include "plan/toml_file.h"
#include "support/text.h"
#include "tensor/npy.h"

namespace opsweep {
namespace {

constexpr std::int64_t kFormatVersion = 1;
constexpr std::uintmax_t kLargestFile = 64 << 20;
constexpr std::size_t kMostKeys = 1000;

// A key with any operand's name joined on, as in "grad.dtype".
struct Entry {
  std::string key;
  const toml::node* node;
};
using Entries = std::vector<Entry>;

bool is_property(std::string_view key) { return std::ranges::count(kPropertyKeys, key) > 0; }

// toml++ sorts keys, but the order of the axes is the author's to choose.
Entries in_written_order(const toml::table& table) {
  Entries entries;
  for (const auto& [key, node] : table) entries.push_back({std::string(key.str()), &node});
  std::ranges::stable_sort(entries, [](const Entry& a, const Entry& b) {
    return a.node->source().begin < b.node->source().begin;
  });
  return entries;
}

void refuse_idle_draws(const Suite& suite) {
  if (suite.draws == 1) return;
  throw Error(suite.place +
              ": draws is set, but no key is drawn; try seed = { integers = [0, 1000000] }");
}

class SweepReader {
 public:
  SweepReader(std::string path, const Registry& operators)
      : path_(std::move(path)), operators_(operators) {}

  std::vector<Suite> read(const toml::table& root) && {
    Entries shared = flatten(root);
    take(shared, "format");
    const toml::node* suites = take(shared, "suite");
    if (suites == nullptr) {
      add_suite("main", root, {}, shared);
    } else {
      for (const auto& [name, node] : in_written_order(suite_table(*suites))) {
        add_suite(name, *node, shared, flatten(suite_table(*node)));
      }
    }
    check_shared_keys();
    if (std::ranges::all_of(suites_, [](const Suite& suite) { return suite.drawn.empty(); })) {
      std::ranges::for_each(suites_, refuse_idle_draws);
    }
    return std::move(suites_);
  }

 private:
  [[nodiscard]] std::string place(const toml::node& node) const {
    return fmt::format("{}:{}", path_, node.source().begin.line);
  }

  [[noreturn]] void fail(const toml::node& node, std::string_view message) const {
    throw Error(fmt::format("{}: {}", place(node), message));
  }

  template <class Action>
  auto at(const toml::node& node, const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      fail(node, error.what());
    }
  }

  [[nodiscard]] const toml::table& suite_table(const toml::node& node) const {
    if (!node.is_table()) fail(node, "a suite starts with a line such as [suite.nightly]");
    if (node.as_table()->size() > kMostKeys)
      fail(node, fmt::format("past the limit of {} suites or keys", kMostKeys));
    return *node.as_table();
  }

  [[nodiscard]] Entries flatten(const toml::table& table) const {
    Entries entries;
    const auto add = [&](const std::string& typed, const toml::node* node) {
      std::string key = lower_case(typed);
      if (key == "ops" || key == "suites") key.pop_back();
      if (std::ranges::count(entries, key, &Entry::key) > 0) fail(*node, key + " is given twice");
      if (entries.size() == kMostKeys)
        fail(*node, fmt::format("past the limit of {} keys", kMostKeys));
      entries.push_back({key, node});
    };
    for (const auto& [key, node] : in_written_order(table)) {
      const toml::table* inner = node->as_table();
      if (inner == nullptr || lower_case(key).starts_with("suite") || is_generator(*inner)) {
        add(key, node);
        continue;
      }
      if (inner->empty()) fail(*node, fmt::format("{} is empty", key));
      for (const Entry& property : in_written_order(*inner)) {
        add(key + "." + property.key, property.node);
      }
    }
    return entries;
  }

  static bool is_generator(const toml::table& table) {
    const auto any_key = [&](const auto& holds) {
      return std::ranges::any_of(in_written_order(table),
                                 [&](const Entry& entry) { return holds(lower_case(entry.key)); });
    };
    return any_key([](const std::string& key) { return std::ranges::count(kinds(), key) > 0; }) ||
           (table.is_inline() && !any_key(is_property));
  }

  static std::vector<std::string> kinds() {
    return {"uniform", "integers", "choice", "tiles_per_core"};
  }

  static const toml::node* take(Entries& entries, std::string_view key) {
    const auto found = std::ranges::find(entries, key, &Entry::key);
    if (found == entries.end()) return nullptr;
    const toml::node* node = found->node;
    entries.erase(found);
    return node;
  }

  [[nodiscard]] std::int64_t integer(const toml::node& node, std::int64_t low,
                                     std::int64_t high) const {
    const std::int64_t value = at(node, [&] { return parse_integer(text(node)); });
    if (value < low || value > high)
      fail(node, fmt::format("{} is not from {} to {}", value, low, high));
    return value;
  }

  // As a case line would spell it.
  [[nodiscard]] std::string text(const toml::node& node) const {
    if (const auto* string = node.as_string()) return string->get();
    if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
    if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
    if (const auto* flag = node.as_boolean()) return flag->get() ? "yes" : "no";
    if (!node.is_array()) fail(node, "expected a number or a quoted text");
    std::vector<std::string> items;
    for (const toml::node& item : *node.as_array()) items.push_back(text(item));
    return fmt::format("[{}]", fmt::join(items, ","));
  }

  [[nodiscard]] std::vector<Located> values(const toml::node& node) const {
    if (!node.is_array()) return {{text(node), place(node)}};
    std::vector<Located> list;
    for (const toml::node& item : *node.as_array()) list.push_back({text(item), place(item)});
    if (list.empty()) fail(node, "the list is empty");
    return list;
  }

  [[nodiscard]] Axis read_axis(const Entry& entry, const Suite& suite) const {
    const std::string_view key = bare_key(entry.key);
    const toml::array* array = entry.node->as_array();
    const auto is_list = [&](bool of_pairs) {
      return std::ranges::any_of(suite.ops, [&](const Operator* op) {
        const Attribute* attribute = op->signature().find_attribute(entry.key);
        return attribute != nullptr && attribute->is_list() &&
               (attribute->type == AttributeType::pairs) == of_pairs;
      });
    };
    const bool takes_dims = key == "shape" || key == "grid" || key == "shard_shape" ||
                            key == "strides" || is_list(false);
    if (takes_dims && array != nullptr && array->size() > 1 &&
        array->is_homogeneous<std::int64_t>()) {
      fail(*array, fmt::format(R"({0} could be one value or several; write "2x3" for one, or )"
                               R"(["2", "3"] for two)",
                               entry.key));
    }
    if (is_list(true) && array != nullptr && array->size() > 1 &&
        array->is_homogeneous<toml::array>()) {
      fail(*array, fmt::format(R"({} could be one value or several; write "0:1+1:0" for one, or )"
                               R"(["0:1", "1:0"] for two)",
                               entry.key));
    }
    Axis axis{entry.key, values(*entry.node)};
    find_files(axis);
    return axis;
  }

  // Paths start at the sweep file's folder.
  void find_files(Axis& axis) const {
    for (Located& value : axis.values) {
      if (!is_npy_path(value.text)) continue;
      value.text = std::filesystem::path(path_).parent_path() / value.text;
    }
  }

  [[nodiscard]] Located with_files_found(Located line) const {
    if (!mentions_npy(line.text)) return line;
    try {
      CaseLine words = CaseLine::parse(line.text);
      for (auto& [key, value] : words.settings) {
        Axis axis{key, {{value, line.place}}};
        find_files(axis);
        value = axis.values[0].text;
      }
      return {words.to_string(), line.place};
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", line.place, error.what()));
    }
  }

  template <class Number>
  [[nodiscard]] std::pair<Number, Number> range(const toml::node& node,
                                                Number (*parse)(std::string_view)) const {
    const std::vector<Located> ends = values(node);
    if (ends.size() != 2) fail(node, "a range has two ends, such as [1, 8]");
    const auto both = at(node, [&] { return std::pair(parse(ends[0].text), parse(ends[1].text)); });
    if (!(both.first <= both.second)) fail(node, "the range falls; put its low end first");
    return both;
  }

  [[nodiscard]] Generator read_generator(const Entry& entry, const Suite& suite) const {
    Entries parts = flatten(*entry.node->as_table());
    const bool is_uniform = std::ranges::count(parts, "uniform", &Entry::key) > 0;
    const toml::node* dtype = is_uniform ? take(parts, "dtype") : nullptr;
    if (parts.size() != 1) {
      fail(*entry.node, fmt::format("a draw takes one of {}", fmt::join(kinds(), ", ")));
    }
    const std::string& kind = parts[0].key;
    const toml::node& node = *parts[0].node;
    if (is_uniform) {
      const auto ends = range(node, parse_real);
      const std::string rounding = dtype == nullptr ? "f64" : text(*dtype);
      return at(node,
                [&] { return uniform_generator(ends.first, ends.second, parse_dtype(rounding)); });
    }
    if (kind == "choice") {
      std::vector<std::string> choices;
      std::ranges::transform(read_axis({entry.key, &node}, suite).values,
                             std::back_inserter(choices), &Located::text);
      return choice_generator(choices);
    }
    if (std::ranges::count(kinds(), kind) == 0) fail(node, unknown_name("draw", kind, kinds()));
    const auto ends = range(node, parse_integer);
    if (kind == "integers") return integer_generator(entry.key, ends.first, ends.second);
    if (entry.key != "shape") fail(node, "tiles_per_core draws a shape");
    return at(node, [&] { return sharded_shape_generator(ends.first, ends.second); });
  }

  void read_settings(const Entries& entries, Suite& suite) const {
    for (const Entry& entry : entries) {
      if (entry.node->is_table()) {
        suite.drawn.push_back({entry.key, place(*entry.node), read_generator(entry, suite)});
      } else {
        suite.axes.push_back(read_axis(entry, suite));
      }
    }
    // A shape may depend on the other draws.
    std::ranges::stable_sort(suite.drawn, {},
                             [](const Drawn& drawn) { return drawn.key == "shape"; });
    const auto rank = std::ranges::find(entries, kRankKey, &Entry::key);
    if (rank != entries.end() && (suite.drawn.empty() || suite.drawn.back().key != "shape")) {
      fail(*rank->node, "rank needs a drawn shape, such as shape = { integers = [1, 64] }");
    }
  }

  void read_draws(Entries& entries, Suite& suite) const {
    if (const auto* node = take(entries, "draws")) suite.draws = integer(*node, 1, kMaxCases);
    if (const auto* node = take(entries, "draw_seed"))
      suite.draw_seed = integer(*node, 0, INT64_MAX);
    const toml::node* per = take(entries, "draw_per");
    if (per == nullptr) return;
    std::vector<std::string> keys;
    std::ranges::transform(entries, std::back_inserter(keys), &Entry::key);
    for (const Located& key : values(*per)) {
      suite.draw_per.push_back(lower_case(key.text));
      if (std::ranges::count(keys, suite.draw_per.back()) > 0) continue;
      throw Error(fmt::format("{}: {}", key.place, unknown_name("axis", key.text, keys)));
    }
  }

  void add_suite(const std::string& name, const toml::node& node, Entries entries,
                 const Entries& own) {
    for (const Entry& entry : own) take(entries, entry.key);
    Entries inherited = entries;
    entries.insert(entries.end(), own.begin(), own.end());

    Suite suite{.name = name, .place = place(node)};
    if (const auto* flag = take(entries, "default")) {
      if (!flag->is_boolean()) fail(*flag, "default is true or false");
      suite.runs_by_default = flag->as_boolean()->get();
    }
    const toml::node* lines = take(entries, "cases");
    for (const Located& line : lines == nullptr ? std::vector<Located>() : values(*lines)) {
      suites_.push_back(suite_of_line(with_files_found(line), operators_));
      suites_.back().name = name;
      suites_.back().runs_by_default = suite.runs_by_default;
    }
    const toml::node* ops = take(entries, "op");
    read_draws(entries, suite);
    if (ops == nullptr && lines != nullptr && entries.empty()) return;
    if (ops == nullptr) fail_without_op(node, entries);
    for (const Located& pattern : values(*ops)) {
      at(*ops, [&] { add_operators(suite, std::string(trim(pattern.text)), operators_); });
    }
    std::erase_if(entries, [&](const Entry& entry) {
      return std::ranges::count(inherited, entry.node, &Entry::node) > 0 && !keeps(suite, entry);
    });
    read_settings(entries, suite);
    if (suite.drawn.empty() && std::ranges::count(inherited, "draws", &Entry::key) == 0) {
      refuse_idle_draws(suite);
    }
    check_suite(suite);
    suites_.push_back(std::move(suite));
  }

  // A shared key need not suit every suite, so long as it suits one.
  bool keeps(const Suite& suite, const Entry& entry) {
    const bool is_used = any_operator_uses(suite, entry.key);
    (is_used ? used_ : unused_).push_back(entry);
    return is_used;
  }

  void check_shared_keys() const {
    Suite all;
    for (const Suite& suite : suites_)
      all.ops.insert(all.ops.end(), suite.ops.begin(), suite.ops.end());
    for (const Entry& entry : unused_) {
      if (std::ranges::count(used_, entry.node, &Entry::node) > 0) continue;
      all.drawn.push_back({entry.key, place(*entry.node)});
    }
    check_suite(all);
  }

  [[noreturn]] void fail_without_op(const toml::node& node, const Entries& entries) const {
    for (const Entry& entry : entries) {
      if (entry.key.starts_with("op"))
        fail(*entry.node, "unknown key '" + entry.key + "'; did you mean 'op'?");
    }
    fail(node, R"(no operator is named; add a line such as op = "elu_bw")");
  }

  std::string path_;
  const Registry& operators_;
  std::vector<Suite> suites_;
  Entries used_;
  Entries unused_;
};

}  // namespace

std::vector<Suite> parse_sweep(std::string_view text, const std::string& path,
                               const Registry& operators) {
  return SweepReader(path, operators).read(parse_toml(text, path, kFormatVersion));
}

std::vector<Suite> read_sweep_file(const std::string& path, const Registry& operators) {
  return parse_sweep(read_file_or_bundled(path, BundledFile::Folder::sweeps, kLargestFile), path,
                     operators);
}

}  // namespace opsweep
