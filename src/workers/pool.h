#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "execute/runner.h"
#include "ops/definitions.h"

namespace opsweep {

/// The commands that start a worker process: programs that call serve_cases.
struct WorkerCommands {
  std::vector<std::string> native;
  std::vector<std::string> python;
};

struct PoolOptions {
  WorkerCommands commands;
  BackendSpec backend;
  /// The workers get the definitions of those that were added.
  Registry operators;
  /// What the user declares of the backend, besides what it declares itself.
  Arithmetics arithmetic;
  /// Cases that run at once. Zero means one for each processor on `cpu`, and otherwise one.
  int jobs = 0;
  /// What the workers divide among themselves. Zero means all that this process may use.
  int processors = 0;
  double timeout_seconds = 120;
  /// A shell command that is run after a hang, while no worker is alive, or empty.
  std::string reset_command;
  /// For a backend that runs one process per rank, the most workers alive at once, and so the
  /// largest mesh. Zero means 32, or 20 for a backend in Python.
  int max_ranks = 0;
  /// For the workers, as NAME=VALUE. They give way to this process's own.
  std::vector<std::string> variables;
  /// Whether glibc checks and poisons what a plug-in file takes from malloc, which slows that.
  bool checks_heap = true;
  /// Called at least ten times a second while waiting. It throws to stop the run.
  std::function<void()> check_interrupt = [] {};
};

/// Runs cases in worker processes, so that a crash or hang costs one case. No worker outlives the
/// runner. Throws Error, with the reason, if the backend cannot be opened.
std::unique_ptr<Runner> start_workers(PoolOptions options);

using BackendOpener = std::function<std::unique_ptr<Backend>(const BackendSpec&)>;

/// The life of a worker process, which should exit once this returns. It kills the process, and its
/// children, if the runner goes away.
void serve_cases(const BackendOpener& open, const OperatorReader& read_operator = {});

}  // namespace opsweep
