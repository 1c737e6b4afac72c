#include "judge/wrong_inputs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "ops/call.h"
#include "tensor/broadcast.h"
#include "tensor/chunks.h"
#include "tensor/exact_values.h"

namespace opsweep {
namespace {

// Every failure stores them, so they are few.
constexpr std::size_t kMostSpans = 10;

bool is_lone_value(double value) { return value == 0 || !std::isfinite(value); }

// Joins the spans that overlap, and then the nearest neighbours until few enough are left.
std::vector<ValueSpan> condensed(std::vector<ValueSpan> spans) {
  const bool has_nan =
      std::erase_if(spans, [](const ValueSpan& span) { return std::isnan(span.low); }) > 0;
  std::ranges::sort(spans, {}, &ValueSpan::low);
  // The gap after each span, as a ratio. Spans are never joined across zero or up to an infinity.
  std::vector<double> gaps;
  std::vector<ValueSpan> apart;
  for (const ValueSpan& span : spans) {
    if (!apart.empty() && span.low <= apart.back().high) {
      apart.back().high = std::max(apart.back().high, span.high);
      continue;
    }
    if (!apart.empty()) {
      const double ratio = span.low / apart.back().high;
      gaps.push_back(ratio > 0 ? std::abs(std::log(ratio)) : HUGE_VAL);
    }
    apart.push_back(span);
  }
  std::vector<double> widest = gaps;
  std::ranges::sort(widest, std::greater());
  const double widest_closed = widest.size() < kMostSpans ? -1 : widest[kMostSpans - 1];
  spans.clear();
  for (std::size_t i = 0; i < apart.size(); ++i) {
    if (i == 0 || gaps[i - 1] > widest_closed) spans.push_back(apart[i]);
    spans.back().high = apart[i].high;
  }
  if (has_nan) spans.push_back({NAN, NAN});
  return spans;
}

// Keeps the least and the greatest value of each quarter of a binade.
class SpanCollector {
 public:
  void add(double value) {
    ValueSpan& bin = bins_[bin_of(value)];
    bin = bin.low > bin.high ? ValueSpan{value, value}
                             : ValueSpan{std::min(bin.low, value), std::max(bin.high, value)};
  }

  std::vector<ValueSpan> spans() && {
    std::erase_if(bins_, [](const ValueSpan& bin) { return bin.low > bin.high; });
    return condensed(std::move(bins_));
  }

 private:
  static constexpr int kBinBits = 11;
  static constexpr std::size_t kOrdinaryBins = 1 << kBinBits;

  static std::size_t bin_of(double value) {
    if (is_lone_value(value))
      return kOrdinaryBins + (value == 0 ? 0 : value < 0 ? 1 : value > 0 ? 2 : 3);
    constexpr double kLargest = std::numeric_limits<float>::max();
    const auto narrow = static_cast<float>(std::clamp(value, -kLargest, kLargest));
    return std::bit_cast<std::uint32_t>(narrow) >> (32 - kBinBits);
  }

  std::vector<ValueSpan> bins_ = std::vector<ValueSpan>(kOrdinaryBins + 4, {HUGE_VAL, -HUGE_VAL});
};

// By the names of the dimensions, since those of a matrix product may have equal extents by chance.
bool lines_up(const Call& call, std::size_t input, std::size_t output) {
  const Input& declared = call.signature->inputs[input];
  const std::optional<Tensor>& tensor = call.inputs[input];
  if (!tensor || is_complex(tensor->dtype())) return false;
  if (declared.dims.empty() && is_parameter(declared.role)) return false;
  const std::vector<std::string>& dims = call.signature->outputs[output].dims;
  const Shape& shape = call.outputs[output].value().shape();
  return declared.dims.size() <= dims.size() &&
         std::equal(declared.dims.rbegin(), declared.dims.rend(), dims.rbegin()) &&
         broadcast_shape(tensor->shape(), shape) == shape;
}

// Marks each element of a broadcast operand that some marked element of the whole repeats.
std::vector<bool> folded_marks(const std::vector<bool>& marks, const Shape& whole,
                               const Shape& own) {
  std::vector<bool> folded(element_count(own));
  for (std::int64_t position = 0; position < std::ssize(marks); ++position) {
    if (!marks[position]) continue;
    std::int64_t source = 0;
    std::int64_t stride = 1;
    std::int64_t rest = position;
    for (std::size_t back = 1; back <= own.size(); ++back) {
      const std::int64_t extent = own[own.size() - back];
      source += rest % extent * stride;
      stride *= extent;
      rest /= whole[whole.size() - back];
    }
    folded[source] = true;
  }
  return folded;
}

std::vector<ValueSpan> spans_at(const Tensor& tensor, const std::vector<bool>& marks) {
  SpanCollector collector;
  std::array<ExactValue, kChunkElements> values;
  for_each_chunk(tensor.geometry(), [&](std::int64_t first, std::int64_t count) {
    bool is_read = false;
    for (std::int64_t i = 0; i < count; ++i) {
      if (!marks[first + i]) continue;
      if (!std::exchange(is_read, true)) read_exact(tensor, first, std::span(values).first(count));
      collector.add(values[i].real());
    }
  });
  return std::move(collector).spans();
}

}  // namespace

WrongInputs inputs_at(const Call& call, std::size_t output, const std::vector<bool>& is_wrong) {
  WrongInputs inputs;
  // A rank's results come from the inputs of other ranks.
  if (call.signature->has_mesh()) return inputs;
  const Shape& shape = call.outputs[output].value().shape();
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (!lines_up(call, i, output)) continue;
    const Tensor& tensor = call.inputs[i].value();
    inputs.push_back({call.signature->inputs[i].name,
                      tensor.shape() == shape
                          ? spans_at(tensor, is_wrong)
                          : spans_at(tensor, folded_marks(is_wrong, shape, tensor.shape()))});
  }
  return inputs;
}

WrongInputs joined(const WrongInputs& first, const WrongInputs& second) {
  WrongInputs both;
  for (const InputSpans& each : first) {
    std::vector<ValueSpan> spans = spans_of(second, each.input);
    if (spans.empty()) continue;
    spans.insert(spans.end(), each.spans.begin(), each.spans.end());
    both.push_back({each.input, condensed(std::move(spans))});
  }
  return both;
}

const std::vector<ValueSpan>& spans_of(const WrongInputs& inputs, std::string_view name) {
  static const std::vector<ValueSpan> none;
  const auto found = std::ranges::find(inputs, name, &InputSpans::input);
  return found == inputs.end() ? none : found->spans;
}

}  // namespace opsweep
