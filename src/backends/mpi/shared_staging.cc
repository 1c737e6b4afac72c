#include "backends/mpi/shared_staging.h"

#include "backends/mpi/exchange.h"

namespace opsweep::mpi {

SharedStaging::SharedStaging() {
  void* own = nullptr;
  check(MPI_Win_allocate_shared(2 * kShelfBytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                                static_cast<void*>(&own), &window_));
  check(MPI_Win_lock_all(MPI_MODE_NOCHECK, window_));
  int ranks = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
  for (int rank = 0; rank < ranks; ++rank) {
    MPI_Aint bytes = 0;
    int unit = 0;
    check(MPI_Win_shared_query(window_, rank, &bytes, &unit,
                               static_cast<void*>(&shelves_.emplace_back())));
  }
}

void SharedStaging::synchronise() const { check(MPI_Win_sync(window_)); }

}  // namespace opsweep::mpi
