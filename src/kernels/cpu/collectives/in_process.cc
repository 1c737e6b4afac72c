#include "kernels/cpu/collectives/in_process.h"

#include <map>

#include "kernels/cpu/collectives/boxes.h"
#include "kernels/cpu/collectives/transfers.h"

namespace opsweep::cpu {
namespace {

void receive(const collectives::Collective& collective, const Operands& inputs, std::int64_t rank,
             const Tensor& y) {
  std::vector<Part> parts;
  for (Transfer& transfer : transfers_to(collective, rank)) {
    parts.push_back({*inputs[transfer.source], std::move(transfer.from), std::move(transfer.to)});
  }
  if (parts.empty()) return fill_zeros(y);
  if (collective.reduction) return reduce_boxes(*collective.reduction, parts, y);
  // The root of a broadcast in place has its result already.
  const Location first = y.geometry().run_at(0).start;
  const Tensor& x = parts[0].tensor;
  if (x.address(x.geometry().run_at(0).start) == y.address(first)) return;
  copy_boxes(parts, collective.piece, y);
}

}  // namespace

void run_collective(const Call& call) {
  const collectives::Collective collective(call);
  if (element_count(collective.output_shape) == 0) return;
  const Shape origin(collective.output_shape.size());
  // Ranks with one result copy it from the first of them, which also makes them agree.
  std::map<std::int64_t, Tensor> finished;
  for (std::int64_t rank = 0; rank < collective.mesh.size(); ++rank) {
    const std::optional<Tensor>& y = call.outputs[rank];
    if (!y) continue;
    const auto [twin, is_new] = finished.emplace(collective.first_with_result_of(rank), *y);
    if (is_new) {
      receive(collective, call.inputs, rank, *y);
    } else {
      copy_boxes({{twin->second, origin, origin}}, collective.output_shape, *y);
    }
    clear_padding(*y);
  }
}

}  // namespace opsweep::cpu
