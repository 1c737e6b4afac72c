#include "kernels/cuda/collectives/one_device.h"

#include "opsweep/error.h"

namespace opsweep::cuda {

void run_collective(const Call& call, cudaStream_t /*stream*/) {
  throw Error(call.signature->name + " has no CUDA kernel");
}

}  // namespace opsweep::cuda
