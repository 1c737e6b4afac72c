#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opsweep::mpi {

/// Shared memory in which each rank shows a chunk to its group. One copy serves any number of
/// readers, and needs no system call. A rank has two shelves, so that it can fill one while the
/// others read the other.
class Showcase {
 public:
  static constexpr std::int64_t kShelfBytes = 256 << 10;

  /// Every rank of MPI_COMM_WORLD makes one at the same time. It lasts as long as the process.
  Showcase();

  [[nodiscard]] std::byte* shelf(std::int64_t rank, std::int64_t round) const {
    return shelves_[rank] + round % 2 * kShelfBytes;
  }

  /// Orders this rank's reads and writes of the shelves with its messages.
  void synchronise() const;

 private:
  MPI_Win window_ = MPI_WIN_NULL;
  std::vector<std::byte*> shelves_;
};

}  // namespace opsweep::mpi
