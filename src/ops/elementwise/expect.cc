// Takes a call's chunks through the rules of its outputs. Other threads clear the chunks that hold
// nothing of note, and the books get all in order, so the verdict does not depend on the threads.

#include <algorithm>
#include <atomic>
#include <memory>

#include "ops/elementwise/output_rule.h"
#include "support/threads.h"
#include "tensor/exact_values.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION {
namespace {

// A reference, and the rules that read it.
struct Rules {
  Rules(const Contract& contract, const Call& call, Judge& judge)
      : chunk(contract, call, judge.criteria().profile),
        context{contract, call, judge.criteria(), chunk, judge} {
    for (std::size_t output = 0; output < call.outputs.size(); ++output) {
      const std::optional<Tensor>& tensor = call.outputs[output];
      if (!tensor) continue;
      const bool is_summed = tensor->size() != chunk.geometry().size();
      has_sums |= is_summed;
      all.push_back((is_summed ? rule_for_sums : rule_for_elements)(context, output));
    }
  }

  ChunkReference chunk;
  CallContext context;
  std::vector<std::unique_ptr<OutputRule>> all;
  bool has_sums = false;
};

class ChunkWalk {
 public:
  explicit ChunkWalk(Rules& own) : own_(own), chunks_(own.chunk.geometry()) {}

  // Errors are of note until the worst ones have been seen, so the stretches start short. One that
  // clears too few is followed by ever more in this thread alone.
  void run() {
    const bool may_share = !kJudgesF64 && !own_.has_sums && thread_count() > 1;
    std::int64_t alone = may_share ? kFirstStretch : chunks_.size();
    std::int64_t done = 0;
    while (done < chunks_.size() && !own_.context.judge.is_settled()) {
      const std::int64_t middle = std::min(done + alone, chunks_.size());
      chunks_.for_each(done, middle, std::bind_front(&ChunkWalk::take, this));
      done = std::min(middle + std::min(3 * middle, kLongestStretch), chunks_.size());
      alone = take_together(middle, done) ? 0 : std::max(2 * alone, done - middle);
    }
  }

 private:
  static constexpr std::int64_t kFirstStretch = 16;
  static constexpr std::int64_t kLongestStretch = 4096;
  static constexpr std::int64_t kChunksPerThread = 16;

  void take(std::int64_t first, std::int64_t count) {
    if (own_.context.judge.is_settled()) return;
    own_.chunk.load(first, count);
    for (const auto& rule : own_.all) rule->take_chunk(first, count);
  }

  // Whether most were cleared.
  bool take_together(std::int64_t begin, std::int64_t end) {
    std::vector<std::vector<ClearedChunk>> cleared(end - begin);
    others_.resize(thread_count());
    std::atomic<std::size_t> threads = 0;
    const auto clear_range = [&](std::int64_t from, std::int64_t to) {
      Rules& rules = rules_of_thread(threads++);
      auto next = cleared.begin() + from;
      chunks_.for_each(begin + from, begin + to, [&](std::int64_t first, std::int64_t count) {
        *next++ = clear(rules, first, count);
      });
    };
    if (end - begin >= 2 * kChunksPerThread)
      parallel_ranges(end - begin, kChunksPerThread, clear_range);
    auto next = cleared.begin();
    chunks_.for_each(begin, end, [&](std::int64_t first, std::int64_t count) {
      const std::vector<ClearedChunk>& outputs = *next++;
      if (outputs.empty() || own_.context.judge.is_settled()) return take(first, count);
      for (std::size_t k = 0; k < outputs.size(); ++k) own_.all[k]->take_cleared(outputs[k]);
    });
    return 2 * std::ranges::count(cleared, 0U, &std::vector<ClearedChunk>::size) < end - begin;
  }

  Rules& rules_of_thread(std::size_t thread) {
    if (thread == 0) return own_;
    const CallContext& call = own_.context;
    std::unique_ptr<Rules>& rules = others_.at(thread);
    if (!rules) rules = std::make_unique<Rules>(call.contract, call.call, call.judge);
    return *rules;
  }

  // Empty unless every output is cleared.
  static std::vector<ClearedChunk> clear(Rules& rules, std::int64_t first, std::int64_t count) {
    rules.chunk.load(first, count);
    std::vector<ClearedChunk> outputs;
    for (const auto& rule : rules.all) {
      std::optional<ClearedChunk> cleared = rule->clear(first, count);
      if (!cleared) return {};
      outputs.push_back(std::move(*cleared));
    }
    return outputs;
  }

  Rules& own_;
  Chunks chunks_;
  std::vector<std::unique_ptr<Rules>> others_;
};

// A guess at another operator is nearly always wrong at one end of the first output, and those two
// elements cost far less than a chunk. They are the ends of a broadcast input too.
bool fail_at_an_end(const Contract& contract, const Call& call, Judge& judge) {
  const auto is_packed = [](const auto& tensor) {
    return tensor && is_block_float(tensor->dtype());
  };
  const std::optional<Tensor>& output = call.outputs[0];
  if (!output || output->size() == 0 || output->shape() != broadcast_shape(call.inputs) ||
      is_packed(output) || std::ranges::any_of(call.inputs, is_packed)) {
    return false;
  }
  const ElementRule rule(contract, call, 0, judge.criteria());
  Point point = contract.constants(call);
  Accepted accepted;
  for (const bool is_last : {false, true}) {
    const auto end_of = [&](const Tensor& tensor) {
      Stored value = 0;
      read_values(tensor, is_last ? tensor.size() - 1 : 0, std::span(&value, 1));
      return value;
    };
    for (const std::size_t k : contract.tensor_operands(call))
      point[k] = end_of(call.inputs[contract.first_operand() + k].value());
    rule.accept(contract.is_gradient() ? end_of(call.inputs[0].value()) : 1, point, accepted);
    const Stored got = end_of(*output);
    if (accepted.contains(got, 0)) continue;
    judge.output(0)->record(
        {is_last ? output->size() - 1 : 0, got, static_cast<double>(accepted.expected),
         static_cast<double>(accepted.bound)},
        HUGE_VAL, Kind::value, [] { return NamedValues(); });
    return true;
  }
  return false;
}

}  // namespace

void expect(const Contract& contract, const Call& call, Judge& judge) {
  if (judge.criteria().may_stop_early && fail_at_an_end(contract, call, judge)) return;
  const auto rules = std::make_unique<Rules>(contract, call, judge);
  ChunkWalk(*rules).run();
  for (const auto& rule : rules->all) {
    if (!judge.is_settled()) rule->finish();
  }
  // No chunk with an ambiguous element is cleared, so this reference has met them all.
  if (rules->context.checks_shares() && judge.so_far().wrong == 0 &&
      rules->chunk.has_met_ambiguous()) {
    OutputRule::check_shares(*rules->all[0], *rules->all[1]);
  }
  if (judge.so_far().wrong > 0) return;
  for (const auto& rule : rules->all) rule->check_whole();
}

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
