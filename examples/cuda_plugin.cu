// A CUDA backend with two f32 kernels. relu_bw is right, and square_bw has a common mistake.
//
//   nvcc -shared -Xcompiler -fPIC -Iinclude examples/cuda_plugin.cu -o cuda_plugin.so
//   opsweep run relu_bw square_bw --backend cuda_plugin.so --profile strict

#include <opsweep/cuda_backend.h>

namespace {

constexpr int kThreads = 128;

__global__ void relu_bw(const float* grad, const float* x, float* dx, int64_t size) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < size) dx[i] = x[i] <= 0 ? 0 : grad[i];
}

// The mistake: this should be `i < size`. Every result is right, and one more lies past the end.
__global__ void square_bw(const float* grad, const float* x, float* dx, int64_t size) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i <= size) dx[i] = static_cast<float>(2.0 * x[i] * grad[i]);
}

using Kernel = void (*)(const float*, const float*, float*, int64_t);

Kernel find_kernel(const char* op) {
  if (strcmp(op, "relu_bw") == 0) return relu_bw;
  return strcmp(op, "square_bw") == 0 ? square_bw : nullptr;
}

int supports(const OpsweepCall* call, char* message) {
  if (find_kernel(call->op) != nullptr && call->inputs[0]->dtype == OPSWEEP_F32 &&
      call->inputs[1]->dtype == OPSWEEP_F32 && call->outputs[0]->dtype == OPSWEEP_F32) {
    return OPSWEEP_OK;
  }
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "relu_bw and square_bw in f32 only");
  return OPSWEEP_UNSUPPORTED;
}

// Every pointer is the device's, and opsweep waits for the kernel.
int run(const OpsweepCall* call, char* message) {
  const auto* grad = static_cast<const float*>(call->inputs[0]->dl->data);
  const auto* x = static_cast<const float*>(call->inputs[1]->dl->data);
  auto* dx = static_cast<float*>(call->outputs[0]->dl->data);
  const int64_t size = call->outputs[0]->size;
  const auto blocks = static_cast<unsigned>((size + kThreads - 1) / kThreads);
  const Kernel kernel = find_kernel(call->op);
  if (blocks > 0) kernel<<<blocks, kThreads>>>(grad, x, dx, size);
  return opsweep_cuda_check(cudaGetLastError(), message);
}

}  // namespace

const OpsweepBackend* opsweep_backend() {
  static const OpsweepBackend backend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "cuda_example",
                                         .version = "1",
                                         .open = opsweep_cuda_open,
                                         .supports = supports,
                                         .run = run,
                                         .memory = &opsweep_cuda_memory};
  return &backend;
}
