#include <sstream>

#include "case/case.h"
#include "fuzz/fuzzer.h"
#include "replay/replay.h"

void try_text(const std::string& text) {
  std::istringstream log(text);
  opsweep::replay::Replay replay;
  replay.read(log, "log");
  // A convolution in all directions is three calls.
  require(3 * replay.commands >= std::ssize(replay.cases));
  for (const opsweep::Located& line : replay.cases)
    require(opsweep::parse_case(line.text, opsweep::Registry()).line == line.text);
}
