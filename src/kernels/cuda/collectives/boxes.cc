#include "kernels/cuda/collectives/boxes.h"

#include "kernels/cuda/collectives/box_kernels.h"
#include "kernels/cuda/elementwise/elementwise.h"

namespace opsweep::cuda {
namespace {

Geometry scratch_geometry(const Shape& shape, DType dtype) {
  return {shape, is_block_float(dtype) ? DType::f32 : dtype};
}

}  // namespace

Scratch::Scratch(const Shape& shape, DType dtype, cudaStream_t stream)
    : memory_(scratch_geometry(shape, dtype).total_bytes(), stream),
      tensor_(scratch_geometry(shape, dtype), {memory_.data()}) {}

void assemble(const std::vector<Part>& parts, const Shape& extent,
              std::optional<collectives::Reduction> reduction, const Tensor& y,
              cudaStream_t stream) {
  if (y.size() == 0) return;
  if (is_block_float(y.dtype())) {
    const Scratch values(y.shape(), y.dtype(), stream);
    assemble(parts, extent, reduction, values.tensor(), stream);
    return convert(values.tensor(), y, stream);
  }
  StorageTables tables(stream);
  const Storage whole = tables.describe(y);
  if (parts.empty()) return launch_move({}, whole, y.size(), stream);
  std::vector<Storage> sources;
  sources.reserve(parts.size());
  for (const Part& part : parts) {
    sources.push_back(box_of(tables.describe(part.tensor), part.tensor, part.from, extent));
  }
  if (reduction) return launch_reduction(*reduction, sources, whole, y.size(), stream);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    launch_move(sources[i], box_of(whole, y, parts[i].to, extent), element_count(extent), stream);
  }
}

void copy_box(const Tensor& x, const Shape& corner, const Tensor& y, cudaStream_t stream) {
  assemble({{x, corner, Shape(corner.size())}}, y.shape(), std::nullopt, y, stream);
}

}  // namespace opsweep::cuda
