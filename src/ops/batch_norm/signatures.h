#pragma once

#include <cstdint>
#include <optional>

#include "ops/call.h"

/// What the batch norm operators take and give. docs/operators/batch-norm.md has the formulas.
namespace opsweep::batch_norm {

enum class Direction : std::uint8_t { train, infer, backward };

Signature make_signature(Direction direction);

/// Nothing for an operator of another family.
std::optional<Direction> direction_of(const Signature& signature);

/// A valid call with its operands by name. Those that it lacks are empty.
struct Arguments {
  explicit Arguments(const Call& call);

  Direction direction;
  /// In row-major order x is [batch, statistics, plane]: a statistic covers batch * plane values.
  /// The plane is 1 in per-activation mode, where parameters have the shape of x without its batch.
  std::int64_t batch;
  std::int64_t statistics;
  std::int64_t plane;

  double eps;
  /// The weight of the new value in the running statistics.
  double momentum;
  /// The fused activation holds y within these; without one they are infinite. A gradient passes
  /// only where y lay strictly between them.
  double floor;
  double ceiling;
  bool has_activation;

  std::optional<Tensor> x, grad, scale, bias;
  /// Inputs: `variance` is the running one, and excludes `inv_std`, the saved 1 / sqrt(v + eps).
  /// Training updates them; the other directions normalise with them.
  std::optional<Tensor> mean, variance, inv_std;

  std::optional<Tensor> y, saved_mean, saved_inv_std, new_running_mean, new_running_var;
  std::optional<Tensor> dx, dscale, dbias;

  [[nodiscard]] std::int64_t values_per_statistic() const { return batch * plane; }
  [[nodiscard]] bool uses_given_statistics() const { return mean && direction != Direction::train; }
};

}  // namespace opsweep::batch_norm
