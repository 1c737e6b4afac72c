#include "kernels/cuda/collectives/one_device.h"

#include "kernels/cuda/collectives/boxes.h"

namespace opsweep::cuda {

void run_collective(const Call& call, cudaStream_t stream) {
  const collectives::Collective collective(call);
  const Shape origin(collective.output_shape.size());
  for_each_result(
      collective, call,
      [&](const std::vector<Part>& parts, const Tensor& y) {
        assemble(parts, collective.piece, collective.reduction, y, stream);
      },
      [&](const Tensor& twin, const Tensor& y) { copy_box(twin, origin, y, stream); });
}

}  // namespace opsweep::cuda
