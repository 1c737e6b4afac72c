#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/index_map.h"
#include "kernels/cuda/runtime.h"
#include "opsweep/dtype.h"

/// The launch plan of a batch norm call. Whatever its strides, x is treated as a matrix with one
/// column of values per statistic. A thread block takes some adjacent columns, either whole or one
/// range of their values (a part).
namespace opsweep::cuda::batch_norm {

inline constexpr int kMostBlockThreads = 256;
inline constexpr int kQuadLength = 4;

/// x, grad or the result; or a parameter, which has one number for each statistic.
struct Operand {
  /// Null for one that the call lacks.
  std::byte* data = nullptr;
  /// The stride between statistics. Access::element uses Maps instead.
  std::int32_t stride = 0;
  DType dtype = DType::f32;
  /// The operand's index in Maps.
  std::uint8_t slot = 0;
};

/// For Access::element: an element's offset is that of its statistic plus that of its value. The
/// quad kernels do not take these maps, since kilobytes of kernel arguments add microseconds to a
/// launch.
struct Maps {
  static constexpr int kMatrices = 3;
  static constexpr int kParameters = 9;
  std::array<IndexMap, kMatrices + kParameters> statistics;
  std::array<IndexMap, kMatrices> values;
};

/// What one load or store moves: an element, or an aligned vector of four (a quad).
enum class Access : std::uint8_t { element, quad_of_values, quad_of_statistics };

/// Maps a value's position, which is below 2^31, to the offset of its quad.
struct QuadRows {
  /// In quads. For Access::quad_of_statistics, the stride between values. For
  /// Access::quad_of_values, the gap from the end of one contiguous row of values to the start of
  /// the next.
  std::int32_t step = 0;
  /// The multiplier and shift that divide by the length of such a row, as in Divisor.
  std::uint32_t magic = 0;
  int shift = 0;
};

/// The steps, as bits of a mask. Each must finish before the next starts.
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
  /// Set if the gradient sums need only the given mean. kSetBackwardTerms then sets the forward
  /// terms too.
  bool defers_forward_terms = false;

  Access access = Access::element;
  QuadRows quad_rows;
  /// Powers of two. `across` consecutive threads take adjacent statistics, or quads of them.
  int threads = kWarpSize;
  int across = 1;
  /// The number of groups of statistics. A block's index is part * groups + group.
  Divisor groups;
  std::int64_t parts = 1;
  /// Values per part, a multiple of kQuadLength. Only the last part is shorter, and none is empty.
  std::int64_t part_length = 0;

  /// Device arrays of shape [parts][statistics] and [statistics].
  Sums* part_sums = nullptr;
  Terms* terms = nullptr;

  Operand x, grad, result;
  Operand scale, bias, mean, variance, inv_std;
  /// The saved mean and inv_std of training, or dbias and dscale.
  Operand first_output, second_output;
  Operand new_mean, new_variance;
};

/// With several parts, `steps` must be one step, since a second would need a grid-wide barrier.
void launch_steps(const Plan& plan, const Maps& maps, unsigned steps, cudaStream_t stream);

/// How many of the plan's blocks are resident on the GPU at once. `plan.parts` need not be set yet.
std::int64_t resident_blocks(const Plan& plan);

}  // namespace opsweep::cuda::batch_norm
