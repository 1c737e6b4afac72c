#include "kernels/cuda/eigh/eigh.h"

#include "opsweep/error.h"

namespace opsweep::cuda {

void run_eigh(const Call& call, cudaStream_t /*stream*/) {
  throw Error(call.signature->name + " has no CUDA kernel");
}

}  // namespace opsweep::cuda
