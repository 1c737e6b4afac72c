#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "case/case.h"
#include "ops/registry.h"

namespace opsweep {

/// A seeded source of choices that gives the same ones on every machine.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  /// From `low` to `high`, both included.
  std::int64_t integer(std::int64_t low, std::int64_t high);
  /// In [0, 1).
  double fraction();
  /// Of a list that is not empty.
  template <class List>
  auto pick(const List& list) {
    return list[integer(0, std::ssize(list) - 1)];
  }

 private:
  std::uint64_t state_;
};

/// A value, and where it was written: "sweep.toml:12", or "--set".
struct Located {
  std::string text;
  std::string place;
};

/// A key whose values are all tried.
struct Axis {
  std::string key;
  std::vector<Located> values;
};

/// A key whose value is drawn. It may depend on the case's other settings so far.
struct Drawn {
  std::string key;
  std::string place;
  std::function<std::string(Dice&, const Settings&)> draw;
};

/// Takes the settings of a case, and says whether it is valid. An invalid one is dropped.
using RowSink = std::function<bool(const Settings&)>;

/// Every combination of its operators, rows, axes and draws is a case.
struct Suite {
  std::string name;
  std::string place;
  bool runs_by_default = true;
  /// Whether it is of a default sweep.
  bool is_generated = false;
  std::vector<const Operator*> ops;
  /// Those of them that were asked for by name, and not by a pattern.
  std::vector<const Operator*> named_ops;
  /// If set, gives settings for the one operator. Axes replace those that have their keys.
  std::function<void(const RowSink&)> rows;
  std::vector<Axis> axes;
  std::vector<Drawn> drawn;
  std::int64_t draws = 1;
  std::uint64_t draw_seed = 0;
  /// Each combination of these axes gets draws of its own, and the other axes share them. Empty
  /// for all axes.
  std::vector<std::string> draw_per;
};

/// An axis that is no key of a case, and only tells a drawn shape how many dimensions to have.
inline constexpr std::string_view kRankKey = "rank";

/// The most cases that one run may plan, duplicates included.
inline constexpr std::int64_t kMaxCases = 10'000'000;

/// Adds the operator of that name, or those that match the pattern. Throws Error if there is none.
void add_operators(Suite& suite, const std::string& pattern, const Registry& operators);

/// The suite of one case. Throws Error, with the place.
Suite suite_of_line(const Located& line, const Registry& operators);

bool any_operator_uses(const Suite& suite, std::string_view key);

/// Throws Error, with the place, for a key that none of the operators has or for a bad value.
void check_suite(const Suite& suite);

/// Counts duplicates too, and stops counting past kMaxCases.
std::int64_t count_cases(const Suite& suite);

/// Replaces the axis of that key, and the key's axes for single operands. Nothing changes if none
/// of the suite's operators has the key.
void override_axis(Suite& suite, const Axis& axis);

void for_each_case(const Suite& suite, const std::function<void(const Case&)>& visit);

}  // namespace opsweep
