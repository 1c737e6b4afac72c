#pragma once

#include <vector>

#include "kernels/transfers.h"
#include "opsweep/tensor.h"

/// Copies and reduces boxes of elements directly between tensors of any placement. Large boxes are
/// divided among the threads. Nothing here reads a tensor's padding.
namespace opsweep::cpu {

/// Copies boxes of shape `extent` into y, bit for bit. Parts have y's dtype, except that f32 may
/// stand for a block float on either side. For a block float, the boxes together must cover whole
/// rows of y, and elements that end up in different blocks are rounded to their new shared
/// exponent.
void copy_boxes(const std::vector<Part>& parts, const Shape& extent, const Tensor& y);

/// Reduces boxes of y's shape into y, in order. Floats are accumulated in a type at least twice as
/// precise (f64 in f64) and rounded once; a minimum or maximum with a NaN is NaN. y may be one of
/// the parts.
void reduce_boxes(collectives::Reduction reduction, const std::vector<Part>& parts,
                  const Tensor& y);

/// Sets the padding within a tensor's tiles to zero.
void clear_padding(const Tensor& tensor);

/// Sets the elements and the tile padding to zero.
void fill_zeros(const Tensor& tensor);

}  // namespace opsweep::cpu
