#include "ops/ranks.h"

#include <fmt/format.h>

#include "tensor/raw_elements.h"

namespace opsweep {
namespace {

constexpr std::size_t kMostRanksListed = 8;

std::string list_ranks(const std::vector<std::int64_t>& ranks, std::size_t of) {
  if (ranks.size() == 1) return fmt::format("rank {}", ranks[0]);
  if (ranks.size() == of) return "every rank";
  if (ranks.size() > kMostRanksListed) return fmt::format("{} of {} ranks", ranks.size(), of);
  return fmt::format("ranks {} and {}", fmt::join(ranks.begin(), ranks.end() - 1, ", "),
                     ranks.back());
}

std::string find_disagreement(const Operator& op, const Problem& problem,
                              const std::vector<Comparison>& ranks) {
  for (std::int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    const std::int64_t twin = op.twins(problem, rank).result;
    if (ranks[rank].digest == ranks[twin].digest) continue;
    return fmt::format(
        "ranks disagree: rank {}'s {} differs from rank {}'s, though both are within the bound",
        rank, op.signature().outputs[0].name, twin);
  }
  return {};
}

bool is_same_storage(const Tensor& a, const Tensor& b) {
  return a.geometry().placement() == b.geometry().placement() && has_same_bytes(a, b);
}

}  // namespace

std::vector<Comparison> compare_ranks(const Operator& op, const Problem& problem, const Call& call,
                                      const Criteria& criteria) {
  if (call.rank) return {op.compare(call, criteria)};
  Criteria unmapped = criteria;
  unmapped.error_map = nullptr;
  std::vector<Comparison> ranks;
  for (std::int64_t rank = 0; rank < problem.ranks(); ++rank) {
    const std::int64_t twin = op.twins(problem, rank).result;
    // The same bytes, where the same are due, need no second judging.
    if (twin == rank || !is_same_storage(call.outputs[twin].value(), call.outputs[rank].value())) {
      ranks.push_back(op.compare(call.of_rank(rank), unmapped));
      continue;
    }
    Comparison same = ranks[twin];
    for (Element& element : same.worst) element.rank = rank;
    ranks.push_back(std::move(same));
  }
  return ranks;
}

Comparison join_ranks(const Operator& op, const Problem& problem,
                      const std::vector<Comparison>& ranks) {
  Comparison whole;
  std::vector<std::int64_t> failed;
  for (std::int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    whole.add_counts(ranks[rank]);
    for (const Element& element : ranks[rank].worst) whole.add_worst(element);
    if (ranks[rank].kind) failed.push_back(rank);
  }
  if (!failed.empty()) {
    const Comparison& worst = ranks.at(whole.worst.at(0).rank.value());
    whole.kind = worst.kind;
    whole.detail = worst.detail;
    whole.reason = fmt::format("{} of {} elements are wrong, on {}: {}", whole.wrong,
                               whole.elements, list_ranks(failed, ranks.size()), worst.detail);
  } else if (whole.reason = find_disagreement(op, problem, ranks); !whole.reason.empty()) {
    whole.kind = Kind::nondeterministic;
  } else if (2 * whole.skipped > whole.elements) {
    const bool has_exact_inputs = op.signature().inputs[0].source == "summands";
    whole.reason = fmt::format(
        "this profile cannot tell a right result from a wrong one for {} of {} elements{}",
        whole.skipped, whole.elements,
        has_exact_inputs ? "; input=summands keeps a reduction exact" : "");
  }
  return whole;
}

}  // namespace opsweep
