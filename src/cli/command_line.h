#pragma once

#include <string>
#include <vector>

#include "workers/pool.h"

namespace opsweep::cli {

/// The opsweep command, given its arguments without the program's name. Returns the exit status.
/// It handles SIGINT and SIGTERM itself, and throws nothing.
int run_command_line(const std::vector<std::string>& arguments, const WorkerCommands& workers);

}  // namespace opsweep::cli
