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
  /// A box has at most `elements` elements, unless that would split a tile of a tiled piece or a
  /// row of a block float. The piece must not be empty.
  Chunks(Shape piece, std::int64_t elements, DType dtype, bool is_tiled);

  [[nodiscard]] std::int64_t count() const { return element_count(counts_); }
  [[nodiscard]] Box operator[](std::int64_t index) const;

 private:
  Shape piece_;
  Shape extent_;
  Shape counts_;
};

/// The length of the contiguous run in memory that starts at the corner of any box of this extent.
std::int64_t contiguous_length(const Geometry& geometry, const Shape& extent);

/// A view of the box, if it is contiguous in memory.
std::optional<Tensor> view_in_place(const Tensor& tensor, const Box& box);

/// Copies a box if it is contiguous in both x and y. Otherwise returns false.
bool copy_stretch(const Tensor& x, const Box& from, const Tensor& y, const Box& to);

/// As cpu::copy_boxes, for parts that are whole tensors of one geometry. If the parts interleave in
/// y, it writes y front to back, so that each cache line is fetched once and not once per part.
void join_parts(const std::vector<Part>& parts, const Shape& extent, const Tensor& y);

}  // namespace opsweep::mpi
