#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "opsweep/tensor.h"

/// NumPy's .npy files. All of these throw Error, naming the file.
namespace opsweep {

struct NpyHeader {
  Shape shape;
  DType dtype = DType::f32;
  bool column_major = false;
  bool big_endian = false;
  std::size_t data_offset = 0;
};

/// Takes floats of 16 to 64 bits, complex numbers, bool, and the two-byte void that NumPy writes
/// for bfloat16.
NpyHeader read_npy_header(const std::string& path);
Tensor read_npy(const std::string& path);

/// Types that NumPy lacks are written as f32, which holds their values exactly.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace opsweep
