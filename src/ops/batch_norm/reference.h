#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "judge/comparison.h"
#include "ops/batch_norm/signatures.h"
#include "tensor/chunks.h"

/// True values in float64, and the error that f32 arithmetic may add to each. "The error bound" in
/// docs/operators/batch-norm.md derives the bounds, with the same letters.
namespace opsweep::batch_norm {

enum class Quantity : std::uint8_t {
  y,
  dx,
  saved_mean,
  saved_inv_std,
  new_running_mean,
  new_running_var,
  dscale,
  dbias,
};

inline constexpr double kRoundoff = 0x1p-24;  // u
/// The roundings that follow a sum: a division, a root, a difference and a few products.
inline constexpr double kFixedRoundings = 8;

constexpr bool is_per_element(Quantity quantity) { return quantity <= Quantity::dx; }
Quantity quantity_of(const Output& output);

/// A result before it is rounded to its type.
struct Estimate {
  double value = 0;
  /// A right result lies between these. They are not finite if any result may be right.
  double low = 0;
  double high = 0;
  /// The bounds of a long sum can admit any value of its size, zero included. A result that is
  /// within them, but further than this from the value, is neither right nor wrong.
  double telling_error = HUGE_VAL;
  /// Whether an activation has hidden an infinity or NaN, which a kernel may pass on instead.
  bool hides_non_finite = false;
};

/// The values that one mean and one variance cover.
struct Group {
  /// Those that normalise: given, or else the batch's.
  double mean = 0;
  double inv_std = 0;
  /// The batch's biased variance, unless statistics are given.
  double variance = 0;
  double scale = 0;
  double bias = 0;
  double old_mean = 0;
  double old_variance = 0;
  /// The largest |x|, and whether x and grad are finite throughout.
  double largest = 0;
  bool is_finite = true;

  double magnitude = 0;        ///< s
  double mean_error = 0;       ///< d
  double variance_growth = 0;  ///< g, the relative error of the sum of squares
  double error = 0;            ///< E, the relative error of a normalised value

  /// Over the gradient that passes the activation: its sum, and its sum times h.
  double dbias = 0;
  double dscale = 0;
  double grad_size = 0;              ///< the sum of |grad|
  double weighted_grad_size = 0;     ///< M B, the sum of |grad| w
  double weighted_grad_squares = 0;  ///< T squared, the sum of (grad w)^2
  double largest_weighted_grad = 0;
  /// How far rounding may move the first two sums, and what stands for E in the bound of dx.
  double dbias_error = 0;
  double dscale_error = 0;
  double dx_error = 0;
  /// The sum of |grad| over the elements that may or may not pass, and how far they may move the
  /// first two sums.
  double doubtful_size = 0;
  double dbias_doubt = 0;
  double dscale_doubt = 0;
};

/// Calls `visit(position, group, x, grad)` for each element in row-major order, after
/// `start_chunk(first, count)` for its chunk. The gradient is zero in a forward call.
template <class StartChunk, class Visit>
void for_each_element(const Arguments& args, const StartChunk& start_chunk, const Visit& visit) {
  std::array<float, kChunkElements> x{};
  std::array<float, kChunkElements> grad{};
  std::int64_t group = 0;
  std::int64_t in_plane = 0;
  for_each_chunk(args.x.value().geometry(), [&](std::int64_t first, std::int64_t count) {
    args.x.value().read(first, std::span(x).first(count));
    if (args.grad) args.grad->read(first, std::span(grad).first(count));
    start_chunk(first, count);
    for (std::int64_t i = 0; i < count; ++i) {
      visit(first + i, group, double{x[i]}, double{grad[i]});
      if (++in_plane < args.plane) continue;
      in_plane = 0;
      if (++group == args.statistics) group = 0;
    }
  });
}

template <class Visit>
void for_each_element(const Arguments& args, const Visit& visit) {
  for_each_element(args, [](std::int64_t, std::int64_t) {}, visit);
}

/// The batch's mean, variance and inv_std for each group, by two passes.
std::vector<Group> measure_batch(const Arguments& args);

class Reference {
 public:
  Reference(const Arguments& args, const Criteria& criteria);

  [[nodiscard]] const Group& group(std::int64_t index) const { return groups_[index]; }

  /// `x` and `grad` matter for y and dx alone.
  [[nodiscard]] Estimate estimate(Quantity quantity, const Group& group, double x,
                                  double grad) const;

  /// Whether a bound, which is of first order, does not hold for the group.
  [[nodiscard]] bool is_inconclusive(Quantity quantity, const Group& group) const;
  /// Whether so much of the gradient lies at the activation's limits that the rest proves little.
  [[nodiscard]] bool is_mostly_in_doubt() const;

 private:
  struct Passage {
    double grad;
    double doubt;
    /// For an element in doubt, which limit it is near and on which side.
    std::size_t side = 0;
  };

  void read_parameters();
  void sum_gradients();
  // For more than kMostShortTerms values under the standard profile. They are in long_channels.cc.
  void tighten_statistics();
  void tighten_gradients();
  [[nodiscard]] double error_of(const Group& group) const;
  [[nodiscard]] Estimate before_activation(const Group& group, double x) const;
  [[nodiscard]] Passage through_activation(const Group& group, double x, double grad) const;
  [[nodiscard]] Estimate input_gradient(const Group& group, double x, double incoming) const;
  [[nodiscard]] Estimate running(double old, double fresh, double fresh_error) const;

  const Arguments& args_;
  Profile profile_;
  double count_;        // M
  double tree_growth_;  // G u under the strict profile
  double growth_;       // G u
  double underflow_;    // what one operand or operation may lose near zero
  FloatFormat x_format_;
  std::vector<Group> groups_;
};

}  // namespace opsweep::batch_norm
