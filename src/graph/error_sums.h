#pragma once

#include <cstdint>

#include "graph/loops.h"

/// The inner loops of the checks: results against their true values and bounds.
namespace opsweep::graph {

/// How far a result may be from its true value.
struct Tolerance {
  double deviations;
  /// Of the result's type. Both are zero for integers.
  double epsilon;
  double min_normal;
  /// What may be flushed to zero.
  double floor;
};

/// Over the elements whose true value, variance and result are all finite.
struct ErrorSums {
  /// Of those that are not exact zeros.
  double count = 0;
  // With r the error and x the true value, both over the deviation.
  double rr = 0;
  double rx = 0;
  double xx = 0;
  /// The largest error and true value, as shares of the bound.
  double worst = 0;
  double sharpest = 0;
  /// The largest true value over its deviation, and the largest bound.
  double clearest = 0;
  double widest = 0;
  /// How many have a bound far above their true value, and the sum of those bounds' squares.
  double vague = 0;
  double vague_squares = 0;
  /// How many are left out.
  double non_finite = 0;
  Moments moments;

  void add(const ErrorSums& other);
};

/// Also gives each element's bound, and its precision: the inverse of its variance, or zero.
ErrorSums measure(const Tolerance& tolerance, std::int64_t count, Uncertain truth,
                  const double* got, double* bounds, double* precisions);

/// The first element from `first` on that is not within this share of its bound, or else `count`.
std::int64_t find_suspect(const double* got, const double* values, const double* bounds,
                          double share, std::int64_t first, std::int64_t count);

}  // namespace opsweep::graph
