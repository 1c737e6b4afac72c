// floor_bw in f32 on a GPU. The device of `unruly.so:HABIT` says what it does wrong at length 3.

#include <opsweep/cuda_backend.h>

#include <string>

namespace {

std::string chosen_habit;

__global__ void write_zeros(float* first, bool traps) {
  if (traps) __trap();
  first[threadIdx.x] = 0;
}

int open(const char* device, char* message) {
  chosen_habit = device;
  return opsweep_cuda_open("", message);
}

int run(const OpsweepCall* call, char* message) {
  const OpsweepTensor& dx = *call->outputs[0];
  const std::string habit = dx.size == 3 ? chosen_habit : "";
  if (dx.dl->device.device_type != kDLCUDA) return OPSWEEP_ERROR;
  auto* first = static_cast<float*>(habit == "input" ? call->inputs[1]->dl->data : dx.dl->data);
  if (habit == "before") --first;
  if (habit == "host") *first = 0;
  const auto threads =
      static_cast<unsigned>(habit == "refused" ? 2048 : dx.size - (habit == "short"));
  write_zeros<<<1, threads>>>(first, habit == "trap");
  return habit == "trap" ? OPSWEEP_OK : opsweep_cuda_check(cudaGetLastError(), message);
}

}  // namespace

const OpsweepBackend* opsweep_backend() {
  static const OpsweepBackend backend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "unruly",
                                         .open = open,
                                         .run = run,
                                         .memory = &opsweep_cuda_memory};
  return &backend;
}
