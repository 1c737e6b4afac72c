#include "cluster/launch.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <vector>

#include "support/machine.h"
#include "support/plugins.h"
#include "support/text.h"

namespace opsweep::cluster {
namespace {

// In the shell of `srun --pty bash`, only task 0 has the terminal, so a command typed there runs in
// one task only. The tasks of a nested srun inherit SLURM_PTY_PORT, but not the terminal.
bool was_typed_in_slurm_shell() {
  const char* const task = std::getenv("SLURM_TASK_PID");
  return std::getenv("SLURM_PTY_PORT") != nullptr && task != nullptr &&
         task != std::to_string(getpid()) && std::ifstream("/dev/tty").is_open();
}

// Slurm's variable comes last, since mpirun inside an allocation starts one Slurm task per host.
std::int64_t launched_tasks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* value = std::getenv(name)) return parse_integer(value);
  }
  const char* const value = std::getenv("SLURM_STEP_NUM_TASKS");
  return value == nullptr || was_typed_in_slurm_shell() ? 1 : parse_integer(value);
}

std::unique_ptr<Messenger> open_messenger(std::int64_t tasks) {
  const auto refusal = [&](std::string_view reason) {
    return Error(
        fmt::format("this is one of {} tasks, which cannot share the cases: {}. With "
                    "--alone, each runs by itself.",
                    tasks, reason));
  };
  const auto path = find_plugin("opsweep-cluster.so");
  if (!path) throw refusal("opsweep was built without MPI (Debian's libopenmpi-dev)");
  // Open MPI's own plug-ins take their symbols from the global scope.
  void* library = dlopen(path->c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* open = library != nullptr ? dlsym(library, "opsweep_open_messenger") : nullptr;
  if (open == nullptr) throw refusal(dlerror());
  std::unique_ptr<Messenger> messenger(reinterpret_cast<Messenger* (*)()>(open)());
  if (const int found = messenger->membership().tasks; found != tasks) {
    messenger->close();
    throw refusal(fmt::format("MPI finds only {}; under Slurm, use srun --mpi=pmix", found));
  }
  return messenger;
}

// Unsets the launcher's variables. With them, a backend that uses MPI, or that runs opsweep itself,
// would mistake its worker process for this task.
void forget_launcher() {
  std::vector<std::string> names;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    const auto is_prefix = [&](const char* prefix) { return entry.starts_with(prefix); };
    if (std::ranges::any_of(std::array{"OMPI_", "PMIX_", "PMI_", "SLURM_"}, is_prefix)) {
      names.emplace_back(entry.substr(0, entry.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

}  // namespace

std::unique_ptr<Messenger> join_launched_tasks() {
  const std::int64_t tasks = launched_tasks();
  if (tasks < 2) return nullptr;
  std::unique_ptr<Messenger> messenger = open_messenger(tasks);
  forget_launcher();
  setenv("OPSWEEP_LOCAL_TASK", std::to_string(messenger->membership().local_task).c_str(), 1);
  return messenger;
}

int share_of_processors(const Membership& member) {
  const int of_host = static_cast<int>(std::thread::hardware_concurrency()) / member.local_tasks;
  return std::max(std::min(usable_processors(), of_host), 1);
}

}  // namespace opsweep::cluster
