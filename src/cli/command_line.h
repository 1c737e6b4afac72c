#pragma once

#include <string>
#include <vector>

#include "workers/pool.h"

namespace opsweep::cli {

/// A file that defines operators by PyTorch functions.
struct OperatorFile {
  std::string path;
  /// For a benchmark's problem: the values of --set, and the limit on the elements of an input, or
  /// 0.
  std::vector<std::string> overrides;
  std::int64_t max_elements = 0;
};

using OperatorLoader = std::function<OperatorList(const OperatorFile&)>;

/// The opsweep command, given its arguments without the program's name. Returns the exit status.
/// It handles SIGINT and SIGTERM itself, and throws nothing.
int run_command_line(const std::vector<std::string>& arguments, const WorkerCommands& workers,
                     const OperatorLoader& load);

}  // namespace opsweep::cli
