#pragma once

#include <cstddef>
#include <cstdint>

#include "opsweep/tensor.h"

namespace opsweep {

inline constexpr std::size_t kLargestElementBytes = 16;

// The stored bits of `count` elements in row-major order, packed. Not for block floats.
void read_raw(const Tensor& tensor, std::int64_t first, std::int64_t count, std::byte* packed);
void write_raw(const Tensor& tensor, std::int64_t first, std::int64_t count,
               const std::byte* packed);

// Packs rows of a matrix whose columns are contiguous, and `step` elements apart. An element has 2
// or 4 bytes.
void read_transposed(std::int64_t bytes, const std::byte* from, std::int64_t step,
                     std::int64_t rows, std::int64_t columns, std::byte* packed);

// Padding included, but not the holes of a sparse tensor. The two must have one geometry.
bool has_same_bytes(const Tensor& a, const Tensor& b);
void copy_bytes(const Tensor& from, const Tensor& to);

}  // namespace opsweep
