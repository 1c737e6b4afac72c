#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "graph/model.h"

/// The evaluator's inner loops, which are compiled for each instruction set. A variance is infinite
/// where nothing can be said of a value, and never NaN.
namespace opsweep::graph {

/// Values with their variances.
struct Uncertain {
  const double* value;
  const double* variance;
};

/// One loop of a copy. The steps count elements.
struct CopyLoop {
  std::int64_t size;
  std::int64_t from;
  std::int64_t to;
};

void widen_rows(DType dtype, const std::byte* from, double* to, CopyLoop inner, CopyLoop outer);

/// What an elementwise primitive other than `function` needs to know. Absent operands are null.
struct Operation {
  Primitive primitive;
  std::int64_t count;
  /// How many deviations wide a secant is.
  double reach;
  /// Of the first operand.
  double lowest;
  /// An exponential stops at this argument, far past the working type's range, so that it stays
  /// finite and not zero.
  double exponent_limit;
};

void compute(const Operation& operation, const double* x, const double* y, const double* z,
             double* result);

/// Gives the variance that comes from the operands, and the size to which the operation's own
/// rounding errors are proportional.
void propagate(const Operation& operation, Uncertain x, Uncertain y, Uncertain z,
               const double* result, double* variance, double* size);

/// A node's own errors, as SumRounding has them. For an elementwise node both are its size.
struct OwnErrors {
  const double* spread;
  const double* drift;
};

void add_own_variance(const Rounding& rounding, std::int64_t count, const double* values,
                      OwnErrors errors, double* variance);

/// Gives the sample of one plane a node's own errors. Equal values get equal errors, as in real
/// arithmetic.
void perturb(const Rounding& rounding, std::int64_t count, int plane, std::uint64_t seed,
             const double* values, OwnErrors errors, double* sample);

/// S, M and Q of each row. The last two may be null.
void sum_rows(const double* terms, std::int64_t rows, std::int64_t length, double* sums,
              double* magnitudes, double* squares);
void sum_errors(const SumRounding& rounding, std::int64_t count, double terms, const double* sums,
                double* magnitudes_to_drift, double* squares_to_spread);
/// The largest of each row, and the largest variance among those that may be it. The variances may
/// be null.
void max_rows(Uncertain x, std::int64_t rows, std::int64_t length, double* largest,
              double* variance);

/// Stores `share` of each square plus any variance, times a power of two, and returns its inverse.
/// What is too small beside the largest becomes zero.
double narrow_scaled(Uncertain x, std::int64_t count, double share, float* scaled);

double dot(const double* a, const double* b, std::int64_t count);

/// Well mixed bits, and from their upper half a number from -1 to 1.
inline std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
  return (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9;
}
inline double signed_unit(std::uint64_t bits) {
  return std::bit_cast<double>(bits >> 12 | 0x4000000000000000) - 3;
}

}  // namespace opsweep::graph
