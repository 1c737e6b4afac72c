#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "sweep/verdict.h"

namespace opsweep {

/// How each case is run and judged.
struct CaseOptions {
  Profile profile = Profile::standard;
  /// Whether a passing case keeps its worst elements too.
  bool detailed = false;
  /// A folder in which to save the inputs, results and references as .npy files, or empty.
  std::string save_to;
  /// A runner that waits for other processes calls it at least ten times a second.
  std::function<void()> while_waiting = [] {};
};

struct Job {
  std::int64_t id = 0;
  std::string line;
  /// How many more calls to make, once the case is judged, to find the time of one.
  std::int64_t timed_calls = 0;
  std::optional<SampleRequest> sample;
  /// Whether a failure is looked into for `explain`.
  bool diagnoses = true;
  /// The rank that a worker stands for, where each rank of the mesh has its own. Runners set it.
  std::optional<int> rank;
};

using JobSource = std::function<std::optional<Job>()>;
using VerdictSink = std::function<void(const Job&, Verdict)>;

/// Runs cases on one backend.
class Runner {
 public:
  Runner() = default;
  virtual ~Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  [[nodiscard]] virtual const BackendInfo& backend() const = 0;

  /// Runs jobs until none is in flight and the source gives none. Until then, a source that gave
  /// none is asked again. Verdicts may come in any order. It may be called again.
  virtual void run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) = 0;
};

/// The commands that start a worker process: programs that call serve_cases.
struct WorkerCommands {
  std::vector<std::string> native;
  std::vector<std::string> python;
};

struct PoolOptions {
  WorkerCommands commands;
  BackendSpec backend;
  /// Cases that run at once. Zero means one for each processor on `cpu`, and otherwise one.
  int jobs = 0;
  /// What the workers divide among themselves. Zero means all that this process may use.
  int processors = 0;
  double timeout_seconds = 120;
  /// A shell command that is run after a hang, while no worker is alive, or empty.
  std::string reset_command;
  /// For a backend that runs once a rank, the most workers alive at once, and so the largest mesh.
  /// Zero means 32, or 20 for a backend in Python.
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

/// Runs cases in this process, where a debugger can follow them and a crash is fatal.
std::unique_ptr<Runner> run_in_process(std::unique_ptr<Backend> backend);

using BackendOpener = std::function<std::unique_ptr<Backend>(const BackendSpec&)>;

/// The life of a worker process, which should exit once this returns. It kills the process, and its
/// children, if the runner goes away.
void serve_cases(const BackendOpener& open);

}  // namespace opsweep
