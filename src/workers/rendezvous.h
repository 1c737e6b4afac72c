#pragma once

#include <filesystem>
#include <optional>

#include "backends/backend.h"
#include "workers/worker_process.h"

namespace opsweep {

/// How the ranks of one group find each other: a private folder and, for MPI, an mpirun.
///
/// mpirun starts only placeholder processes. Each saves the environment variables that make a
/// process an MPI rank, and then waits. The workers are started with those variables as the
/// runner's own children, so the runner sees each one's output, exit status and crash separately.
class Rendezvous {
 public:
  Rendezvous(Launch launch, int ranks);
  /// All ranks must have exited first.
  ~Rendezvous();
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;

  /// The helper process that ends mpirun and removes the folder once the runner closes its socket,
  /// even if the runner is killed.
  WorkerProcess& keeper() { return keeper_; }

  /// Whether the ranks can be started. Throws Error, with the reason, if the launch has failed.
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

/// With these, MPI_Init outside a group gives a one-rank world with no daemon, socket or file.
void add_lone_variables(Environment& environment);

}  // namespace opsweep
