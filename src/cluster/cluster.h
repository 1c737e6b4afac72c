#pragma once

#include <functional>
#include <memory>
#include <string>

#include "workers/pool.h"

namespace opsweep::cluster {

using RunnerStarter = std::function<std::unique_ptr<Runner>(PoolOptions)>;

/// Calls `command`, which starts a runner and runs cases on it, and returns its exit status.
///
/// If mpirun or srun started several tasks, only the first calls `command`, and its runner hands
/// each case to a task with spare capacity. That runner may be started only once, and run with only
/// one set of options. The other tasks need no sweep file or database, and return zero when the
/// first is done. Each task opens the backend with its own `pool`, and all must have the same
/// backend version and the same `work`.
int run_on_all_tasks(const PoolOptions& pool, const std::string& work,
                     const std::function<int(const RunnerStarter&)>& command);

}  // namespace opsweep::cluster
