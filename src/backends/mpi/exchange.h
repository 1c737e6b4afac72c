#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "opsweep/tensor.h"

namespace opsweep::mpi {

/// Throws Error, with MPI's message, unless `code` is MPI_SUCCESS.
void check(int code);

/// Rounds of messages between ranks. A message is a tensor in one buffer, and those between two
/// ranks arrive in the order in which they were sent.
class Exchange {
 public:
  /// MPI counts in ints, so a message of more than `part_bytes` goes in several parts.
  explicit Exchange(std::size_t part_bytes) : part_bytes_(part_bytes) {}

  /// Allocates a message buffer, which is valid until `recycle`.
  Tensor allocate(Geometry geometry);
  void recycle() { buffers_used_ = 0; }

  // The message must stay as it is until `wait` returns.
  void send(const Tensor& message, std::int64_t rank);
  void receive(const Tensor& message, std::int64_t rank);
  void wait();

  /// A pairwise barrier: the next `wait` blocks until `rank` has also called `meet` for this rank.
  void meet(std::int64_t rank);

 private:
  template <class Post>
  void post_parts(const Tensor& message, std::int64_t rank, const Post& post);

  std::size_t part_bytes_;
  std::vector<std::vector<std::byte>> buffers_;
  std::size_t buffers_used_ = 0;
  std::vector<MPI_Request> requests_;
};

}  // namespace opsweep::mpi
