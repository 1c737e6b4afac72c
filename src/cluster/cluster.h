#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sweep/runner.h"

namespace opsweep::cluster {

using RunnerStarter = std::function<std::unique_ptr<Runner>(PoolOptions)>;

/// Calls `command`, which runs cases on the runner that it starts, and returns its exit status.
///
/// If mpirun or srun started several tasks, only the first calls it, and its runner hands the cases
/// to whichever task has room; it may be started once, and run with one set of options. The others
/// need no sweep file or database, and return zero when it ends. Each task opens the backend with
/// its own `pool`, and all must have the same backend version and the same `work`.
int run_on_all_tasks(const PoolOptions& pool, const std::string& work,
                     const std::function<int(const RunnerStarter&)>& command);

}  // namespace opsweep::cluster
