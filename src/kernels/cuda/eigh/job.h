#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/index_map.h"
#include "kernels/cuda/runtime.h"
#include "opsweep/dtype.h"

/// An eigh call as kernel arguments, and the functions that launch its kernels.
namespace opsweep::cuda::eigh {

/// Matrices with any strides. Eigenvalues are a matrix of one row.
struct Stack {
  /// Null for an output that is not wanted.
  std::byte* data = nullptr;
  IndexMap starts;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
};

/// As opsweep::eigh::Arguments, and never empty.
struct Job {
  DType dtype;
  std::int64_t batch;
  std::int64_t n;
  bool lower;
  std::int64_t first;
  std::int64_t last;
  Stack a, w, v;
};

/// Solves by Jacobi's method. Returns false, and does nothing, if the matrices are too large.
bool solve_small(const Job& job, cudaStream_t stream);

/// Some of a job's matrices as cuSOLVER takes them: dense, in column-major order.
struct Staged {
  std::int64_t first_matrix;
  std::int64_t count;
  std::byte* matrices;
  std::byte* values;
  /// For each matrix: cuSOLVER's `info`, and the largest magnitude of any real or imaginary part,
  /// which is infinite if there is a NaN.
  int* info;
  double* largest;
  /// For each eigenvalue, its place in the output.
  int* ranks;
  /// If set, each matrix is scaled and conditioned (see staging.cu), or zeroed if it is not finite,
  /// and both triangles are filled. Its eigenvalues are sorted afterwards. Otherwise everything is
  /// copied unchanged.
  bool is_prepared;
};

void stage(const Job& job, const Staged& staged, cudaStream_t stream);

/// Writes the outputs. They are NaN where cuSOLVER failed, or a prepared matrix was not finite.
void unstage(const Job& job, const Staged& staged, cudaStream_t stream);

}  // namespace opsweep::cuda::eigh
