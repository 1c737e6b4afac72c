#pragma once

#include <vector>

#include "kernels/transfers.h"
#include "opsweep/tensor.h"

/// Moves and reduces boxes of elements between tensors of any placement, where they lie. Large
/// ones are shared among the threads. Nothing here reads a tensor's padding.
namespace opsweep::cpu {

/// Copies boxes of shape `extent` into y, bit for bit. Parts have y's dtype, except that f32 may
/// stand for a block float on either side. For a block float, the boxes together cover whole rows
/// of y, and a block that gets other neighbours is rounded to its new exponent.
void copy_boxes(const std::vector<Part>& parts, const Shape& extent, const Tensor& y);

/// Reduces boxes of y's shape, in order. Floats are added in a type at least twice as precise
/// (f64 in itself) and rounded once; a minimum or maximum with a NaN is NaN. y may be a part.
void reduce_boxes(collectives::Reduction reduction, const std::vector<Part>& parts,
                  const Tensor& y);

/// Sets the padding within a tensor's tiles to zero.
void clear_padding(const Tensor& tensor);

/// Sets the elements to zero, and the padding within tiles.
void fill_zeros(const Tensor& tensor);

}  // namespace opsweep::cpu
