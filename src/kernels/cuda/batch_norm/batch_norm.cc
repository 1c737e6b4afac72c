#include "kernels/cuda/batch_norm/batch_norm.h"

#include "opsweep/error.h"

namespace opsweep::cuda {

void run_batch_norm(const Call& call, cudaStream_t /*stream*/) {
  throw Error(call.signature->name + " has no CUDA kernel");
}

}  // namespace opsweep::cuda
