#include "ops/elementwise/rounded_screen.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise/chunk_reference.h"
#include "tensor/codec.h"
#include "tensor/raw_elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/rounded_screen.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opsweep::elementwise::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Half a ULP, and a little for a kernel that rounds to f32 first.
constexpr double kRoundingUlps = 0.5 + 1.0 / 64;

class RoundedScreen {
 public:
  RoundedScreen(const GradientContract& contract, const Call& call, const Criteria& criteria)
      : contract_(contract),
        call_(call),
        point_(make_point(contract.signature, call.attributes)),
        x_codec_(codec_for(call.inputs[1]->dtype())),
        format_(float_format(call.outputs[0]->dtype())),
        poison_(poison_value(call.outputs[0]->dtype(), criteria.poison).value_or(NAN)),
        is_straight_(contract.kinks == nullptr && contract.straight_slopes.size() == 1),
        table_(is_straight_ ? 0 : 65536, NAN) {
    if (is_straight_) slopes_.fill(contract.straight_slopes[0]);
  }

  bool clears(std::int64_t first, std::int64_t count, Moments& moments) {
    call_.inputs[0]->read(first, std::span(grad_).first(count));
    call_.outputs[0]->read(first, std::span(got_).first(count));
    // A lone straight branch has one slope for every x, and `slopes_` keeps it from the start.
    if (!is_straight_) look_up_slopes(first, count);
    for (std::int64_t i = count; i % kLanes != 0; ++i) slopes_[i] = grad_[i] = got_[i] = 0;
    return compare(count, moments);
  }

 private:
  static constexpr hn::ScalableTag<double> kDouble{};
  static constexpr hn::Rebind<float, hn::ScalableTag<double>> kFloat{};
  static constexpr std::int64_t kLanes = hn::MaxLanes(kDouble);
  static constexpr std::int64_t kStep = 8;

  void look_up_slopes(std::int64_t first, std::int64_t count) {
    read_raw(*call_.inputs[1], first, count, reinterpret_cast<std::byte*>(x_bits_.data()));
    const double* const table = table_.data();
    for (std::int64_t start = 0; start < count; start += kStep) {
      // A sum is NaN if any term is, and costs less than a test of each.
      double sum = 0;
      for (std::int64_t i = start; i < start + kStep; ++i) sum += slopes_[i] = table[x_bits_[i]];
      if (std::isnan(sum)) [[unlikely]]
        evaluate_step(start);
    }
  }

  HWY_NOINLINE void evaluate_step(std::int64_t first) {
    for (std::int64_t i = first; i < first + kStep; ++i) {
      if (!std::isnan(slopes_[i])) continue;
      double& slope = table_[x_bits_[i]];
      if (std::isnan(slope)) {
        float x = 0;
        x_codec_.decode(reinterpret_cast<const std::byte*>(x_bits_.data()), i, 1, &x);
        point_.operands[0] = x;
        contract_.slopes(point_, found_);
        // An infinity or NaN may have several right answers, which only the full judge compares.
        if (std::isfinite(x)) slope = found_[0].value;
      }
      slopes_[i] = slope;
    }
  }

  bool compare(std::int64_t count, Moments& moments) const {
    const double ulps = contract_.budgets[0] == kExact ? 0 : kRoundingUlps;
    const auto share = hn::Set(kDouble, ulps * format_.epsilon());
    const auto min_normal = hn::Set(kDouble, format_.min_normal);
    const auto infinity = hn::Set(kDouble, HUGE_VAL);
    const auto poison = hn::Set(kDouble, poison_);
    auto cleared = share == share;
    auto x_sum = hn::Zero(kDouble);
    auto y_sum = x_sum;
    auto xx_sum = x_sum;
    auto yy_sum = x_sum;
    auto xy_sum = x_sum;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const auto x = hn::PromoteTo(kDouble, hn::Load(kFloat, &got_[i]));
      const auto y =
          hn::PromoteTo(kDouble, hn::Load(kFloat, &grad_[i])) * hn::Load(kDouble, &slopes_[i]);
      // The bits of infinity are the exponent field, so masking with it leaves a value's binade.
      const auto bound = share * hn::Max(hn::And(y, infinity), min_normal);
      cleared = hn::And(cleared, hn::AndNot(x == poison, hn::Abs(x - y) <= bound));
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
    // An infinite true value has an infinite bound, and shows here instead.
    return hn::AllTrue(kDouble, cleared) && std::isfinite(moments.y);
  }

  ChunkOf<std::uint16_t> x_bits_{};
  ChunkOf<float> grad_{};
  ChunkOf<float> got_{};
  ChunkOf<double> slopes_{};

  const GradientContract& contract_;
  const Call& call_;
  Point point_;
  Slopes found_;
  Codec x_codec_;
  FloatFormat format_;
  double poison_;
  bool is_straight_;
  // The slope for each bit pattern of x; NaN until it is needed.
  std::vector<double> table_;
};

std::optional<Comparison> screen_rounded(const GradientContract& contract, const Call& call,
                                         const Criteria& criteria) {
  RoundedScreen screen(contract, call, criteria);
  Comparison comparison{.elements = call.outputs[0]->size()};
  Moments moments{.count = static_cast<double>(comparison.elements)};
  for (std::int64_t first = 0; first < comparison.elements; first += kChunkElements) {
    const std::int64_t count = std::min(kChunkElements, comparison.elements - first);
    if (!screen.clears(first, count, moments)) return std::nullopt;
  }
  comparison.add_correlation(moments);
  return comparison;
}

}  // namespace opsweep::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::elementwise {

HWY_EXPORT(screen_rounded);

std::optional<Comparison> pass_if_rounded(const GradientContract& contract, const Call& call,
                                          const Criteria& criteria) {
  // Below this size too few values repeat to pay for clearing the table.
  constexpr std::int64_t kSmallest = 8192;
  const auto suits = [](const std::optional<Tensor>& tensor) {
    return tensor && element_bits(tensor->dtype()) == 16 && tensor->size() >= kSmallest;
  };
  if (call.inputs.size() != 2 || !suits(call.inputs[1]) || !suits(call.outputs[0]))
    return std::nullopt;
  return HWY_DYNAMIC_DISPATCH(screen_rounded)(contract, call, criteria);
}

}  // namespace opsweep::elementwise
#endif
