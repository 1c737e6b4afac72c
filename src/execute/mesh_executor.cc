// The Executor's course for an operator over a mesh: for the whole mesh, or for one rank of it.

#include <algorithm>
#include <set>

#include "evidence/gather.h"
#include "execute/executor.h"
#include "execute/rank_verdicts.h"
#include "execute/saved_tensors.h"
#include "inputs/fill.h"
#include "inputs/mesh_inputs.h"
#include "judge/poison.h"
#include "ops/ranks.h"

namespace opsweep {
namespace {

// Where a result may have the bits of either poison, only calls with both show whether it was
// written. They depend on the case alone, so every rank makes the same calls.
std::vector<Poison> poisons_for(const Case& subject) {
  const DType dtype = subject.inputs[0]->geometry.dtype();
  const bool may_hold_poison =
      is_integral(dtype) || is_block_float(dtype) || may_be_non_finite(subject);
  if (dtype == DType::boolean || !may_hold_poison) return {Poison::nan};
  return {Poison::finite, Poison::nan};
}

MeshInputs inputs_of(const Case& subject, const Call& call) {
  MeshInputs inputs{call.rank ? regenerated_inputs(subject, subject.seed) : stored_inputs(call)};
  if (subject.warmups > 0) {
    inputs.earlier = regenerated_inputs(subject, warmup_seed(subject, subject.warmups));
  }
  const Geometry& x = subject.inputs[0]->geometry;
  if (has_padding(x) && !subject.zero_padding) inputs.padding = info_of(x.dtype()).poison.padding;
  return inputs;
}

// One for each rank that the call holds.
std::vector<Verdict> judge_ranks(const Case& subject, const Call& call, const Criteria& criteria) {
  std::vector<Verdict> verdicts;
  for (Comparison& rank : compare_ranks(*subject.op, subject.problem, call, criteria)) {
    verdicts.push_back(verdict_of(std::move(rank), criteria.lists_closest));
  }
  return verdicts;
}

// Looks into the rank with the most wrong elements, and into the last that has any, which may
// refute a guess that fits the first by accident.
void add_evidence(const Call& call, const Criteria& criteria, const Registry& operators,
                  std::vector<Verdict>& ranks) {
  const auto has_wrong = [](const Verdict& rank) { return rank.wrong > 0; };
  const auto last = std::find_if(ranks.rbegin(), ranks.rend(), has_wrong);
  if (last == ranks.rend()) return;
  for (Verdict* rank : std::set{&*std::ranges::max_element(ranks, {}, &Verdict::wrong), &*last}) {
    const Call own = call.rank ? call : call.of_rank(rank - ranks.data());
    rank->evidence = gather_evidence(operators.find(own.signature->name), own, criteria, operators);
  }
}

}  // namespace

Verdict Executor::run_mesh(const Case& subject, const Call& call, const CaseOptions& options,
                           bool diagnoses) {
  const std::vector<Poison> poisons = poisons_for(subject);
  const MeshInputs inputs = inputs_of(subject, call);
  CallFaults faults;
  // A rank of its own goes on calling after any fault, since the others wait for it.
  const auto goes_on = [&] { return !faults.has_ended() || call.rank; };
  const auto call_once = [&](Poison poison) {
    if (goes_on()) faults.add(call_and_check_memory(subject, call, poison));
    return !faults.has_ended();
  };
  for (std::int64_t warmup = 1; warmup <= subject.warmups && goes_on(); ++warmup) {
    faults.add(warm_up(subject, warmup, call, poisons[0]));
  }

  Criteria criteria{options.profile, info_.flushed, poisons[0], options.detailed};
  criteria.mesh_inputs = &inputs;
  // The verdict of each rank over the calls so far.
  std::vector<Verdict> ranks;
  const auto judge = [&](const Call& made) {
    std::vector<Verdict> latest = judge_ranks(subject, made, criteria);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (ranks[i].kind) latest[i] = combine_poisons(ranks[i], latest[i]);
    }
    ranks = std::move(latest);
  };
  const auto joined = [&] {
    return faults.with(ranks.empty() ? Verdict()
                       : call.rank   ? ranks[0]
                                     : join_ranks(subject, ranks));
  };

  const bool saves = !options.save_to.empty() && !faults.has_ended();
  prepare_inputs(subject, subject.seed, call);
  if (saves) save_inputs(options.save_to, subject, call);
  if (saves) save_references(options.save_to, *subject.op, call, inputs.now);
  if (call_once(poisons[0])) {
    if (saves) save_outputs(options.save_to, call);
    judge(call);
  }

  const Operands first_outputs = subject.repeat > 1 ? copy_outputs(call) : Operands();
  bool has_varied = false;
  for (std::int64_t turn = 2; turn <= subject.repeat; ++turn) {
    if (!call_once(poisons[0]) || has_varied) continue;
    std::optional<Verdict> fault = find_repeat_fault(call, first_outputs, turn);
    has_varied = fault.has_value();
    if (has_varied) judge(call);
    faults.add(std::move(fault));
  }
  if (goes_on()) {
    call_with_starts_fenced(subject, call, poisons[0], faults, [&](const Call& made) {
      if (!faults.has_ended()) judge(made);
      return Verdict();
    });
  }

  if (poisons.size() > 1) {
    const bool saw_poison = std::ranges::count(ranks, Kind::unwritten, &Verdict::kind) > 0;
    const Operands earlier = saw_poison ? copy_outputs(call) : Operands();
    if (!call_once(poisons[1])) return joined();
    criteria.poison = poisons[1];
    // What does not change with the poison was written, though it has the poison's bits.
    if (saw_poison && !find_difference(call, earlier)) {
      criteria.poison.reset();
      ranks.clear();
    }
    judge(call);
  }

  Verdict verdict = joined();
  if (verdict.wrong == 0 || !faults.empty() || !diagnoses) return verdict;
  if (hooks_.before_evidence && !call.rank) hooks_.before_evidence(verdict);
  if (verdict.kind != Kind::unwritten) criteria.poison.reset();
  add_evidence(call, criteria, operators_, ranks);
  return joined();
}

}  // namespace opsweep
