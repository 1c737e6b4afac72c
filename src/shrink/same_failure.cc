#include "shrink/same_failure.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "evidence/evidence.h"
#include "support/text.h"

namespace opsweep::shrinking {
namespace {

// Hypotheses that one wrong element is enough to show.
constexpr std::array<std::string_view, 7> kLasting{
    "zeros",           "nans",           "infinities", "ignored-attribute",
    "other-attribute", "ignored-inputs", "exchanged"};
// Those that say what became of the true values, and exclude each other.
constexpr std::array<std::string_view, 6> kDistortions{"truncation", "factor",   "negated",
                                                       "offset",     "permuted", "sibling"};

bool keeps_hypothesis(const Finding& finding, const Verdict& candidate) {
  const std::vector<Finding>& others = findings_of(candidate);
  const bool is_kept = std::ranges::count(others, finding.claim, &Finding::claim) > 0;
  if (std::ranges::count(kLasting, finding.label) > 0) return is_kept;
  if (std::ranges::count(kDistortions, finding.label) == 0 || is_kept) return true;
  if (std::ranges::any_of(others, [](const Finding& other) {
        return std::ranges::count(kDistortions, other.label) > 0;
      })) {
    return false;
  }
  if (finding.label != "factor" && finding.label != "offset" && finding.label != "negated")
    return true;
  return std::ranges::any_of(candidate.worst, [&](const Element& element) {
    const double predicted = finding.label == "negated"  ? -element.expected
                             : finding.label == "factor" ? element.expected * finding.values.at(0)
                                                         : element.expected + finding.values.at(0);
    return std::abs(element.got - predicted) <= std::abs(element.got - element.expected) / 2;
  });
}

bool is_in_class(const Finding& finding, double value) {
  const std::string& label = finding.label;
  if (label == "nan") return std::isnan(value);
  if (label == "infinite") return std::isinf(value);
  if (label == "non-finite") return !std::isfinite(value);
  if (label == "zero") return value == 0;
  if (label == "negative") return value <= 0;
  if (label == "positive") return value >= 0;
  // The ends of a range were seen for other values of the other inputs, so they may move a little.
  constexpr double kLatitude = 16;
  if (label == "large") return std::abs(value) * kLatitude >= finding.values.at(0);
  if (label == "small") return std::abs(value) <= finding.values.at(1) * kLatitude;
  return true;
}

bool keeps_inputs(const Finding& finding, const Verdict& candidate) {
  if (candidate.worst.empty() || !candidate.worst[0].fault) return true;
  return std::ranges::all_of(candidate.worst[0].inputs, [&](const auto& input) {
    return input.first != finding.subject || is_in_class(finding, input.second);
  });
}

bool keeps_outputs(const Finding& finding, const Verdict& candidate) {
  if (finding.label != "outputs" || !candidate.evidence || !candidate.evidence->map) return true;
  return std::ranges::count(split(finding.subject, "+"), candidate.evidence->map->output) > 0;
}

}  // namespace

bool fails_alike(const Verdict& original, const Verdict& candidate) {
  if (candidate.status != Status::fail || candidate.kind != original.kind) return false;
  if (original.kind == Kind::crash || original.kind == Kind::error) {
    return original.symptom == candidate.symptom;
  }
  return std::ranges::all_of(findings_of(original), [&](const Finding& finding) {
    switch (finding.topic) {
      case Topic::hypothesis: return keeps_hypothesis(finding, candidate);
      case Topic::inputs: return keeps_inputs(finding, candidate);
      default: return keeps_outputs(finding, candidate);
    }
  });
}

}  // namespace opsweep::shrinking
