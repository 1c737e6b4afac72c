// The comparison of a whole collective, from those of its ranks.

#include <fmt/format.h>

#include <algorithm>

#include "ops/collectives/compare.h"

namespace opsweep::collectives {
namespace {

constexpr std::size_t kMostRanksListed = 8;

std::string list_ranks(const std::vector<std::int64_t>& ranks, std::size_t of) {
  if (ranks.size() == 1) return fmt::format("rank {}", ranks[0]);
  if (ranks.size() == of) return "every rank";
  if (ranks.size() > kMostRanksListed) return fmt::format("{} of {} ranks", ranks.size(), of);
  return fmt::format("ranks {} and {}", fmt::join(ranks.begin(), ranks.end() - 1, ", "),
                     ranks.back());
}

void add_rank(Comparison& whole, const Comparison& rank) {
  whole.add_counts(rank);
  for (const Element& element : rank.worst) whole.add_worst(element);
}

std::string find_disagreement(const Collective& collective,
                              const std::vector<RankComparison>& ranks) {
  for (std::int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    const std::int64_t twin = collective.first_with_result_of(rank);
    if (ranks[rank].digest == ranks[twin].digest) continue;
    return fmt::format(
        "ranks disagree: rank {}'s y differs from rank {}'s, though both are within the bound",
        rank, twin);
  }
  return {};
}

}  // namespace

Comparison join(const Collective& collective, const std::vector<RankComparison>& ranks) {
  Comparison whole;
  std::vector<std::int64_t> failed;
  for (std::int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    add_rank(whole, ranks[rank]);
    if (ranks[rank].kind) failed.push_back(rank);
  }
  if (!failed.empty()) {
    const Comparison& worst = ranks.at(whole.worst.at(0).rank.value());
    whole.kind = worst.kind;
    whole.reason =
        fmt::format("{} of {} elements are wrong, on {}{}", whole.wrong, whole.elements,
                    list_ranks(failed, ranks.size()), worst.reason.substr(worst.reason.find(':')));
  } else if (whole.reason = find_disagreement(collective, ranks); !whole.reason.empty()) {
    whole.kind = Kind::nondeterministic;
  } else if (2 * whole.skipped > whole.elements) {
    whole.reason = fmt::format(
        "this profile cannot tell a right result from a wrong one for {} of {} elements{}",
        whole.skipped, whole.elements,
        collective.reduction ? "; input=summands keeps a reduction exact" : "");
  }
  return whole;
}

}  // namespace opsweep::collectives
