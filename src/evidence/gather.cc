#include "evidence/gather.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

#include "evidence/other_calls.h"
#include "evidence/pictures.h"
#include "evidence/places.h"
#include "evidence/value_hypotheses.h"
#include "support/float_environment.h"

namespace opsweep {
namespace evidence {
namespace {

using OutputErrors = ErrorMap::OutputErrors;

// Limits are in elements and not in seconds, so that every machine finds the same evidence. Each
// element takes some 60 bytes while its case is looked into.
constexpr double kMostWork = 1 << 24;
// Each guess at another call takes a judgement of its own.
constexpr double kMostWorkForGuesses = 1 << 22;
// Fewer wrong elements may equal another operator's results by luck.
constexpr std::int64_t kLeastForSibling = 3;

// What one judgement costs, in elements.
double work_of(const Operator& op, const Problem& problem, const Call& call) {
  constexpr double kFlopsPerElement = 16;
  double elements = 0;
  for (const std::optional<Tensor>& tensor : call.outputs) {
    if (tensor) elements += static_cast<double>(tensor->size());
  }
  for (const std::optional<Tensor>& tensor : call.inputs) {
    if (tensor) elements = std::max(elements, static_cast<double>(tensor->size()));
  }
  return std::max(elements, op.cost(problem).flops / kFlopsPerElement);
}

// For a guess in which the inputs of the ranks are rounded to a narrower type.
ChunkReader converted(const ChunkReader& reader, DType from, DType to) {
  if (from == to) return reader;
  return [=](std::int64_t rank, Chunk chunk, std::byte* plain) {
    const Tensor original(Geometry({chunk.count}, from));
    reader(rank, chunk, original.address({}));
    copy(original, Tensor::view(plain, Geometry({chunk.count}, to)));
  };
}

std::int64_t count_of(const OutputErrors& output, Mark mark) {
  return std::ranges::count(output.marks, mark);
}

std::optional<Finding> find_ranks(std::span<const RankEvidence> ranks) {
  std::vector<bool> is_wrong;
  Finding finding;
  for (const RankEvidence& rank : ranks) {
    if (rank.wrong > 0) finding.values.push_back(static_cast<double>(is_wrong.size()));
    is_wrong.push_back(rank.wrong > 0);
    finding.split.wrong_inside += rank.wrong;
    (rank.wrong > 0 ? finding.split.right_inside : finding.split.right_outside) += rank.right;
  }
  if (finding.values.empty() || finding.split.right_outside == 0) return std::nullopt;
  const bool is_one = finding.values.size() == 1;
  finding.label = is_one ? "one-rank" : "some-ranks";
  finding.claim =
      is_one ? "the wrong elements lie on one rank" : "the wrong elements lie on some of the ranks";
  finding.detail =
      fmt::format("{} {} of {}", is_one ? "rank" : "ranks", format_indices(is_wrong), ranks.size());
  if (!is_one) finding.values.clear();
  return finding;
}

// "Everywhere" is true of one output or rank, but would mislead beside a finding that names it.
void add_coarsest_place(const std::optional<Finding>& place, std::vector<Finding>& findings) {
  if (!place) return;
  std::erase_if(findings, [](const Finding& finding) { return finding.label == "everywhere"; });
  const auto is_hypothesis = [](const Finding& finding) {
    return finding.topic == Topic::hypothesis;
  };
  findings.insert(std::ranges::find_if_not(findings, is_hypothesis), *place);
}

class Diagnosis {
 public:
  Diagnosis(const Operator& op, const Call& call, const Problem& problem, Criteria criteria,
            const Registry& operators)
      : call_(call),
        problem_(problem),
        operators_(operators),
        op_(op),
        criteria_(std::move(criteria)),
        error_map_(call) {
    criteria_.lists_closest = true;
    Criteria mapping = criteria_;
    mapping.error_map = &error_map_;
    comparison_ = judge(call, mapping);
    for (std::size_t i = 0; i < error_map_.outputs.size(); ++i) {
      std::optional<OutputErrors>& output = error_map_.outputs[i];
      if (!output) continue;
      if (comparison_.kind == Kind::position) {
        for (const std::int64_t position : output->disagreeing)
          output->marks[position] = Mark::wrong;
      }
      const std::int64_t weight =
          is_biased() ? std::ssize(output->misrounded.kept()) : count_of(*output, Mark::wrong);
      if (weight > 0) failing_.emplace_back(weight, i);
    }
    std::ranges::stable_sort(failing_, std::greater(), &Failing::first);
  }

  std::shared_ptr<const Evidence> conclude() && {
    if (failing_.empty()) return nullptr;
    const std::size_t lead = failing_[0].second;
    const OutputErrors& output = *error_map_.outputs[lead];
    const std::vector<Variable> inputs = input_variables(op_, problem_, call_, lead, output);
    add_hypotheses(inputs);
    add_claims(output, inputs);
    add_coarsest_place(find_outputs(error_map_), evidence_.findings);
    if (!is_biased()) {
      evidence_.map = draw_map(output);
      evidence_.map->rank = call_.rank;
    }
    add_profile(output, inputs);
    return std::make_shared<const Evidence>(std::move(evidence_));
  }

 private:
  // How many samples an output has, and its index.
  using Failing = std::pair<std::int64_t, std::size_t>;

  [[nodiscard]] bool is_biased() const { return comparison_.kind == Kind::bias; }

  // Such errors are those of rounding, and no sign of another formula.
  [[nodiscard]] bool is_within_one_ulp() const {
    const std::optional<WrongErrors>& errors = comparison_.wrong_errors;
    return errors && errors->ulps > 0 && errors->ulps < 1 && !errors->has_non_finite &&
           !errors->has_overflow;
  }

  [[nodiscard]] WrongSamples wrong_samples_of(std::size_t index) const {
    const OutputErrors& output = *error_map_.outputs[index];
    return {is_biased() ? output.misrounded : output.wrong, output.tensor.dtype(), !is_biased()};
  }

  // For a finding that holds for one output, which is named if there are others.
  void add(Finding finding, std::size_t output) {
    if (call_.rank || failing_.size() > 1) {
      const std::string where = call_.rank ? fmt::format("on rank {}", *call_.rank)
                                           : "in " + error_map_.outputs[output]->name;
      finding.detail =
          finding.detail.empty() ? where : fmt::format("{}, {}", finding.detail, where);
    }
    evidence_.findings.push_back(std::move(finding));
  }

  // For a hypothesis under which the whole call passes.
  bool add_if_found(std::optional<Finding> finding) {
    if (!finding) return false;
    const OutputErrors& lead = *error_map_.outputs[failing_[0].second];
    finding->unit = unit_of(lead);
    finding->split = {count_of(lead, Mark::wrong), count_of(lead, Mark::right)};
    call_.rank ? add(std::move(*finding), 0) : evidence_.findings.push_back(std::move(*finding));
    return true;
  }

  [[nodiscard]] const Operator& operator_of(const Call& call) const {
    return call.signature == &op_.signature() ? op_ : operators_.find(call.signature->name);
  }

  // The call may be of another operator.
  [[nodiscard]] Comparison judge(const Call& call, Criteria criteria) const {
    MeshInputs inputs;
    if (criteria_.mesh_inputs != nullptr) {
      inputs.now = converted(criteria_.mesh_inputs->now, call_.inputs[0].value().dtype(),
                             call.inputs[0].value().dtype());
      criteria.mesh_inputs = &inputs;
    }
    return operator_of(call).compare(call, criteria);
  }

  [[nodiscard]] Passes judge_under(Profile profile) const {
    return [this, profile](const Call& other) {
      // Where the inputs may be refused, nearly any NaN would pass.
      if (operator_of(other).may_reject(other, Profile::standard)) return false;
      Comparison result;
      try {
        result = judge(other, {.profile = profile,
                               .flushed = criteria_.flushed,
                               .may_stop_early = true,
                               .arithmetic = criteria_.arithmetic,
                               .on_progress = criteria_.on_progress});
      } catch (const InvalidError&) {
        return false;  // with those inputs, an index is out of range
      }
      // Results that a bound is too wide to judge are no support for anything.
      return !result.kind && result.reason.empty() && result.skipped < result.elements &&
             result.skipped - comparison_.skipped <
                 std::max<std::int64_t>(comparison_.wrong / 2, 1);
    };
  }

  void add_hypotheses(const std::vector<Variable>& inputs) {
    if (comparison_.kind == Kind::unwritten || comparison_.kind == Kind::position) return;
    const std::size_t lead = failing_[0].second;
    const Passes passes = judge_under(criteria_.profile);
    const std::optional<Finding> blank = find_blank(wrong_samples_of(lead), inputs);
    const bool may_guess = work_of(op_, problem_, call_) <= kMostWorkForGuesses;
    // Truncation predicts the very bits, while another call need only come within its bounds.
    if (auto truncation = blank ? std::nullopt : find_truncation(wrong_samples_of(lead)))
      return add(*truncation, lead);
    const bool may_be_other_call = may_guess && !is_within_one_ulp();
    bool is_explained = may_be_other_call && add_if_found(find_misread_call(op_, call_, passes));
    if (may_be_other_call && !is_explained && !blank && failing_[0].first >= kLeastForSibling) {
      is_explained = add_if_found(find_sibling(operators_, call_, passes));
    }
    if (blank) return add(*blank, lead);
    if (is_explained) return;
    for (const auto& [weight, output] : failing_) {
      if (auto distortion = find_distortion(wrong_samples_of(output)))
        return add(*distortion, output);
    }
    if (may_guess) add_lower_precision(lead);
  }

  void add_lower_precision(std::size_t lead) {
    const OutputErrors& output = *error_map_.outputs[lead];
    const auto passes_as = [&](DType narrow) {
      return add_if_found(find_lower_precision(op_, call_, narrow, judge_under(Profile::standard)));
    };
    const std::vector<DType> types = narrower_types(output.tensor.dtype());
    // The least precise first, since f16 holds most values of bf16.
    for (auto narrow = types.rbegin(); narrow != types.rend(); ++narrow) {
      if (are_values_of(wrong_samples_of(lead), *narrow) && passes_as(*narrow)) return;
    }
    // A systematic error is as large as a rounding for some inputs, or in some channels, and so
    // are a few roundings to f16. Only where those are ruled out do the errors alone tell.
    if ((output.grouping && !output.grouping->is_judged_whole) ||
        output.tensor.dtype() == DType::f16 ||
        3 * failing_[0].first < count_of(output, Mark::right)) {
      return;
    }
    for (const DType narrow : types) {
      if (looks_rounded_to(wrong_samples_of(lead), narrow) && passes_as(narrow)) return;
    }
  }

  void add_claims(const OutputErrors& output, const std::vector<Variable>& inputs) {
    std::vector<ClaimSource> sources{place_claims(output)};
    for (const Variable& input : inputs) sources.push_back(value_claims(input, "elements"));
    std::vector<Finding> findings = choose_claims(output.marks, std::move(sources));
    if (output.grouping) std::ranges::move(trait_findings(output), std::back_inserter(findings));
    if (findings.empty()) {
      if (auto everywhere = find_everywhere(output)) findings.push_back(std::move(*everywhere));
    }
    for (Finding& finding : findings) add(std::move(finding), failing_[0].second);
  }

  // A trait is the same for a whole group, so groups are what is counted.
  static std::vector<Finding> trait_findings(const OutputErrors& output) {
    const ErrorMap::Grouping& groups = *output.grouping;
    Marks marks(groups.count, Mark::skipped);
    const std::int64_t stride = groups.is_judged_whole ? 1 : groups.stride;
    for (std::int64_t first = 0, group = 0; first < std::ssize(output.marks); first += stride) {
      for (const Mark mark : std::span(output.marks).subspan(first, stride)) {
        if (mark != Mark::skipped && marks[group] != Mark::wrong) marks[group] = mark;
      }
      if (++group == groups.count) group = 0;
    }
    std::vector<Variable> traits;
    traits.reserve(groups.traits.size());
    for (const ErrorMap::Trait& trait : groups.traits) traits.push_back({trait.name, trait.values});
    std::vector<ClaimSource> sources;
    sources.reserve(traits.size());
    for (const Variable& trait : traits) sources.push_back(value_claims(trait, groups.plural));
    return choose_claims(marks, std::move(sources));
  }

  // Against the input that a finding blames, or else the first.
  void add_profile(const OutputErrors& output, const std::vector<Variable>& inputs) {
    if (output.grouping && output.grouping->is_judged_whole) {
      const ErrorMap::Trait& trait = output.grouping->traits.at(0);
      evidence_.profile = profile_errors(output, {trait.name, trait.values});
    }
    if (inputs.empty()) return;
    const auto blame = std::ranges::find(evidence_.findings, Topic::inputs, &Finding::topic);
    const auto blamed = blame == evidence_.findings.end()
                            ? inputs.end()
                            : std::ranges::find(inputs, blame->subject, &Variable::name);
    const Variable& input = blamed == inputs.end() ? inputs[0] : *blamed;
    evidence_.profile = profile_errors(output, input);
    const DType dtype = output.tensor.dtype();
    if (!comparison_.wrong_errors || !is_floating(dtype) || dtype == DType::f64) return;
    const std::vector<ValueSpan>& wrong = spans_of(comparison_.wrong_errors->inputs, input.name);
    if (!wrong.empty()) evidence_.right_values = right_values(input, wrong, output);
  }

  const Call& call_;
  const Problem& problem_;
  const Registry& operators_;
  const Operator& op_;
  Criteria criteria_;
  ErrorMap error_map_;
  Comparison comparison_;
  // The most samples first.
  std::vector<Failing> failing_;
  Evidence evidence_;
};

}  // namespace
}  // namespace evidence

std::shared_ptr<const Evidence> gather_evidence(const Operator& op, const Call& call,
                                                const Criteria& criteria,
                                                const Registry& operators) {
  const Problem problem = op.problem_of(given_by(op.signature(), call.inputs), call.attributes);
  if (evidence::work_of(op, problem, call) > evidence::kMostWork) return nullptr;
  const CleanFloatEnvironment environment;
  try {
    return evidence::Diagnosis(op, call, problem, criteria, operators).conclude();
  } catch (const std::bad_alloc&) {
    return nullptr;  // the failure stands without it
  }
}

std::shared_ptr<const Evidence> join_evidence(std::span<const RankEvidence> ranks) {
  const auto lead = std::ranges::max_element(ranks, {}, &RankEvidence::wrong);
  if (lead == ranks.end() || !lead->evidence) return nullptr;
  Evidence joined = *lead->evidence;
  // The ranks that pass were not asked whether they would pass as another operator too.
  const bool has_right_rank = std::ranges::count(ranks, 0, &RankEvidence::wrong) > 0;
  std::erase_if(joined.findings, [&](const Finding& finding) {
    if (finding.label == "sibling" && has_right_rank) return true;
    return finding.topic == Topic::hypothesis &&
           std::ranges::any_of(ranks, [&](const RankEvidence& rank) {
             return rank.evidence && std::ranges::count(rank.evidence->findings, finding.claim,
                                                        &Finding::claim) == 0;
           });
  });
  evidence::add_coarsest_place(evidence::find_ranks(ranks), joined.findings);
  return std::make_shared<const Evidence>(std::move(joined));
}

}  // namespace opsweep
