#include "backends/nccl/world.h"

#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "backends/backend.h"
#include "backends/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "opsweep/error.h"
#include "support/text.h"

namespace opsweep::nccl {
namespace {

// The number of GPUs, counting from the selected one.
int usable_gpus = 0;

// Outside a group, a worker is rank 0 of 1.
int group_setting(const char* name, int usual) {
  const char* const text = std::getenv(name);
  return text == nullptr ? usual : static_cast<int>(parse_integer(text));
}

// Rank 0 writes the NCCL id to the group's folder, and the others poll for it. If rank 0 dies,
// opsweep kills the waiting ranks.
ncclUniqueId shared_id(int rank) {
  const char* const folder = std::getenv("OPSWEEP_RENDEZVOUS");
  if (folder == nullptr) throw Error("NCCL runs only in a group of opsweep's workers");
  const std::filesystem::path path = std::filesystem::path(folder) / "nccl-id";
  ncclUniqueId id{};
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    const std::string draft = path.string() + ".draft";
    std::ofstream(draft, std::ios::binary).write(id.internal, sizeof(id));
    std::filesystem::rename(draft, path);
  }
  while (!std::filesystem::exists(path)) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  if (!std::ifstream(path, std::ios::binary).read(id.internal, sizeof(id))) {
    throw Error(fmt::format("{} is incomplete; is the disk full?", path.string()));
  }
  return id;
}

}  // namespace

void check(ncclResult_t status) {
  if (status == ncclSuccess) return;
  throw cuda::DeviceError(
      fmt::format("NCCL: {}\n{}", ncclGetErrorString(status), ncclGetLastError(nullptr)));
}

std::string version() {
  int code = 0;
  check(ncclGetVersion(&code));
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

std::string open_device_of_rank(const std::string& first_gpu) {
  const int first = cuda::find_device(first_gpu);
  int gpus = 0;
  cuda::check(cudaGetDeviceCount(&gpus));
  usable_gpus = gpus - first;
  // A group with more ranks than GPUs declines every case, so it need not open a device.
  if (group_setting("OPSWEEP_RANKS", 1) <= usable_gpus) {
    cuda::open_device(first + group_setting("OPSWEEP_RANK", 0));
  }
  return cuda::device_description(first);
}

void check_enough_gpus(const Call& call) {
  const std::int64_t ranks = element_count(integers(call.attributes, "mesh"));
  if (ranks <= usable_gpus) return;
  throw Unsupported(
      fmt::format("NCCL needs a GPU for each of {} ranks, and has {}", ranks, usable_gpus));
}

ncclComm_t world() {
  static ncclComm_t communicator = [] {
    const int rank = group_setting("OPSWEEP_RANK", 0);
    ncclComm_t made = nullptr;
    check(ncclCommInitRank(&made, group_setting("OPSWEEP_RANKS", 1), shared_id(rank), rank));
    return made;
  }();
  return communicator;
}

}  // namespace opsweep::nccl
