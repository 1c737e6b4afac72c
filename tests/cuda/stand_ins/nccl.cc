// NCCL, played by files in the group's folder. A send never waits here as a real one does, so calls
// outside ncclGroupStart and ncclGroupEnd, which might wait for each other, are refused.

#include <fmt/format.h>
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "cuda/emulator/device.h"
#include "kernels/cpu/collectives/boxes.h"

struct ncclComm {  // NOLINT(readability-identifier-naming)
  std::string name;
  int size;
  int rank;
  /// Messages so far, from one rank to another.
  std::map<std::pair<int, int>, int> sent, received;
  int splits = 0;

  [[nodiscard]] std::string file(int from, int to, int turn) const {
    return fmt::format("{}/{}-{}-{}-{}", std::getenv("OPSWEEP_RENDEZVOUS"), name, from, to, turn);
  }

  void send(const void* data, std::size_t bytes, int to) {
    const std::string path = file(rank, to, sent[{rank, to}]++);
    std::ofstream(path + "~")
        .write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
    std::filesystem::rename(path + "~", path);
  }

  void receive(void* data, std::size_t bytes, int from) {
    const std::string path = file(from, rank, received[{from, rank}]++);
    while (!std::filesystem::exists(path))
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (std::filesystem::file_size(path) != bytes) {
      opsweep::emulator::lose_device("a send and its receive differ in size");
    }
    std::ifstream(path).read(static_cast<char*>(data), static_cast<std::streamsize>(bytes));
    std::filesystem::remove(path);
  }
};

namespace opsweep::emulator {
namespace {

bool is_in_group = false;
std::vector<std::function<void()>> at_end_of_group;

Geometry vector_of(std::size_t count, ncclDataType_t type) {
  static const std::map<ncclDataType_t, DType> kTypes{
      {ncclFloat64, DType::f64},   {ncclFloat32, DType::f32}, {ncclFloat16, DType::f16},
      {ncclBfloat16, DType::bf16}, {ncclInt8, DType::i8},     {ncclUint8, DType::u8},
      {ncclInt32, DType::i32},     {ncclInt64, DType::i64}};
  return {{static_cast<std::int64_t>(count)}, kTypes.at(type)};
}

ncclResult_t check_buffer(const void* data, std::size_t bytes, int peer, ncclComm_t group) {
  if (!is_in_group) return ncclInvalidUsage;
  return is_device_memory(data, bytes) && peer >= 0 && peer < group->size ? ncclSuccess
                                                                          : ncclInvalidArgument;
}

// Rank r gets the `count` elements that start `r * step` into each x.
ncclResult_t reduce(const void* x, std::size_t step, void* y, std::size_t count,
                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t group) {
  const Geometry geometry = vector_of(count, type);
  const std::size_t bytes = geometry.total_bytes();
  ncclResult_t status = check_buffer(y, bytes, 0, group);
  for (int rank = 0; rank < group->size && status == ncclSuccess; ++rank) {
    status = ncclSend(static_cast<const std::byte*>(x) + rank * step * (bytes / count), count, type,
                      rank, group, nullptr);
  }
  at_end_of_group.emplace_back([=] {
    std::vector<Part> parts;
    for (int rank = 0; rank < group->size; ++rank) {
      parts.push_back({Tensor(geometry), {0}, {0}});
      group->receive(parts.back().tensor.address({}), bytes, rank);
    }
    using enum collectives::Reduction;
    cpu::reduce_boxes(op == ncclSum   ? sum
                      : op == ncclMin ? min
                                      : max,
                      parts, Tensor::view(y, geometry));
  });
  return status;
}

}  // namespace
}  // namespace opsweep::emulator

using namespace opsweep::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = 0;
  return ncclSuccess;
}
const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}
const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {"world"};
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  *made = new ncclComm{id.internal, size, rank};
  int own = 0;
  cudaGetDevice(&own);
  std::vector<int> devices(size);
  for (int other = 0; other < size; ++other) (*made)->send(&own, sizeof(own), other);
  for (int other = 0; other < size; ++other) (*made)->receive(&devices[other], sizeof(own), other);
  return std::ranges::count(devices, own) == 1 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommSplit(ncclComm_t all, int color, int key, ncclComm_t* made, ncclConfig_t*) {
  const std::array own{color, key, all->rank};
  *made = new ncclComm{fmt::format("{}.{}.{}", all->name, all->splits++, color), 0, 0};
  for (int rank = 0; rank < all->size; ++rank) all->send(&own, sizeof(own), rank);
  for (int rank = 0; rank < all->size; ++rank) {
    std::array<int, 3> other{};
    all->receive(&other, sizeof(other), rank);
    if (other[0] != color) continue;
    ++(*made)->size;
    if (other < own) ++(*made)->rank;
  }
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  is_in_group = true;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  is_in_group = false;
  for (const auto& work : std::exchange(at_end_of_group, {})) on_device(work);
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* x, size_t count, ncclDataType_t type, int peer, ncclComm_t group,
                      cudaStream_t) {
  const std::size_t bytes = vector_of(count, type).total_bytes();
  const ncclResult_t status = check_buffer(x, bytes, peer, group);
  if (status == ncclSuccess) on_device([&] { group->send(x, bytes, peer); });
  return status;
}

ncclResult_t ncclRecv(void* y, size_t count, ncclDataType_t type, int peer, ncclComm_t group,
                      cudaStream_t) {
  const std::size_t bytes = vector_of(count, type).total_bytes();
  at_end_of_group.emplace_back([=] { group->receive(y, bytes, peer); });
  return check_buffer(y, bytes, peer, group);
}

ncclResult_t ncclAllGather(const void* x, void* y, size_t count, ncclDataType_t type,
                           ncclComm_t group, cudaStream_t stream) {
  const std::size_t bytes = vector_of(count, type).total_bytes();
  ncclResult_t status = ncclSuccess;
  for (int rank = 0; rank < group->size; ++rank) {
    status = std::max(
        {status, ncclSend(x, count, type, rank, group, stream),
         ncclRecv(static_cast<std::byte*>(y) + rank * bytes, count, type, rank, group, stream)});
  }
  return status;
}

ncclResult_t ncclBroadcast(const void* x, void* y, size_t count, ncclDataType_t type, int root,
                           ncclComm_t group, cudaStream_t stream) {
  ncclResult_t status = ncclRecv(y, count, type, root, group, stream);
  for (int rank = 0; group->rank == root && rank < group->size; ++rank) {
    status = std::max(status, ncclSend(x, count, type, rank, group, stream));
  }
  return status;
}

ncclResult_t ncclAllReduce(const void* x, void* y, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t group, cudaStream_t) {
  return reduce(x, 0, y, count, type, op, group);
}

ncclResult_t ncclReduceScatter(const void* x, void* y, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t group, cudaStream_t) {
  return reduce(x, count, y, count, type, op, group);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
