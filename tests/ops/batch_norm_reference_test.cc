// Audits the batch norm reference. MPFR differentiates the forward formula numerically, so the
// audit shares no gradient formula with it.

#include "ops/batch_norm_calls.h"
#include "testing/big.h"

namespace opsweep::test {
namespace {

using Bigs = std::vector<Big>;

constexpr std::int64_t kValuesPerChannel = 7;
constexpr double kNudge = 0x1p-240;

Big sum(const Bigs& terms, std::size_t first = 0) {
  return first == terms.size() ? Big(0) : terms[first] + sum(terms, first + 1);
}

struct Forward {
  Bigs x;
  Big mean;
  Big variance;
  Big inv_std;

  Forward(const Bigs& values, double eps)
      : x(values),
        mean(sum(x) / kValuesPerChannel),
        variance(mean_square(x) - mean * mean),
        inv_std(Big::of(mpfr_rec_sqrt, variance + eps)) {}

  static Big mean_square(const Bigs& values) {
    Bigs squares;
    for (const Big& value : values) squares.push_back(value * value);
    return sum(squares) / kValuesPerChannel;
  }

  [[nodiscard]] Big y(std::size_t i, const Big& scale, const Big& bias, bool clamps) const {
    const Big plain = scale * (x[i] - mean) * inv_std + bias;
    return clamps ? Big::of(mpfr_min, Big::of(mpfr_max, plain, Big(-0.75)), Big(1.5)) : plain;
  }
};

void expect_reference(const Call& call, std::string_view output, std::size_t i, const Big& truth) {
  const double got = reference_of(call, output_index(call, output))[i];
  EXPECT_NEAR(got, truth.rounded(), 1e-11 * (1 + std::abs(truth.rounded()))) << output << i;
}

class BatchNormReference : public testing::TestWithParam<std::tuple<double, bool>> {
 protected:
  static bool clamps() { return std::get<1>(GetParam()); }
  static BatchNormCall setup(const std::string& op) {
    const BatchNormCall call = one_channel(op, kValuesPerChannel, std::get<0>(GetParam()));
    return clamps() ? with_clamp(call) : call;
  }
  static Bigs bigs(const Floats& values) { return {values.begin(), values.end()}; }
};

TEST_P(BatchNormReference, TrainsAsMpfrDoes) {
  const BatchNormCall given = setup("batch_norm_train");
  const Call call = given.make();
  const Forward truth(bigs(given.inputs.at("x")), 0.01);
  for (std::size_t i = 0; i < kValuesPerChannel; ++i) {
    expect_reference(call, "y", i, truth.y(i, -1.5, 0.25, clamps()));
  }
  expect_reference(call, "saved_mean", 0, truth.mean);
  expect_reference(call, "saved_inv_std", 0, truth.inv_std);
  expect_reference(call, "new_running_mean", 0, -2 + 0.3 * (truth.mean + 2));
  expect_reference(call, "new_running_var", 0,
                   5 + 0.3 * (truth.variance * kValuesPerChannel / (kValuesPerChannel - 1) - 5));
}

TEST_P(BatchNormReference, InfersAsMpfrDoes) {
  BatchNormCall given = setup("batch_norm_infer");
  const Bigs x = bigs(given.inputs.at("x"));
  const float mean = given.inputs.at("x")[2];
  given.inputs.insert({{"running_mean", {mean}}, {"running_var", {3}}});
  const Call call = given.make();
  for (std::size_t i = 0; i < kValuesPerChannel; ++i) {
    const double y = (-1.5 * (x[i] - mean) / Big::of(mpfr_sqrt, Big(3) + 0.01) + 0.25).rounded();
    expect_reference(call, "y", i, clamps() ? std::clamp(y, -0.75, 1.5) : y);
  }
}

TEST_P(BatchNormReference, HasTheGradientsOfTheForwardFormula) {
  const BatchNormCall given = setup("batch_norm_bw");
  const Call call = given.make();
  // The operands are x, then scale and bias.
  const auto loss = [&](std::size_t moved, double step) {
    const auto operand = [&](std::size_t i, double at) {
      return Big(at) + (i == moved ? step : 0);
    };
    Bigs x;
    for (std::size_t i = 0; i < kValuesPerChannel; ++i)
      x.push_back(operand(i, given.inputs.at("x")[i]));
    const Forward forward(x, 0.01);
    Bigs terms;
    for (std::size_t i = 0; i < kValuesPerChannel; ++i) {
      terms.push_back(given.inputs.at("grad")[i] * forward.y(i, operand(kValuesPerChannel, -1.5),
                                                             operand(kValuesPerChannel + 1, 0.25),
                                                             clamps()));
    }
    return sum(terms);
  };
  const auto slope = [&](std::size_t i) { return (loss(i, kNudge) - loss(i, 0)) / kNudge; };
  for (std::size_t i = 0; i < kValuesPerChannel; ++i) expect_reference(call, "dx", i, slope(i));
  expect_reference(call, "dscale", 0, slope(kValuesPerChannel));
  expect_reference(call, "dbias", 0, slope(kValuesPerChannel + 1));
}

INSTANTIATE_TEST_SUITE_P(, BatchNormReference,
                         testing::Combine(testing::Values(0.0, 3.0, -1e4), testing::Bool()));

}  // namespace
}  // namespace opsweep::test
