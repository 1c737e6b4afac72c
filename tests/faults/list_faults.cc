// Prints the planted faults, one JSON object a line.

#include <cstdio>
#include <exception>
#include <nlohmann/json.hpp>

#include "faults/planted/fault.h"

int main() try {
  for (const opsweep::faults::Fault& fault : opsweep::faults::catalogue().faults) {
    nlohmann::ordered_json entry{{"name", fault.name},
                                 {"op", fault.op},
                                 {"mistake", fault.mistake},
                                 {"suite", fault.suite},
                                 {"dtypes", fault.dtypes}};
    for (const opsweep::Kind kind : fault.kinds) entry["kinds"].push_back(to_string(kind));
    if (const auto& [why, dtype] = fault.standard_exception; !why.empty()) {
      entry["standard_exception"] = {{"why", why}, {"dtype", dtype}};
    }
    std::puts(entry.dump().c_str());
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
