#pragma once

#include <filesystem>
#include <optional>

#include "backends/backend.h"
#include "sweep/worker_process.h"

namespace opsweep {

/// How the ranks of one group find each other: a private folder and, for MPI, an mpirun.
///
/// mpirun starts only stand-ins, each of which writes down the variables that make a process an MPI
/// rank, and then waits. The workers get those variables, and stay the runner's own children, so
/// their output, exit status and death are known one by one.
class Rendezvous {
 public:
  Rendezvous(Launch launch, int ranks);
  /// The ranks must have ended.
  ~Rendezvous();
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;

  /// Ends mpirun and removes the folder once the runner lets go of it, even by being killed.
  WorkerProcess& keeper() { return keeper_; }

  /// Throws Error, with the reason, if it never will be.
  bool is_ready();
  void add_variables(int rank, Environment& environment) const;

 private:
  [[nodiscard]] std::filesystem::path seat(int rank) const;

  Launch launch_;
  int ranks_;
  WorkerProcess keeper_;
  std::optional<std::filesystem::path> folder_;
};

/// Throws Error if ranks of this kind cannot be launched here.
void check_launcher(Launch launch);

/// With these, MPI_Init outside a group gives a world of one that has no daemon, socket or file.
void add_lone_variables(Environment& environment);

}  // namespace opsweep
