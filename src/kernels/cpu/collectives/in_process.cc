#include "kernels/cpu/collectives/in_process.h"

#include "kernels/cpu/collectives/boxes.h"

namespace opsweep::cpu {
namespace {

void receive(const collectives::Collective& collective, const std::vector<Part>& parts,
             const Tensor& y) {
  if (parts.empty()) return fill_zeros(y);
  if (collective.reduction) return reduce_boxes(*collective.reduction, parts, y);
  // In an in-place broadcast, the root's y is its x, so there is nothing to copy.
  const Location first = y.geometry().run_at(0).start;
  const Tensor& x = parts[0].tensor;
  if (x.address(x.geometry().run_at(0).start) == y.address(first)) return;
  copy_boxes(parts, collective.piece, y);
}

}  // namespace

void run_collective(const Call& call) {
  const collectives::Collective collective(call);
  const Shape origin(collective.output_shape.size());
  for_each_result(
      collective, call,
      [&](const std::vector<Part>& parts, const Tensor& y) {
        receive(collective, parts, y);
        clear_padding(y);
      },
      [&](const Tensor& twin, const Tensor& y) {
        copy_boxes({{twin, origin, origin}}, collective.output_shape, y);
        clear_padding(y);
      });
}

}  // namespace opsweep::cpu
