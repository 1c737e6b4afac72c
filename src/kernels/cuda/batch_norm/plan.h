#pragma once

#include <array>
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

/// x, grad or the result; or a parameter, which has one number for each statistic.
struct Operand {
  /// Null for one that the call lacks.
  std::byte* data = nullptr;
  /// From one statistic to the next. A plan for elements has Maps instead.
  std::int32_t stride = 0;
  DType dtype = DType::f32;
  /// Its place in Maps.
  std::uint8_t slot = 0;
};

/// An element of a matrix lies at the sum of its two offsets. Quads do without these, since a
/// kernel that has kilobytes of arguments takes microseconds longer to start.
struct Maps {
  static constexpr int kMatrices = 3;
  static constexpr int kParameters = 9;
  std::array<IndexMap, kMatrices + kParameters> statistics;
  std::array<IndexMap, kMatrices> values;
};

/// What one access of a thread moves: an element, or an aligned quad of them.
enum class Access : std::uint8_t { element, quad_of_values, quad_of_statistics };

/// From a value's position, which is below 2^31, to its quad.
struct QuadRows {
  /// For quads of statistics, from one value to the next. For quads of values, from the end of one
  /// row of them to the start of the next.
  std::int32_t step = 0;
  /// They divide by the length of such a row, as Divisor does.
  std::uint32_t magic = 0;
  int shift = 0;
};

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
  /// The sums of gradients need only a given mean, so kSetBackwardTerms sets the forward ones too.
  bool defers_forward_terms = false;

  Access access = Access::element;
  QuadRows quad_rows;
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

  Operand x, grad, result;
  Operand scale, bias, mean, variance, inv_std;
  /// The saved mean and inv_std of training, or dbias and dscale.
  Operand first_output, second_output;
  Operand new_mean, new_variance;
};

/// With several parts, a launch can take only one step, or blocks would have to wait for others.
void launch_steps(const Plan& plan, const Maps& maps, unsigned steps, cudaStream_t stream);

/// How many of the plan's blocks the GPU runs at once. Its parts need not be set yet.
std::int64_t resident_blocks(const Plan& plan);

}  // namespace opsweep::cuda::batch_norm
