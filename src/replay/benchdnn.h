#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "replay/commands.h"

namespace opsweep::replay {

/// Whether a word is a bnorm option or descriptor, as the lines of a batch file are made of.
bool is_benchdnn_word(std::string_view word);

/// benchdnn's options, which hold from one descriptor to the next until they are changed.
class BenchdnnReader {
 public:
  /// Is given a function that returns one command, or throws LeftOut.
  using Sink = std::function<void(const std::function<Command()>&)>;

  explicit BenchdnnReader(std::string driver = "bnorm") : driver_(std::move(driver)) {}

  [[nodiscard]] const std::string& driver() const { return driver_; }

  /// Reads one option or descriptor. `--batch` is the caller's to follow.
  void read(const std::string& word, const Sink& sink);

 private:
  using Choice = std::map<std::string, std::string>;

  void set_option(const std::string& word);
  [[nodiscard]] std::vector<Choice> combinations() const;

  std::string driver_;
  std::map<std::string, std::vector<std::string>> options_;
  std::string match_;
};

}  // namespace opsweep::replay
