#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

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

/// By its ending, in any letter case.
bool is_npy_path(std::string_view text);
/// Whether a case line, or a part of one, may name such a file.
bool mentions_npy(std::string_view text);

/// Takes floats of 16 to 64 bits, complex numbers, bool, and the two-byte void that NumPy writes
/// for bfloat16.
NpyHeader read_npy_header(const std::string& path);
Tensor read_npy(const std::string& path);

struct NpyEntry {
  Shape index;
  double value = 0;
};

/// The finite value of a floating or complex file that is largest in magnitude, or zero. It reads a
/// piece at a time.
NpyEntry find_largest_in_npy(const std::string& path);

/// Types that NumPy lacks are written as f32, which holds their values exactly.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace opsweep
