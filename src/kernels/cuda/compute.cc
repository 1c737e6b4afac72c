#include "kernels/cuda/compute.h"

#include "kernels/checked_call.h"
#include "kernels/cuda/batch_norm/batch_norm.h"
#include "kernels/cuda/collectives/one_device.h"
#include "kernels/cuda/eigh/eigh.h"
#include "kernels/cuda/elementwise/elementwise.h"
#include "ops/batch_norm/signatures.h"
#include "ops/eigh/signatures.h"
#include "support/float_environment.h"

namespace opsweep::cuda {

void compute(const Call& call, cudaStream_t stream) {
  const CleanFloatEnvironment environment;
  const Call checked =
      checked_call(call.signature->name, call.inputs, call.outputs, call.attributes);
  if (call.signature->is_collective) return run_collective(checked, stream);
  if (batch_norm::direction_of(*call.signature)) return run_batch_norm(checked, stream);
  if (opsweep::eigh::is_eigh(*call.signature)) return run_eigh(checked, stream);
  run_elementwise(checked, stream);
}

}  // namespace opsweep::cuda
