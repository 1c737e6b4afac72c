// The backend `cuda`, and the same kernels for opsweep.ops.

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/gpu_library.h"
#include "kernels/cuda/compute.h"
#include "opsweep/cuda_backend.h"

namespace opsweep::cuda {
namespace {

template <class Action>
int on_device(int device, char* message, const Action& action) {
  int before = device;
  int status = report_errors(message, [&] {
    before = current_device();
    if (before != device) check(cudaSetDevice(device));
    action();
  });
  if (before != device && opsweep_cuda_check(cudaSetDevice(before), message) != OPSWEEP_OK) {
    status = OPSWEEP_ERROR;
  }
  return status;
}

int compute_for_caller(const OpsweepCall* call, int device, void* stream, bool waits,
                       char* message) {
  return on_device(device, message, [&] {
    compute(call_from_c(*call), static_cast<cudaStream_t>(stream));
    if (waits) check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
  });
}

int allocate_for_caller(int device, std::size_t bytes, void** data, char* message) {
  return on_device(device, message, [&] { check(cudaMalloc(data, bytes)); });
}

}  // namespace
}  // namespace opsweep::cuda

const OpsweepBackend* opsweep_backend() { return &opsweep::cuda::backend(); }

const OpsweepGpuLibrary* opsweep_gpu_library() {
  static constexpr OpsweepGpuLibrary kLibrary{
      opsweep::cuda::compute_for_caller, opsweep::cuda::allocate_for_caller, opsweep_cuda_release};
  return &kLibrary;
}
