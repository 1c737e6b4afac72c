#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/index_map.h"
#include "kernels/cuda/runtime.h"
#include "opsweep/dtype.h"

/// A batch norm call, as the host lays it out. Whatever its strides, x is a matrix with a column of
/// values for each statistic. A block takes some neighbouring columns, or one part of their values.
namespace opsweep::cuda::batch_norm {

inline constexpr int kMostBlockThreads = 256;
inline constexpr int kQuadLength = 4;

/// x, grad or the result. An element lies at the sum of the two offsets.
struct Matrix {
  DType dtype = DType::f32;
  /// Null for an operand that the call lacks.
  std::byte* data = nullptr;
  IndexMap statistics;
  IndexMap values;
};

/// One number for each statistic.
struct Parameter {
  DType dtype = DType::f32;
  std::byte* data = nullptr;
  IndexMap map;
};

/// What one access of a thread moves: an element, or an aligned quad of them.
enum class Access : std::uint8_t { element, quad_of_values, quad_of_statistics };

/// Each needs the whole of the one before, and is a bit of a mask.
enum Step : std::uint8_t {
  kSumMoments = 1,
  kSetForwardTerms = 2,
  kSumGradients = 4,
  kSetBackwardTerms = 8,
  kWrite = 16,
};

inline constexpr unsigned kStepsOverValues = kSumMoments | kSumGradients | kWrite;

struct Sums {
  double first;
  double second;
};

/// With d = x - mean: y = slope d + bias, and dx = slope (grad - dx_slope d - dx_offset).
struct Terms {
  double mean;
  double inv_std;
  double slope;
  double bias;
  double dx_slope;
  double dx_offset;
};

struct Plan {
  std::int64_t statistics = 0;
  std::int64_t values = 0;
  double eps = 0;
  double momentum = 0;
  double floor = 0;
  double ceiling = 0;
  bool has_activation = false;
  bool uses_given_statistics = false;

  Access access = Access::element;
  /// Powers of two. Neighbouring threads take `across` neighbouring statistics, or quads of them.
  int threads = kWarpSize;
  int across = 1;
  /// A block's number is its part times `groups`, plus its group of statistics.
  Divisor groups;
  std::int64_t parts = 1;
  /// A multiple of kQuadLength. Only the last part is shorter, and none is empty.
  std::int64_t part_length = 0;

  /// On the device: parts x statistics, and statistics.
  Sums* part_sums = nullptr;
  Terms* terms = nullptr;

  Matrix x, grad, result;
  Parameter scale, bias, mean, variance, inv_std;
  /// The saved mean and inv_std of training, or dbias and dscale.
  Parameter first_output, second_output;
  Parameter new_mean, new_variance;
};

/// With several parts, a launch can take only one step, or blocks would have to wait for others.
void launch_steps(const Plan& plan, unsigned steps, cudaStream_t stream);

/// How many of the plan's blocks the GPU runs at once. Its parts need not be set yet.
std::int64_t resident_blocks(const Plan& plan);

}  // namespace opsweep::cuda::batch_norm
