#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opsweep::mpi {

/// Shared memory in which each rank publishes a chunk to its group. One copy serves any number of
/// readers, and needs no system call. It is double-buffered: each rank has two buffers (`shelf`),
/// so it can fill one while the others read the other.
class SharedStaging {
 public:
  static constexpr std::int64_t kShelfBytes = 256 << 10;

  /// Collective over MPI_COMM_WORLD. The memory is not freed until the process exits.
  SharedStaging();

  [[nodiscard]] std::byte* shelf(std::int64_t rank, std::int64_t round) const {
    return shelves_[rank] + round % 2 * kShelfBytes;
  }

  /// A memory fence: orders this rank's accesses to the buffers with respect to its messages.
  void synchronise() const;

 private:
  MPI_Win window_ = MPI_WIN_NULL;
  std::vector<std::byte*> shelves_;
};

}  // namespace opsweep::mpi
