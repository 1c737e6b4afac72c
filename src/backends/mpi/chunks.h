#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cpu/collectives/boxes.h"
#include "opsweep/tensor.h"

namespace opsweep::mpi {

struct Box {
  Shape corner;
  Shape extent;

  [[nodiscard]] Box moved_by(const Shape& offset) const;
};

/// Cuts a piece of a tensor into boxes that follow each other in row-major order.
class Chunks {
 public:
  /// Boxes have at most `elements`, except that they cut no tile of a tiled piece and no row of a
  /// block float. The piece is not empty.
  Chunks(Shape piece, std::int64_t elements, DType dtype, bool is_tiled);

  [[nodiscard]] std::int64_t count() const { return element_count(counts_); }
  [[nodiscard]] Box operator[](std::int64_t index) const;

 private:
  Shape piece_;
  Shape extent_;
  Shape counts_;
};

/// How many elements of any box of this extent lie side by side in memory, from its corner on.
std::int64_t contiguous_length(const Geometry& geometry, const Shape& extent);

/// The box as a tensor of its own, if it is one stretch of memory.
std::optional<Tensor> view_in_place(const Tensor& tensor, const Box& box);

/// Copies a box if it is one stretch of memory on both sides. Otherwise it returns false.
bool copy_stretch(const Tensor& x, const Box& from, const Tensor& y, const Box& to);

/// cpu::copy_boxes, for parts that are whole tensors of one geometry. Where they take turns in y,
/// it writes y from front to back, so that no cache line is fetched once for each part.
void join_parts(const std::vector<Part>& parts, const Shape& extent, const Tensor& y);

}  // namespace opsweep::mpi
