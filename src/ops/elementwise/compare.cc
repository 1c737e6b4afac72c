// Judges the outputs of an elementwise gradient, a chunk at a time.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "ops/elementwise/bias.h"
#include "ops/elementwise/packing.h"
#include "ops/elementwise/screen.h"
#include "ops/survey.h"

namespace opsweep::elementwise {
namespace {

using std::abs;

// The screen leaves an error of a whole bound to the full rule, which knows how ties round.
constexpr double kScreenedShare = 1 - 0x1p-30;
constexpr std::int64_t kBiasSamples = 8192;
// Where the terms cancel this far, results saturate legitimately, and always to the same side.
constexpr double kCancellation = 64;
constexpr std::size_t kRememberedInputs = 65536;

class OutputJudge {
 public:
  OutputJudge(const GradientContract& contract, const Call& call, std::size_t output,
              const Criteria& criteria, const ChunkReference& chunk, Comparison& result)
      : call_(call),
        output_(output),
        tensor_(call.outputs[output].value()),
        format_(float_format(tensor_.dtype())),
        profile_(criteria.profile),
        poison_(poison_value(tensor_.dtype(), criteria.poison)),
        rule_(contract, call, output, criteria),
        chunk_(chunk),
        survey_(criteria.survey),
        may_stop_early_(criteria.may_stop_early),
        result_(result) {}

  void judge_chunk(std::int64_t first, std::int64_t count) {
    first_ = first;
    count_ = count;
    result_.elements += count;
    tensor_.read(first, std::span(got_).first(count));
    expect(chunk_, output_, rule_.tolerance(), count, expected_);
    const bool packed = is_block_float(tensor_.dtype());
    if (packed) add_packing_errors();
    if (poison_ && std::isfinite(*poison_)) withhold_poison();

    const std::int64_t found = screen(got_, expected_, count, share_of_note(), moments_, suspects_);
    if (!packed) add_ulps(largest_ulps(got_, expected_, count, kScreenedShare, format_));
    std::int64_t judged_until = 0;
    for (const std::int64_t i : std::span(suspects_).first(found)) {
      if (may_stop_early_ && result_.wrong > 0) return;
      if (i < judged_until) continue;
      if (abs(got_[i] - expected_.truth[i]) <= kScreenedShare * expected_.bound[i]) {
        note(i, expected_.truth[i], expected_.bound[i], std::nullopt);
      } else if (packed) {
        judged_until = judge_block(i);
      } else {
        judge_element(i);
      }
    }
    if (!packed && !rule_.is_exact()) sample_bias();
  }

  /// Adds what only the whole tensor shows.
  void finish() {
    result_.add_correlation(moments_);
    if (result_.kind) return;
    if (disagreement_) {
      result_.kind = Kind::position;
      result_.reason = *disagreement_;
    } else if (const auto leaning = bias_.leaning()) {
      result_.kind = Kind::bias;
      result_.reason = fmt::format("{}: {}", name(), *leaning);
    }
  }

 private:
  struct Answer {
    std::int64_t position;
    float got;
  };

  [[nodiscard]] const std::string& name() const { return call_.signature->outputs[output_].name; }

  // Errors within this share of their bound are of no interest.
  [[nodiscard]] double share_of_note() const {
    if (survey_ != nullptr || result_.worst.size() < Comparison::kWorstKept) return 0;
    const Element& least = result_.worst.back();
    return least.fault ? kScreenedShare : std::min(least.ratio, kScreenedShare);
  }

  [[nodiscard]] std::pair<std::int64_t, std::int64_t> block_around(std::int64_t i) const {
    const std::int64_t width = tensor_.geometry().matrix().width;
    const std::int64_t column = (first_ + i) % width;
    const std::int64_t begin = i - column % kBlockElements;
    return {begin, std::min(begin + kBlockElements, i + width - column)};
  }

  void add_packing_errors() {
    for (std::int64_t i = 0; i < count_;) {
      const std::int64_t end = block_around(i).second;
      double reach = 0;
      for (std::int64_t j = i; j < end; ++j) {
        reach = std::max(reach, abs(expected_.truth[j]) + expected_.bound[j]);
      }
      const PackingError packing(format_, profile_, reach);
      for (; i < end; ++i) {
        expected_.bound[i] += packing.at(abs(expected_.truth[i]) + expected_.bound[i]);
      }
    }
  }

  // Poison that lies within the bound must not be cleared as a result.
  void withhold_poison() {
    for (std::int64_t i = 0; i < count_; ++i) {
      if (is_poison(i)) expected_.bound[i] = NAN;
    }
  }

  void judge_element(std::int64_t i) {
    Accepted& accepted = accepted_[0];
    rule_.accept(chunk_.grad()[i], chunk_.point(i), accepted);
    if (settle(i, accepted, 0) && !std::isfinite(expected_.bound[i])) check_position(i, accepted);
  }

  // Judges element `from` and the rest of its block, and returns the block's end.
  std::int64_t judge_block(std::int64_t from) {
    const auto [begin, end] = block_around(from);
    double reach = 0;
    bool wiped = false;
    for (std::int64_t i = begin; i < end; ++i) {
      Accepted& accepted = accepted_[i - begin];
      rule_.accept(chunk_.grad()[i], chunk_.point(i), accepted);
      reach = std::max(reach, accepted.reach());
      if (accepted.anything) reach = std::fmax(reach, abs(got_[i]));
      // An infinity or NaN erases its neighbours. If it is wrong, it alone takes the blame.
      wiped |= !std::isfinite(got_[i]);
    }
    const PackingError packing(format_, profile_, reach, wiped);
    for (std::int64_t i = from; i < end; ++i) {
      Accepted& accepted = accepted_[i - begin];
      const double slack = packing.at(accepted.reach());
      if (std::isinf(got_[i])) add_packed_infinities(i, slack, accepted);
      const bool right = settle(i, accepted, slack);
      if (right && wiped && std::isfinite(got_[i]) && accepted.expected != 0) skip(i);
    }
    return end;
  }

  // Packing itself can make an infinity, from a NaN or from a large neighbour of one.
  void add_packed_infinities(std::int64_t i, double slack, Accepted& accepted) const {
    const auto [begin, end] = block_around(i);
    const auto takes_exponent = [&](const Accepted& other) {
      return other.anything || other.nan || other.plus_infinity || other.minus_infinity;
    };
    const bool may_be_wiped =
        std::any_of(accepted_.data(), accepted_.data() + (end - begin), takes_exponent);
    if ((may_be_wiped &&
         accepted.contains(std::copysign(PackingError::kInfinity, got_[i]), slack)) ||
        (accepted.nan && packs_as_infinity(chunk_.grad()[i], format_))) {
      (got_[i] > 0 ? accepted.plus_infinity : accepted.minus_infinity) = true;
    }
  }

  [[nodiscard]] bool is_poison(std::int64_t i) const {
    return poison_ &&
           std::bit_cast<std::uint32_t>(got_[i]) == std::bit_cast<std::uint32_t>(*poison_);
  }

  // Counts one element, and returns whether it was judged and found right.
  bool settle(std::int64_t i, const Accepted& accepted, double slack) {
    const double bound = accepted.bound + slack;
    if (!accepted.contains(got_[i], slack)) {
      ++result_.wrong;
      note(i, accepted.expected, bound,
           is_poison(i) ? Kind::unwritten
                        : rule_.classify(chunk_.grad()[i], chunk_.point(i), got_[i]));
      return false;
    }
    if (accepted.anything || is_poison(i)) {
      skip(i);
      return false;
    }
    if (abs(got_[i] - accepted.expected) <= bound && std::isfinite(bound)) {
      note(i, accepted.expected, bound, std::nullopt);
    }
    return true;
  }

  void skip(std::int64_t i) {
    ++result_.skipped;
    if (survey_ != nullptr) survey_->mark(output_, first_ + i, Survey::Mark::skipped);
  }

  void add_ulps(double ulps) {
    result_.worst_ulps =
        std::max(result_.worst_ulps.value_or(0), std::isnan(ulps) ? HUGE_VAL : ulps);
  }

  void note(std::int64_t i, double expected, double bound, std::optional<Kind> fault) {
    const double error = abs(got_[i] - expected);
    if (error == 0 && !fault) return;
    const double ratio = std::isnan(error / bound) ? HUGE_VAL : error / bound;
    result_.add_error(ratio);
    if (!is_block_float(tensor_.dtype())) add_ulps(error / format_.ulp(expected));
    if (survey_ != nullptr) survey_->record(output_, {first_ + i, got_[i], expected, bound}, fault);
    if (!result_.is_among_worst(fault, ratio)) return;
    result_.add_worst({name(), unravel(first_ + i, tensor_.shape()), named_inputs(i), got_[i],
                       expected, bound, ratio, fault});
  }

  [[nodiscard]] std::vector<std::pair<std::string, double>> named_inputs(std::int64_t i) const {
    std::vector<std::pair<std::string, double>> inputs;
    inputs.reserve(call_.inputs.size());
    const Point point = chunk_.point(i);
    for (std::size_t k = 0; k < call_.inputs.size(); ++k) {
      inputs.emplace_back(call_.signature->inputs[k].name,
                          k == 0 ? chunk_.grad()[i] : point.operands[k - 1]);
    }
    return inputs;
  }

  // Where several answers are right, a kernel must still give equal inputs the same one.
  void check_position(std::int64_t i, const Accepted& accepted) {
    if (disagreement_ && survey_ == nullptr) return;
    const double grad = chunk_.grad()[i];
    const auto [a, b, c] = chunk_.point(i).operands;
    const auto key = std::bit_cast<std::array<std::uint64_t, 4>>(std::array{grad, a, b, c});
    const auto earlier = answers_.find(key);
    if (earlier == answers_.end()) {
      if (answers_.size() < kRememberedInputs) answers_.emplace(key, Answer{first_ + i, got_[i]});
      return;
    }
    const auto [position, got] = earlier->second;
    if (rule_.agree(got, got_[i], grad, accepted)) return;
    if (survey_ != nullptr) survey_->sheets[output_]->disagreeing.push_back(first_ + i);
    if (disagreement_) return;
    disagreement_ = fmt::format("equal inputs give {0}[{1}] = {2:.9g} but {0}[{3}] = {4:.9g}, for",
                                name(), fmt::join(unravel(position, tensor_.shape()), ","), got,
                                fmt::join(unravel(first_ + i, tensor_.shape()), ","), got_[i]);
    for (const auto& [input, value] : named_inputs(i)) {
      *disagreement_ += fmt::format(" {}={:.9g}", input, value);
    }
  }

  void sample_bias() {
    const std::int64_t step = (tensor_.size() / kBiasSamples) | 1;
    for (std::int64_t i = step - 1 - first_ % step; i < count_; i += step) {
      const double slope = chunk_.slopes(output_)[i];
      const double truth = expected_.truth[i];
      if (abs(got_[i] - truth) <= expected_.bound[i] &&
          kCancellation * abs(slope) >= chunk_.terms(output_)[i] &&
          std::min(abs(truth), abs(slope)) >= rule_.working_format().min_normal) {
        bias_.add(slope, truth, got_[i], rule_.working_format().ulp(truth));
      }
    }
  }

  const Call& call_;
  std::size_t output_;
  Tensor tensor_;
  FloatFormat format_;
  Profile profile_;
  std::optional<float> poison_;
  ElementRule rule_;
  const ChunkReference& chunk_;
  Survey* survey_;
  bool may_stop_early_;
  Comparison& result_;

  Moments moments_;
  BiasVote bias_;
  std::map<std::array<std::uint64_t, 4>, Answer> answers_;
  std::optional<std::string> disagreement_;

  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
  std::array<Accepted, kBlockElements> accepted_;
  ChunkOf<float> got_{};
  ChunkOf<std::int32_t> suspects_{};
  Expectation expected_{};
};

}  // namespace

Comparison compare(const GradientContract& contract, const Call& call, const Criteria& criteria) {
  Comparison result;
  const auto chunk = std::make_unique<ChunkReference>(contract, call, criteria.profile);
  std::vector<std::unique_ptr<OutputJudge>> judges;
  for (std::size_t output = 0; output < call.outputs.size(); ++output) {
    if (!call.outputs[output]) continue;
    judges.push_back(
        std::make_unique<OutputJudge>(contract, call, output, criteria, *chunk, result));
  }
  if (criteria.survey != nullptr) criteria.survey->is_elementwise = true;
  for_each_chunk(chunk->geometry(), [&](std::int64_t first, std::int64_t count) {
    if (criteria.may_stop_early && result.wrong > 0) return;
    chunk->load(first, count);
    for (const auto& judge : judges) judge->judge_chunk(first, count);
  });
  result.blame_worst();
  for (const auto& judge : judges) judge->finish();
  return result;
}

}  // namespace opsweep::elementwise
