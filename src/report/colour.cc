#include "report/colour.h"

#include <fmt/color.h>
#include <unistd.h>

#include <cstdlib>

namespace opsweep {
namespace {

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool is_live_terminal(int descriptor) {
  return isatty(descriptor) != 0 && variable("TERM") != "dumb";
}

std::string uncoloured(Status status) { return std::string(to_string(status)); }

std::string coloured(Status status) {
  if (!is_live_terminal(STDOUT_FILENO) || !variable("NO_COLOR").empty()) return uncoloured(status);
  using enum fmt::terminal_color;
  const auto colour = status == Status::fail ? red : status == Status::pass ? green : yellow;
  return fmt::format(fmt::fg(colour), "{}", to_string(status));
}

}  // namespace opsweep
