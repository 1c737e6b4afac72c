#include "ops/elementwise/output_judge.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/elementwise/packing.h"

namespace opsweep::elementwise {

OutputJudge::OutputJudge(const Trial& of_call, std::size_t index)
    : trial(of_call),
      output(index),
      tensor(trial.call.outputs[output].value()),
      format(float_format(tensor.dtype())),
      is_packed(is_block_float(tensor.dtype())),
      poison(poison_value(tensor.dtype(), trial.criteria.poison)) {}

const std::string& OutputJudge::name() const { return trial.call.signature->outputs[output].name; }

bool OutputJudge::is_poison(std::int64_t i) const {
  return poison && std::bit_cast<std::uint32_t>(got[i]) == std::bit_cast<std::uint32_t>(*poison);
}

std::pair<std::int64_t, std::int64_t> OutputJudge::block_around(std::int64_t i) const {
  const std::int64_t width = tensor.geometry().matrix().width;
  const std::int64_t column = (chunk_start + i) % width;
  const std::int64_t begin = i - column % kBlockElements;
  return {begin, std::min(begin + kBlockElements, i + width - column)};
}

// The step of its block as stored.
double OutputJudge::packing_of(std::int64_t i) const {
  if (!is_packed) return 0;
  const auto [begin, end] = block_around(i);
  double step = 0;
  for (std::int64_t j = begin; j < end; ++j) step = std::max(step, format.ulp(got[j]));
  return step;
}

void OutputJudge::read_results(std::int64_t first, std::int64_t count) {
  chunk_start = first;
  tensor.read(first, std::span(got).first(count));
}

const Accepted* OutputJudge::judge_element(std::int64_t i) {
  accept(i, accepted_[0]);
  return settle(i, accepted_[0], 0) ? accepted_.data() : nullptr;
}

std::int64_t OutputJudge::judge_block(std::int64_t from) {
  const auto [begin, end] = block_around(from);
  double reach = 0;
  bool wiped = false;
  for (std::int64_t i = begin; i < end; ++i) {
    Accepted& accepted = accepted_[i - begin];
    accept(i, accepted);
    reach = std::max(reach, accepted.reach());
    if (accepted.anything) reach = std::fmax(reach, std::abs(got[i]));
    // An infinity or NaN erases its neighbours. If it is wrong, it alone takes the blame.
    wiped |= !std::isfinite(got[i]);
  }
  const PackingError packing(format, trial.criteria.profile, reach, wiped);
  for (std::int64_t i = from; i < end; ++i) {
    Accepted& accepted = accepted_[i - begin];
    const double slack = packing.at(accepted.reach());
    if (std::isinf(got[i])) add_packed_infinities(i, slack, accepted);
    const bool right = settle(i, accepted, slack);
    if (right && wiped && std::isfinite(got[i]) && accepted.expected != 0) skip(i);
  }
  return end;
}

// Packing itself can make an infinity, from a NaN or from a large neighbour of one.
void OutputJudge::add_packed_infinities(std::int64_t i, double slack, Accepted& accepted) const {
  const auto [begin, end] = block_around(i);
  const auto takes_exponent = [&](const Accepted& other) {
    return other.anything || other.nan || other.plus_infinity || other.minus_infinity;
  };
  const bool may_be_wiped =
      std::any_of(accepted_.data(), accepted_.data() + (end - begin), takes_exponent);
  if ((may_be_wiped && accepted.contains(std::copysign(PackingError::kInfinity, got[i]), slack)) ||
      (accepted.nan && carries_small_nan(i))) {
    (got[i] > 0 ? accepted.plus_infinity : accepted.minus_infinity) = true;
  }
}

// Counts one element, and returns whether it was judged and found right.
bool OutputJudge::settle(std::int64_t i, const Accepted& accepted, double slack) {
  const double bound = accepted.bound + slack;
  if (!accepted.contains(got[i], slack)) {
    const Kind fault = is_poison(i) ? Kind::unwritten : classify(i);
    trial.result.add_wrong(fault, got[i], accepted.expected, tensor.dtype());
    note(i, accepted.expected, bound, fault);
    return false;
  }
  if (accepted.anything || accepted.is_vague || is_poison(i)) {
    skip(i);
    return false;
  }
  if (std::abs(got[i] - accepted.expected) <= bound && std::isfinite(bound)) {
    note(i, accepted.expected, bound, std::nullopt);
  }
  return true;
}

void OutputJudge::skip(std::int64_t i) {
  ++skipped_;
  ++trial.result.skipped;
  if (Survey* survey = trial.criteria.survey) {
    survey->mark(output, chunk_start + i, Survey::Mark::skipped);
  }
}

void OutputJudge::require_judged() const {
  trial.result.require_judged(name(), tensor.size(), skipped_);
}

void OutputJudge::add_ulps(double ulps) {
  std::optional<double>& worst = trial.result.worst_ulps;
  worst = std::max(worst.value_or(0), std::isnan(ulps) ? HUGE_VAL : ulps);
}

void OutputJudge::note(std::int64_t i, double expected, double bound, std::optional<Kind> fault,
                       const NamedValues& shown) {
  const double error = std::abs(got[i] - expected);
  if (error == 0 && !fault) return;
  const double ratio = std::isnan(error / bound) ? HUGE_VAL : error / bound;
  trial.result.add_error(ratio);
  if (!is_packed) add_ulps(error / format.ulp(expected));
  if (Survey* survey = trial.criteria.survey) {
    survey->record(output, {chunk_start + i, got[i], expected, bound}, fault);
  }
  if (!trial.result.is_among_worst(fault, ratio)) return;
  trial.result.add_worst({name(), unravel(chunk_start + i, tensor.shape()),
                          shown.empty() ? named_inputs(i) : shown, got[i], expected, bound, ratio,
                          fault});
}

Comparison compare(const Contract& contract, const Call& call, const Criteria& criteria) {
  Comparison result;
  const auto chunk = std::make_unique<ChunkReference>(contract, call, criteria.profile);
  const Trial trial{contract, call, criteria, *chunk, result};
  std::vector<std::unique_ptr<OutputJudge>> judges;
  for (std::size_t output = 0; output < call.outputs.size(); ++output) {
    const std::optional<Tensor>& tensor = call.outputs[output];
    if (!tensor) continue;
    result.elements += tensor->size();
    const bool is_summed = tensor->size() != chunk->geometry().size();
    judges.push_back((is_summed ? judge_of_sums : judge_of_elements)(trial, output));
  }
  const auto is_settled = [&] { return criteria.may_stop_early && result.wrong > 0; };
  for_each_chunk(chunk->geometry(), [&](std::int64_t first, std::int64_t count) {
    if (is_settled()) return;
    chunk->load(first, count);
    for (const auto& judge : judges) judge->take_chunk(first, count);
  });
  for (const auto& judge : judges) {
    if (!is_settled()) judge->finish();
    judge->require_judged();
  }
  if (trial.checks_shares() && result.wrong == 0 && chunk->has_met_ambiguous()) {
    OutputJudge::check_shares(*judges[0], *judges[1]);
  }
  result.blame_worst();
  for (const auto& judge : judges) {
    const auto pattern = result.kind ? std::nullopt : judge->pattern();
    if (pattern) std::tie(result.kind, result.reason) = *pattern;
  }
  return result;
}

}  // namespace opsweep::elementwise
