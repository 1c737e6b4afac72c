#include "evidence/claims.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace opsweep::evidence {
namespace {

// The significance level for one claim. It is low because a case tests a few dozen.
constexpr double kChance = 1e-4;
// A set whose limits were fitted to the wrong elements counts as this much larger for each such
// limit, so that sets given by the tensor's structure are preferred.
constexpr double kFittedPenalty = 0.25;

struct MarkCounts {
  explicit MarkCounts(const Marks& marks)
      : wrong(std::ranges::count(marks, Mark::wrong)),
        right(std::ranges::count(marks, Mark::right)) {}
  std::int64_t wrong;
  std::int64_t right;
};

Marks narrowed(Marks marks, const Claim& claim) {
  claim.narrow(marks);
  return marks;
}

bool separates(const Claim& claim, MarkCounts all, std::int64_t right_inside) {
  if (2 * right_inside > all.right) return false;
  if (right_inside == 0 && claim.fitted == 0) return true;
  // The wrong element that defines a fitted limit is no evidence for it, so it is not counted.
  const std::int64_t free = all.wrong - claim.fitted;
  if (free <= 0) return false;
  return claim.log_choices + log_combinations(free + right_inside, free) -
             log_combinations(free + all.right, free) <=
         std::log(kChance);
}

}  // namespace

std::vector<Finding> choose_claims(const Marks& marks, std::vector<ClaimSource> sources) {
  const MarkCounts everything(marks);
  std::vector<Finding> findings;
  Marks scope = marks;
  for (MarkCounts all = everything; all.wrong > 0 && all.right > 0; all = MarkCounts(scope)) {
    std::optional<Claim> best;
    auto best_source = sources.end();
    double best_size = HUGE_VAL;
    for (auto source = sources.begin(); source != sources.end(); ++source) {
      for (Claim& claim : (*source)(scope)) {
        const MarkCounts inside(narrowed(scope, claim));
        const double size =
            static_cast<double>(inside.wrong + inside.right) * (1 + kFittedPenalty * claim.fitted);
        if (inside.wrong < all.wrong || size >= best_size || !separates(claim, all, inside.right)) {
          continue;
        }
        best = std::move(claim);
        best_source = source;
        best_size = size;
      }
    }
    if (!best) break;
    const MarkCounts inside(narrowed(marks, *best));
    best->finding.split = {inside.wrong, inside.right, everything.wrong - inside.wrong,
                           everything.right - inside.right};
    findings.push_back(best->finding);
    best->narrow(scope);
    sources.erase(best_source);
  }
  return findings;
}

double log_combinations(std::int64_t n, std::int64_t k) {
  const auto log_factorial = [](std::int64_t m) { return std::lgamma(static_cast<double>(m + 1)); };
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

std::string format_indices(const std::vector<bool>& is_member) {
  constexpr std::size_t kMostRuns = 6;
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < is_member.size(); ++first) {
    if (!is_member[first]) continue;
    if (runs.size() == kMostRuns) return fmt::format("{}, ...", fmt::join(runs, ", "));
    std::size_t last = first;
    while (last + 1 < is_member.size() && is_member[last + 1]) ++last;
    runs.push_back(last == first ? std::to_string(first) : fmt::format("{}-{}", first, last));
    first = last;
  }
  return fmt::format("{}", fmt::join(runs, ", "));
}

}  // namespace opsweep::evidence
