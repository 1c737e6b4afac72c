#include "plan/suite.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "case/case.h"
#include "case/case_line.h"
#include "support/hash.h"
#include "support/text.h"

namespace opsweep {
namespace {

// A draw that is invalid or repeats an earlier one is made again, up to this many times.
constexpr int kAttempts = 64;
// Stands for the count of a generated suite, which is known only once its cases are made.
constexpr std::int64_t kUsualRows = 100;

using AxisList = std::vector<const Axis*>;

// An operator may have a key of that name itself.
bool is_draw_rank(const Operator& op, std::string_view key) {
  return key == kRankKey && !has_key(op, key);
}

bool uses(const Operator& op, std::string_view key) { return key == kRankKey || has_key(op, key); }

template <class Action>
auto at_place(const std::string& place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw place.empty() ? error : Error(fmt::format("{}: {}", place, error.what()));
  }
}

void check_key(const Suite& suite, const std::string& key, const std::string& place) {
  if (any_operator_uses(suite, key)) return;
  std::vector<std::string> known{"op",      "cases", "draws", "draw_per", "draw_seed",
                                 "default", "rank",  "suite", "format"};
  for (const Operator* op : suite.ops) {
    for (std::string& name : keys_of(*op)) known.push_back(std::move(name));
  }
  throw Error(fmt::format("{}: {}", place, unknown_name("key", key, known)));
}

void check_value(const Suite& suite, const std::string& key, std::string_view text) {
  for (const Operator* op : suite.ops) {
    if (!is_draw_rank(*op, key)) {
      if (uses(*op, key)) normalise(*op, key, text);
    } else if (const auto rank = parse_integer(text); rank < 0 || rank > std::int64_t{kMaxRank}) {
      throw Error(fmt::format("rank: {} is not from 0 to {}", rank, kMaxRank));
    }
  }
}

// Its own key, and any that a value stands for, as `layout=nhwc` stands for strides.
std::set<std::string> keys_meant(const Suite& suite, const Axis& axis) {
  std::set<std::string> keys{axis.key};
  for (const Operator* op : suite.ops) {
    if (!has_key(*op, axis.key)) continue;
    for (const Located& value : axis.values) {
      keys.insert(normalise(*op, axis.key, value.text).first);
    }
  }
  return keys;
}

bool is_attribute(const Suite& suite, std::string_view key) {
  return std::ranges::any_of(suite.ops, [&](const Operator* op) {
    return op->signature().find_attribute(key) != nullptr;
  });
}

// Whether an axis with these keys takes the place of a setting.
bool replaces(const Suite& suite, const std::set<std::string>& keys, const std::string& key) {
  return keys.contains(key) ||
         (!key.starts_with(kCasePrefix) && keys.contains(std::string(bare_key(key))) &&
          !is_attribute(suite, bare_key(key)));
}

// Adds each combination of the axes' values to `settings`, the last axis changing fastest.
void for_each_combination(std::span<const Axis* const> axes, Settings& settings,
                          const std::function<void()>& visit) {
  if (axes.empty()) {
    visit();
    return;
  }
  for (const Located& value : axes.front()->values) {
    settings.emplace_back(axes.front()->key, value.text);
    for_each_combination(axes.subspan(1), settings, visit);
    settings.pop_back();
  }
}

class Expansion {
 public:
  Expansion(const Suite& suite, const Operator& op) : suite_(suite), op_(op) {
    for (const Axis& axis : suite.axes) {
      if (!uses(op, axis.key)) continue;
      const bool has_own_draws = suite.draw_per.empty() || axis.values.size() == 1 ||
                                 std::ranges::count(suite.draw_per, axis.key) > 0;
      (has_own_draws ? outer_ : inner_).push_back(&axis);
    }
    for (const Drawn& drawn : suite.drawn) {
      if (uses(op, drawn.key)) drawn_.push_back(&drawn);
    }
  }

  void run(const std::function<void(const Case&)>& visit) {
    if (!suite_.rows) return expand(visit);
    std::set<std::string> keys;
    for (const Axis& axis : suite_.axes) keys.merge(keys_meant(suite_, axis));
    suite_.rows([&](const Settings& row) {
      settings_ = row;
      const Case plain = current_case();
      if (plain.invalid) return false;
      std::erase_if(settings_, [&](const auto& setting) {
        return replaces(suite_, keys, lower_case(setting.first));
      });
      keys.empty() ? visit(plain) : expand(visit);
      return true;
    });
  }

 private:
  void expand(const std::function<void(const Case&)>& visit) {
    for_each_combination(outer_, settings_, [&] {
      const std::size_t given = settings_.size();
      std::set<std::uint64_t> seen;
      for (std::int64_t draw = 0; draw < (drawn_.empty() ? 1 : suite_.draws); ++draw) {
        if (!drawn_.empty()) add_draw(draw, seen);
        for_each_combination(inner_, settings_, [&] { visit(current_case()); });
        settings_.resize(given);
      }
    });
  }

  [[nodiscard]] Case current_case() const {
    Settings settings = settings_;
    std::erase_if(settings, [&](const auto& setting) { return is_draw_rank(op_, setting.first); });
    return at_place(suite_.place, [&] { return make_case(op_, settings); });
  }

  // So that "BF16" and "bfloat16" draw alike.
  [[nodiscard]] std::string plain_value(const Settings::value_type& setting) const {
    const auto& [key, value] = setting;
    return is_draw_rank(op_, key) ? std::to_string(parse_integer(value))
                                  : normalise(op_, key, value).second;
  }

  // Each key has dice of its own, so that adding a key or an operator changes no other draw.
  void add_draw(std::int64_t draw, std::set<std::uint64_t>& seen) {
    std::uint64_t seed = scramble(suite_.draw_seed) + static_cast<std::uint64_t>(draw);
    for (std::size_t i = 0; i < outer_.size(); ++i) {
      if (outer_[i]->values.size() > 1) seed = hash_text(plain_value(settings_[i]), seed);
    }
    const std::size_t given = settings_.size();
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      settings_.resize(given);
      for (const Drawn* drawn : drawn_) {
        Dice dice(hash_text(drawn->key, scramble(seed) + attempt));
        std::string value = at_place(drawn->place, [&] {
          std::string text = drawn->draw(dice, settings_);
          check_value(suite_, drawn->key, text);
          return text;
        });
        settings_.emplace_back(drawn->key, std::move(value));
      }
      if (is_valid_and_new(seen)) return;
    }
  }

  bool is_valid_and_new(std::set<std::uint64_t>& seen) {
    const std::size_t given = settings_.size();
    for (const Axis* axis : inner_) settings_.emplace_back(axis->key, axis->values.front().text);
    const Case first = current_case();
    settings_.resize(given);
    return !first.invalid && seen.insert(hash_text(first.line)).second;
  }

  const Suite& suite_;
  const Operator& op_;
  AxisList outer_;
  AxisList inner_;
  std::vector<const Drawn*> drawn_;
  Settings settings_;
};

}  // namespace

std::int64_t Dice::integer(std::int64_t low, std::int64_t high) {
  const auto span = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low) + 1;
  const std::uint64_t word = scramble(state_ += 0x9E3779B97F4A7C15);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(low) +
                                   (span == 0 ? word : word % span));
}

double Dice::fraction() {
  return static_cast<double>(integer(0, (std::int64_t{1} << 53) - 1)) * 0x1p-53;
}

bool any_operator_uses(const Suite& suite, std::string_view key) {
  return std::ranges::any_of(suite.ops, [&](const Operator* op) { return uses(*op, key); });
}

void check_suite(const Suite& suite) {
  for (const Axis& axis : suite.axes) {
    check_key(suite, axis.key, axis.values.front().place);
    for (const Located& value : axis.values) {
      at_place(value.place, [&] { check_value(suite, axis.key, value.text); });
    }
  }
  for (const Drawn& drawn : suite.drawn) check_key(suite, drawn.key, drawn.place);
}

std::int64_t count_cases(const Suite& suite) {
  std::int64_t total = 0;
  for (const Operator* op : suite.ops) {
    std::int64_t count = suite.rows ? kUsualRows : suite.drawn.empty() ? 1 : suite.draws;
    for (const Axis& axis : suite.axes) {
      if (uses(*op, axis.key)) count = std::min(count * std::ssize(axis.values), kMaxCases + 1);
    }
    total += count;
  }
  return total;
}

void override_axis(Suite& suite, const Axis& axis) {
  if (!any_operator_uses(suite, axis.key)) return;
  const std::set<std::string> keys = keys_meant(suite, axis);
  const auto is_replaced = [&](const std::string& key) { return replaces(suite, keys, key); };
  std::erase_if(suite.axes, [&](const Axis& old) {
    return std::ranges::any_of(keys_meant(suite, old), is_replaced);
  });
  std::erase_if(suite.drawn, [&](const Drawn& old) { return is_replaced(old.key); });
  suite.axes.push_back(axis);
}

void for_each_case(const Suite& suite, const std::function<void(const Case&)>& visit) {
  for (const Operator* op : suite.ops) Expansion(suite, *op).run(visit);
}

void add_operators(Suite& suite, const std::string& pattern, const Registry& operators) {
  for (const Operator* op : operators.match(pattern)) {
    suite.ops.push_back(op);
    if (op->name() == lower_case(pattern)) suite.named_ops.push_back(op);
  }
}

Suite suite_of_line(const Located& line, const Registry& operators) {
  return at_place(line.place, [&] {
    const CaseLine words = CaseLine::parse(line.text);
    const Operator* const op = &operators.find(words.op);
    Suite suite{.place = line.place, .ops = {op}, .named_ops = {op}};
    make_case(*op, words.settings);
    for (const auto& [key, value] : words.settings) {
      suite.axes.push_back({lower_case(key), {{value, line.place}}});
    }
    return suite;
  });
}

}  // namespace opsweep
