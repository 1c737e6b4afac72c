#include "backends/mpi/chunks.h"

#include <algorithm>
#include <utility>

#include "support/integers.h"

namespace opsweep::mpi {

Box Box::moved_by(const Shape& offset) const {
  Box moved = *this;
  for (std::size_t d = 0; d < offset.size(); ++d) moved.corner[d] += offset[d];
  return moved;
}

Chunks::Chunks(Shape piece, std::int64_t elements, DType dtype, bool is_tiled)
    : piece_(std::move(piece)), extent_(piece_.size()), counts_(piece_.size()) {
  for (std::size_t d = piece_.size(); d-- > 0;) {
    const std::size_t from_last = piece_.size() - 1 - d;
    std::int64_t wanted = std::max<std::int64_t>(elements, 1);
    if (is_tiled && from_last < 2) wanted = divide_up(wanted, kTileSide) * kTileSide;
    if (is_block_float(dtype) && from_last == 0) wanted = piece_[d];
    extent_[d] = std::min(wanted, piece_[d]);
    counts_[d] = divide_up(piece_[d], extent_[d]);
    elements /= piece_[d];
  }
}

Box Chunks::operator[](std::int64_t index) const {
  Box box{unravel(index, counts_), extent_};
  for (std::size_t d = 0; d < piece_.size(); ++d) {
    box.corner[d] *= extent_[d];
    box.extent[d] = std::min(extent_[d], piece_[d] - box.corner[d]);
  }
  return box;
}

std::int64_t contiguous_length(const Geometry& geometry, const Shape& extent) {
  if (!geometry.placement().is_strided()) return 0;
  std::int64_t length = 1;
  for (std::size_t d = extent.size(); d-- > 0;) {
    if (extent[d] > 1 && geometry.strides()[d] != length) break;
    length *= extent[d];
  }
  return length;
}

std::optional<Tensor> view_in_place(const Tensor& tensor, const Box& box) {
  const Geometry& geometry = tensor.geometry();
  if (contiguous_length(geometry, box.extent) != element_count(box.extent)) return std::nullopt;
  std::int64_t offset = geometry.origin();
  for (std::size_t d = 0; d < box.corner.size(); ++d) {
    offset += box.corner[d] * geometry.strides()[d];
  }
  return Tensor::view(tensor.address({0, offset}), {box.extent, tensor.dtype()});
}

}  // namespace opsweep::mpi
