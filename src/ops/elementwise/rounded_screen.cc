#include "ops/elementwise/rounded_screen.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "ops/elementwise/chunk_reference.h"
#include "ops/elementwise/element_rule.h"
#include "tensor/codec.h"
#include "tensor/raw_elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/rounded_screen.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/elementwise/binades-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsweep::elementwise::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Half a ULP, and a little for a kernel that rounds to f32 first.
constexpr double kRoundingUlps = 0.5 + 1.0 / 64;

class RoundedScreen {
 public:
  RoundedScreen(const Contract& contract, const Call& call, const Criteria& criteria)
      : contract_(contract),
        call_(call),
        point_(contract.constants(call)),
        x_(call.inputs.back().value()),
        x_codec_(codec_for(x_.dtype())),
        format_(float_format(call.outputs[0]->dtype())),
        poison_(PoisonTest(call.outputs[0]->dtype(), criteria.poison).value().value_or(NAN)),
        profile_(criteria.profile),
        tolerance_(ElementRule(contract, call, 0, criteria).tolerance()),
        least_bound_(tolerance_.at(1, 0)),
        is_constant_(contract.factors.is_constant()),
        table_(is_constant_ ? 0 : 65536, NAN) {
    grad_.fill(1);
    if (!is_constant_) return;
    contract.factors(point_, found_);
    factors_.fill(found_[0].value);
    (*terms_)[0] = terms_of(found_[0], profile_);
  }

  [[nodiscard]] double worst_error() const { return worst_error_; }
  [[nodiscard]] double worst_ulps() const { return worst_ulps_; }

  bool clears(std::int64_t first, std::int64_t count, Moments& moments) {
    if (contract_.is_gradient()) call_.inputs[0]->read(first, std::span(grad_).first(count));
    call_.outputs[0]->read(first, std::span(got_).first(count));
    // `factors_` keeps a constant factor from the start.
    if (!is_constant_) look_up_factors(first, count);
    for (std::int64_t i = count; i % kLanes != 0; ++i) factors_[i] = grad_[i] = got_[i] = 0;
    return compare(count, moments);
  }

 private:
  static constexpr hn::ScalableTag<double> kDouble{};
  static constexpr hn::Rebind<float, hn::ScalableTag<double>> kFloat{};
  static constexpr std::int64_t kLanes = hn::MaxLanes(kDouble);
  static constexpr std::int64_t kStep = 8;

  void look_up_factors(std::int64_t first, std::int64_t count) {
    read_raw(x_, first, count, reinterpret_cast<std::byte*>(x_bits_.data()));
    const double* const table = table_.data();
    for (std::int64_t start = 0; start < count; start += kStep) {
      // A sum is NaN if any term is, and costs less than a test of each.
      double sum = 0;
      for (std::int64_t i = start; i < start + kStep; ++i) sum += factors_[i] = table[x_bits_[i]];
      if (std::isnan(sum)) [[unlikely]]
        evaluate_step(start);
    }
  }

  HWY_NOINLINE void evaluate_step(std::int64_t first) {
    for (std::int64_t i = first; i < first + kStep; ++i) {
      if (!std::isnan(factors_[i])) continue;
      double& factor = table_[x_bits_[i]];
      if (std::isnan(factor)) {
        float x = 0;
        x_codec_.decode(reinterpret_cast<const std::byte*>(x_bits_.data()), i, 1, &x);
        point_[0] = x;
        contract_.evaluate(point_, found_);
        // An infinity or NaN may have several right answers, which only the full judge compares.
        if (std::isfinite(x) && found_[0].form <= ReferenceValue::Form::straight)
          factor = found_[0].value;
        (*terms_)[x_bits_[i]] = terms_of(found_[0], profile_);
      }
      factors_[i] = factor;
    }
  }

  bool compare(std::int64_t count, Moments& moments) {
    const auto min_normal = hn::Set(kDouble, format_.min_normal);
    const auto poison = hn::Set(kDouble, poison_);
    auto is_written = min_normal == min_normal;
    auto largest = hn::Zero(kDouble);
    auto x_sum = largest;
    auto y_sum = x_sum;
    auto xx_sum = x_sum;
    auto yy_sum = x_sum;
    auto xy_sum = x_sum;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const auto x = hn::PromoteTo(kDouble, hn::Load(kFloat, &got_[i]));
      const auto y =
          hn::PromoteTo(kDouble, hn::Load(kFloat, &grad_[i])) * hn::Load(kDouble, &factors_[i]);
      const auto error = over_binade(hn::Abs(x - y), y, min_normal);
      hn::Store(error, kDouble, &errors_[i]);
      largest = hn::Max(largest, error);
      is_written = hn::AndNot(x == poison, is_written);
      x_sum = x_sum + x;
      y_sum = y_sum + y;
      xx_sum = hn::MulAdd(x, x, xx_sum);
      yy_sum = hn::MulAdd(y, y, yy_sum);
      xy_sum = hn::MulAdd(x, y, xy_sum);
    }
    moments.x += hn::GetLane(hn::SumOfLanes(kDouble, x_sum));
    moments.y += hn::GetLane(hn::SumOfLanes(kDouble, y_sum));
    moments.xx += hn::GetLane(hn::SumOfLanes(kDouble, xx_sum));
    moments.yy += hn::GetLane(hn::SumOfLanes(kDouble, yy_sum));
    moments.xy += hn::GetLane(hn::SumOfLanes(kDouble, xy_sum));
    // A maximum may drop a NaN. An infinity or NaN on either side shows in the sums instead.
    if (!hn::AllTrue(kDouble, is_written) || !std::isfinite(moments.x + moments.y)) return false;
    const double ulps = hn::GetLane(hn::MaxOfLanes(kDouble, largest)) / format_.epsilon();
    if (ulps > (contract_.budgets[0] == kExact ? 0 : kRoundingUlps)) return false;
    worst_ulps_ = std::max(worst_ulps_, ulps);
    if (ulps * format_.epsilon() > worst_error_ * least_bound_) raise_worst_error(count);
    return true;
  }

  // Only an error that would be the worst under the least bound needs its own bound worked out.
  HWY_NOINLINE void raise_worst_error(std::int64_t count) {
    for (std::int64_t start = 0; start < count; start += kLanes) {
      const double notable = worst_error_ * least_bound_;
      const auto errors = hn::Load(kDouble, &errors_[start]);
      if (hn::AllFalse(kDouble, errors > hn::Set(kDouble, notable))) continue;
      for (std::int64_t i = start; i < start + kLanes; ++i) {
        if (errors_[i] <= notable) continue;
        const double truth = grad_[i] * factors_[i];
        const double terms = std::abs(grad_[i]) * (*terms_)[x_bits_[i]];
        worst_error_ =
            std::max(worst_error_, std::abs(got_[i] - truth) / tolerance_.at(truth, terms));
      }
    }
  }

  ChunkOf<std::uint16_t> x_bits_{};
  ChunkOf<float> grad_{};
  ChunkOf<float> got_{};
  ChunkOf<double> factors_{};
  // Each over the binade of its true value, as `least_bound_` is.
  ChunkOf<double> errors_{};

  const Contract& contract_;
  const Call& call_;
  Point point_;
  ReferenceValues found_;
  Tensor x_;
  Codec x_codec_;
  FloatFormat format_;
  double poison_;
  Profile profile_;
  Tolerance tolerance_;
  double least_bound_;
  bool is_constant_;
  // The factor for each bit pattern of x; NaN until it is needed.
  std::vector<double> table_;
  // The sum of terms of each factor in the table.
  std::unique_ptr<std::array<double, 65536>> terms_ =
      std::make_unique_for_overwrite<std::array<double, 65536>>();
  double worst_error_ = 0;
  double worst_ulps_ = 0;
};

bool screen_rounded(const Contract& contract, const Call& call, Judge& judge) {
  RoundedScreen screen(contract, call, judge.criteria());
  OutputJudge& output = *judge.output(0);
  const std::int64_t size = output.tensor().size();
  Moments moments{.count = static_cast<double>(size)};
  for (std::int64_t first = 0; first < size; first += kChunkElements) {
    if (!screen.clears(first, std::min(kChunkElements, size - first), moments)) return false;
  }
  output.moments() = moments;
  output.add_error(screen.worst_error());
  output.add_ulps(screen.worst_ulps());
  return true;
}

}  // namespace opsweep::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::elementwise {

HWY_EXPORT(screen_rounded);

bool pass_if_rounded(const Contract& contract, const Call& call, Judge& judge) {
  // Below this size too few values repeat, and the full judge is quicker.
  constexpr std::int64_t kSmallest = 1 << 18;
  const auto suits = [](const std::optional<Tensor>& tensor) {
    return tensor && element_bits(tensor->dtype()) == 16 && tensor->size() >= kSmallest;
  };
  if (contract.operand_count() != 1 || !suits(call.inputs.back()) || !suits(call.outputs[0]))
    return false;
  return HWY_DYNAMIC_DISPATCH(screen_rounded)(contract, call, judge);
}

}  // namespace opsweep::elementwise
#endif
