#include "backends/mpi/exchange.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>

#include "opsweep/error.h"

namespace opsweep::mpi {

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(std::string(text.data(), length));
}

Tensor Exchange::allocate(Geometry geometry) {
  if (buffers_used_ == buffers_.size()) buffers_.emplace_back();
  std::vector<std::byte>& buffer = buffers_[buffers_used_++];
  buffer.resize(std::max(buffer.size(), geometry.total_bytes()));
  return {std::move(geometry), {buffer.data()}};
}

template <class Post>
void Exchange::post_parts(const Tensor& message, std::int64_t rank, const Post& post) {
  for (std::span<std::byte> rest = message.buffer(0); !rest.empty();) {
    const std::size_t bytes = std::min(rest.size(), part_bytes_);
    check(post(rest.data(), static_cast<int>(bytes), MPI_BYTE, static_cast<int>(rank), 0,
               MPI_COMM_WORLD, &requests_.emplace_back()));
    rest = rest.subspan(bytes);
  }
}

void Exchange::send(const Tensor& message, std::int64_t rank) {
  post_parts(message, rank, MPI_Isend);
}

void Exchange::receive(const Tensor& message, std::int64_t rank) {
  post_parts(message, rank, MPI_Irecv);
}

void Exchange::meet(std::int64_t rank) {
  const int other = static_cast<int>(rank);
  check(MPI_Irecv(nullptr, 0, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests_.emplace_back()));
  check(MPI_Isend(nullptr, 0, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests_.emplace_back()));
}

void Exchange::wait() {
  check(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
  requests_.clear();
}

}  // namespace opsweep::mpi
