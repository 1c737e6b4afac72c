#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <string>
#include <vector>

#include "plan/suite.h"

namespace opsweep::replay {

/// The cases in logs. docs/reference/replay.md says what is read.
struct Replay {
  /// Those that a case line may name.
  Registry operators;
  /// Canonical and distinct, in the order in which they first appear.
  std::vector<Located> cases;
  /// For each case, how many calls to time.
  std::map<std::string, std::int64_t> timed_calls;
  /// How many commands became cases, duplicates included.
  std::int64_t commands = 0;
  /// How many commands no case can stand for, by what is lacking.
  std::map<std::string, std::int64_t> left_out;
  /// How many lines look like a case or a command, but have a form that is not read, by that form.
  std::map<std::string, std::int64_t> passed_over;
  /// How many commands became cases that may differ from the calls that were meant, by how.
  std::map<std::string, std::int64_t> notes;
  /// For each key of those three, where it first came up.
  std::map<std::string, std::string> first_places;
  /// Commands that could not be read: how many, and the place and cause of the first few.
  std::int64_t unreadable = 0;
  std::vector<std::string> errors;

  /// `name` is the file's path, for messages and for finding the files that it includes.
  void read(std::istream& input, const std::string& name);
  /// "-" is standard input. Throws Error if the file cannot be read.
  void read_file(const std::string& path);
};

}  // namespace opsweep::replay
