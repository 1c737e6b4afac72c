// The backend `nccl`: the CUDA kernels, with each rank of a collective on a GPU of its own.

#include <fmt/format.h>

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/nccl/transport.h"
#include "backends/nccl/world.h"

namespace opsweep::nccl {
namespace {

OpsweepBackend table;

int open(const char* device, char* message) {
  return report_errors(message, [&] {
    static const std::string text =
        fmt::format(OPSWEEP_VERSION " ({}, NCCL {})", open_device_of_rank(device), version());
    table.version = text.c_str();
  });
}

int supports(const OpsweepCall* call, char* message) {
  if (call->mesh == nullptr) return cuda::backend().supports(call, message);
  return report_errors(message, [&] { check_enough_gpus(call_from_c(*call)); });
}

int run(const OpsweepCall* call, char* message) {
  if (call->mesh == nullptr) return cuda::backend().run(call, message);
  return report_errors(message, [&] { run_native_collective(call_from_c(*call), nullptr); });
}

}  // namespace
}  // namespace opsweep::nccl

const OpsweepBackend* opsweep_backend() {
  OpsweepBackend& table = opsweep::nccl::table;
  table = opsweep::cuda::backend();
  table.name = "nccl";
  table.open = opsweep::nccl::open;
  table.supports = opsweep::nccl::supports;
  table.run = opsweep::nccl::run;
  table.launch = OPSWEEP_LAUNCH_RANKS;
  return &table;
}
