#pragma once

#include <cstdint>

#include "backends/mpi/exchange.h"
#include "backends/mpi/shared_staging.h"
#include "ops/call.h"

namespace opsweep::mpi {

inline constexpr std::int64_t kLargestMessageBytes = 1 << 30;

/// The collectives, for one rank of MPI_COMM_WORLD.
///
/// The ranks share a machine, so each byte goes straight from the rank that has it to the rank that
/// needs it: in a message, or through a shared window for an all_gather of short rows. MPI only
/// moves bytes: its reductions lack most of the dtypes, and lose NaNs.
class Transport {
 public:
  /// Collective over MPI_COMM_WORLD. MPI must be initialised.
  explicit Transport(std::int64_t message_bytes)
      : message_bytes_(message_bytes), exchange_(message_bytes) {}

  void run(const Call& call);

 private:
  std::int64_t message_bytes_;
  Exchange exchange_;
  SharedStaging staging_;
};

}  // namespace opsweep::mpi
