#include <sstream>

#include "fuzz/fuzzer.h"
#include "replay/replay.h"

void try_text(const std::string& text) {
  std::istringstream log(text);
  opsweep::replay::Replay replay;
  replay.read(log, "log");
  require(replay.commands >= std::ssize(replay.cases));
}
