#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "kernels/transfers.h"

/// Moves and reduces boxes of elements between tensors of any placement on the current device. All
/// have one dtype, except that f32 may stand for a block float.
namespace opsweep::cuda {

/// A contiguous tensor for work on `stream`, in f32 for a block float.
class Scratch {
 public:
  Scratch(const Shape& shape, DType dtype, cudaStream_t stream);
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

 private:
  Workspace memory_;
  Tensor tensor_;
};

/// Fills y from boxes of shape `extent`: by reducing them if `reduction` is set, and otherwise by
/// copying each to its place. With no parts, y is zeroed. y may be one of the parts that are
/// reduced.
void assemble(const std::vector<Part>& parts, const Shape& extent,
              std::optional<collectives::Reduction> reduction, const Tensor& y,
              cudaStream_t stream);

/// Fills y from the box of x that starts at `corner` and has y's shape.
void copy_box(const Tensor& x, const Shape& corner, const Tensor& y, cudaStream_t stream);

}  // namespace opsweep::cuda
