#pragma once

#include <memory>

#include "cluster/messenger.h"

namespace opsweep::cluster {

/// Joins the other tasks if mpirun or srun started this process as one of several, and otherwise
/// returns null. After joining, it unsets the launcher's variables, so that workers do not inherit
/// them. Throws Error.
std::unique_ptr<Messenger> join_launched_tasks();

/// How many of its host's processors a task may keep busy.
int share_of_processors(const Membership& member);

}  // namespace opsweep::cluster
