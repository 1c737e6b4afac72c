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

using Sheet = Survey::Sheet;

// Limits are in elements and not in seconds, so that every machine finds the same evidence. Each
// element takes some 60 bytes while its case is looked into.
constexpr double kMostWork = 1 << 24;
// Each guess at another call takes a judgement of its own.
constexpr double kMostWorkForGuesses = 1 << 22;
// Fewer wrong elements may equal another operator's results by luck.
constexpr std::int64_t kLeastForSibling = 3;

// What one judgement costs, in elements. That of a matrix grows with its order.
double work_of(const Call& call) {
  constexpr double kOrderPerUnit = 16;
  double elements = 0;
  for (const std::optional<Tensor>& tensor : call.outputs) {
    if (tensor) elements += static_cast<double>(tensor->size());
  }
  const std::optional<Tensor>& first = call.inputs.at(0);
  if (!first) return elements;
  const bool is_matrix = !call.signature->inputs[0].triangle.empty();
  const double order = is_matrix ? static_cast<double>(first->shape().back()) : 1;
  return std::max(elements, static_cast<double>(first->size())) *
         std::max(order / kOrderPerUnit, 1.0);
}

std::int64_t count_of(const Sheet& sheet, Mark mark) {
  return std::ranges::count(sheet.marks, mark);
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

class Inquiry {
 public:
  Inquiry(const Call& call, Criteria criteria, const Judge& judge)
      : call_(call), judge_(judge), criteria_(std::move(criteria)), survey_(call) {
    criteria_.lists_closest = true;
    Criteria surveying = criteria_;
    surveying.survey = &survey_;
    comparison_ = judge(call, surveying);
    for (std::size_t i = 0; i < survey_.sheets.size(); ++i) {
      std::optional<Sheet>& sheet = survey_.sheets[i];
      if (!sheet) continue;
      if (comparison_.kind == Kind::position) {
        for (const std::int64_t position : sheet->disagreeing) sheet->marks[position] = Mark::wrong;
      }
      const std::int64_t weight =
          is_biased() ? std::ssize(sheet->misrounded.kept()) : count_of(*sheet, Mark::wrong);
      if (weight > 0) failing_.emplace_back(weight, i);
    }
    std::ranges::stable_sort(failing_, std::greater(), &Failing::first);
  }

  std::shared_ptr<const Evidence> conclude() && {
    if (failing_.empty()) return nullptr;
    const std::size_t lead = failing_[0].second;
    const Sheet& sheet = *survey_.sheets[lead];
    const std::vector<Variable> inputs = input_variables(call_, sheet);
    add_hypotheses(inputs);
    add_claims(sheet, inputs);
    add_coarsest_place(find_outputs(survey_), evidence_.findings);
    if (!is_biased()) {
      evidence_.map = draw_map(sheet);
      evidence_.map->rank = call_.rank;
    }
    add_profile(sheet, inputs);
    return std::make_shared<const Evidence>(std::move(evidence_));
  }

 private:
  // How many suspects a sheet has, and its index.
  using Failing = std::pair<std::int64_t, std::size_t>;

  [[nodiscard]] bool is_biased() const { return comparison_.kind == Kind::bias; }

  [[nodiscard]] Suspects suspects_of(std::size_t index) const {
    const Sheet& sheet = *survey_.sheets[index];
    return {is_biased() ? sheet.misrounded : sheet.wrong, sheet.tensor.dtype(), !is_biased()};
  }

  // For a finding that holds for one sheet, which is named if there are others.
  void add(Finding finding, std::size_t sheet) {
    if (call_.rank || failing_.size() > 1) {
      const std::string where =
          call_.rank ? fmt::format("on rank {}", *call_.rank) : "in " + survey_.sheets[sheet]->name;
      finding.detail =
          finding.detail.empty() ? where : fmt::format("{}, {}", finding.detail, where);
    }
    evidence_.findings.push_back(std::move(finding));
  }

  // For a hypothesis under which the whole call passes.
  bool add_if_found(std::optional<Finding> finding) {
    if (!finding) return false;
    const Sheet& lead = *survey_.sheets[failing_[0].second];
    finding->unit = unit_of(lead);
    finding->split = {count_of(lead, Mark::wrong), count_of(lead, Mark::right)};
    call_.rank ? add(std::move(*finding), 0) : evidence_.findings.push_back(std::move(*finding));
    return true;
  }

  [[nodiscard]] Passes judge_under(Profile profile) const {
    return [this, profile](const Call& other) {
      // Where the inputs may be refused, nearly any NaN would pass.
      if (find_operator(other.signature->name).may_reject(other, Profile::standard)) return false;
      const Comparison result =
          judge_(other, {.profile = profile, .flushed = criteria_.flushed, .may_stop_early = true});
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
    const std::optional<Finding> blank = find_blank(suspects_of(lead), inputs);
    const bool may_guess = work_of(call_) <= kMostWorkForGuesses;
    bool is_explained = may_guess && add_if_found(find_misread_call(call_, passes));
    if (may_guess && !is_explained && !blank && failing_[0].first >= kLeastForSibling &&
        (call_.signature->is_elementwise || call_.signature->is_collective)) {
      is_explained = add_if_found(find_sibling(call_, passes));
    }
    if (blank) return add(*blank, lead);
    if (is_explained) return;
    for (const auto& [weight, sheet] : failing_) {
      if (auto distortion = find_distortion(suspects_of(sheet))) return add(*distortion, sheet);
    }
    if (may_guess) add_lower_precision(lead);
  }

  void add_lower_precision(std::size_t lead) {
    const Sheet& sheet = *survey_.sheets[lead];
    const auto passes_as = [&](DType narrow) {
      return add_if_found(find_lower_precision(call_, narrow, judge_under(Profile::standard)));
    };
    const std::vector<DType> types = narrower_types(sheet.tensor.dtype());
    // The least precise first, since f16 holds most values of bf16.
    for (auto narrow = types.rbegin(); narrow != types.rend(); ++narrow) {
      if (are_values_of(suspects_of(lead), *narrow) && passes_as(*narrow)) return;
    }
    // A systematic error is as large as a rounding for some inputs, or in some channels, and so
    // are a few roundings to f16. Only where those are ruled out do the errors alone tell.
    if ((sheet.grouping && !sheet.grouping->is_judged_whole) ||
        sheet.tensor.dtype() == DType::f16 ||
        3 * failing_[0].first < count_of(sheet, Mark::right)) {
      return;
    }
    for (const DType narrow : types) {
      if (looks_rounded_to(suspects_of(lead), narrow) && passes_as(narrow)) return;
    }
  }

  void add_claims(const Sheet& sheet, const std::vector<Variable>& inputs) {
    std::vector<ClaimSource> sources{place_claims(sheet)};
    for (const Variable& input : inputs) sources.push_back(value_claims(input, "elements"));
    std::vector<Finding> findings = choose_claims(sheet.marks, std::move(sources));
    if (sheet.grouping) std::ranges::move(trait_findings(sheet), std::back_inserter(findings));
    if (findings.empty()) {
      if (auto everywhere = find_everywhere(sheet)) findings.push_back(std::move(*everywhere));
    }
    for (Finding& finding : findings) add(std::move(finding), failing_[0].second);
  }

  // A trait is the same for a whole group, so groups are what is counted.
  static std::vector<Finding> trait_findings(const Sheet& sheet) {
    const Survey::Grouping& groups = *sheet.grouping;
    Marks marks(groups.count, Mark::skipped);
    const std::int64_t stride = groups.is_judged_whole ? 1 : groups.stride;
    for (std::int64_t first = 0, group = 0; first < std::ssize(sheet.marks); first += stride) {
      for (const Mark mark : std::span(sheet.marks).subspan(first, stride)) {
        if (mark != Mark::skipped && marks[group] != Mark::wrong) marks[group] = mark;
      }
      if (++group == groups.count) group = 0;
    }
    std::vector<Variable> traits;
    traits.reserve(groups.traits.size());
    for (const Survey::Trait& trait : groups.traits) traits.push_back({trait.name, trait.values});
    std::vector<ClaimSource> sources;
    sources.reserve(traits.size());
    for (const Variable& trait : traits) sources.push_back(value_claims(trait, groups.plural));
    return choose_claims(marks, std::move(sources));
  }

  // Against the input that a finding blames, or else the first.
  void add_profile(const Sheet& sheet, const std::vector<Variable>& inputs) {
    if (sheet.grouping && sheet.grouping->is_judged_whole) {
      const Survey::Trait& trait = sheet.grouping->traits.at(0);
      evidence_.profile = profile_errors(sheet, {trait.name, trait.values});
    }
    if (inputs.empty()) return;
    const auto blame = std::ranges::find(evidence_.findings, Topic::inputs, &Finding::topic);
    const auto blamed = blame == evidence_.findings.end()
                            ? inputs.end()
                            : std::ranges::find(inputs, blame->subject, &Variable::name);
    evidence_.profile = profile_errors(sheet, blamed == inputs.end() ? inputs[0] : *blamed);
  }

  const Call& call_;
  const Judge& judge_;
  Criteria criteria_;
  Survey survey_;
  Comparison comparison_;
  // The most suspects first.
  std::vector<Failing> failing_;
  Evidence evidence_;
};

}  // namespace
}  // namespace evidence

std::shared_ptr<const Evidence> gather_evidence(const Call& call, const Criteria& criteria,
                                                const Judge& judge) {
  if (evidence::work_of(call) > evidence::kMostWork) return nullptr;
  const CleanFloatEnvironment environment;
  try {
    return evidence::Inquiry(call, criteria, judge).conclude();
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
