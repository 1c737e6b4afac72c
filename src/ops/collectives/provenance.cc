#include "ops/collectives/provenance.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "tensor/raw_elements.h"

namespace opsweep::collectives {
namespace {

// How many input elements are searched, over all ranks, around the expected source position.
constexpr std::int64_t kSearchedElements = 1 << 21;
// How far past the first wrong element others are looked for.
constexpr std::int64_t kSampledElements = 1 << 13;
// A source is reported only if a chance match as good has a probability of at most 2^-6.
constexpr double kMarginBits = 6;

struct alignas(16) Bits : std::array<std::byte, kLargestElementBytes> {};

// The bits of evidence from one matching element, given the distributions that fill the inputs.
double evidence_bits(DType dtype) {
  if (dtype == DType::boolean) return 1;
  return std::min(element_bits(dtype) * 0.75, 24.0);
}

std::string name_of_x(const FailedCall& failed, std::int64_t rank, std::int64_t position) {
  return fmt::format("rank {}'s x[{}]", rank,
                     fmt::join(unravel(position, failed.collective.input_shape), ","));
}

// Finds where in the inputs a wrong value came from. The following wrong values must match at the
// same offset from their own expected sources, since one match of a narrow type may be chance.
class SourceSearch {
 public:
  SourceSearch(const FailedCall& failed, std::int64_t position)
      : failed_(failed),
        y_(failed.call.outputs[0].value()),
        x_(failed.call.inputs[0]->geometry()),
        bytes_(plain_bytes(y_.dtype())),
        due_(failed.reference.origin_of(position)) {
    const std::int64_t end = std::min(y_.size(), position + kSampledElements);
    for (; position < end && samples_.size() < kTracedElements; ++position) {
      const Origin origin = failed.reference.origin_of(position);
      if (origin.rank != due_.rank) continue;
      Bits got{};
      Bits expected{};
      read_plain(y_, position, 1, got.data());
      failed.reference.read(position, 1, expected.data());
      if (got != expected) samples_.push_back({origin.position - due_.position, got});
    }
  }

  [[nodiscard]] const Bits& first_value() const { return samples_.at(0).got; }

  // Tries the same position on every rank first, since fewer candidates need less evidence.
  std::optional<std::string> find() {
    const auto near = find_within(0);
    return near ? near : find_within(kSearchedElements / failed_.collective.mesh.size() / 2);
  }

 private:
  struct Sample {
    std::int64_t distance;
    Bits got;
  };
  struct Source {
    bool is_earlier = false;
    std::int64_t rank = 0;
    std::int64_t position = 0;
    std::int64_t matches = 0;
  };

  std::optional<std::string> find_within(std::int64_t radius) {
    const std::int64_t begin = std::max<std::int64_t>(due_.position - radius, 0);
    const std::int64_t end = std::min(due_.position + radius + 1, x_.size());
    Source best;
    bool is_tied = false;
    double candidates = 0;
    for (const bool is_earlier : {false, true}) {
      const ChunkReader& reader = is_earlier ? failed_.inputs.earlier : failed_.inputs.now;
      if (!reader) continue;
      RankInputs scanned(x_, reader);
      RankInputs probed(x_, reader);
      for (std::int64_t rank = 0; rank < failed_.collective.mesh.size(); ++rank) {
        if (failed_.collective.first_with_input_of(rank) != rank) continue;
        candidates += static_cast<double>(end - begin);
        for (std::int64_t position = begin; position < end; ++position) {
          if (std::memcmp(scanned.element(rank, position), first_value().data(), bytes_) != 0) {
            continue;
          }
          const std::int64_t matches = count_matches(probed, rank, position);
          if (matches >= best.matches) is_tied = matches == best.matches;
          if (matches > best.matches) best = {is_earlier, rank, position, matches};
          if (is_tied && matches == std::ssize(samples_)) return std::nullopt;
        }
      }
    }
    const double evidence = static_cast<double>(best.matches) * evidence_bits(y_.dtype());
    if (best.matches == 0 || is_tied || evidence < std::log2(candidates) + kMarginBits) {
      return std::nullopt;
    }
    return name_of_x(failed_, best.rank, best.position) +
           (best.is_earlier ? ", stale from the previous call" : "");
  }

  std::int64_t count_matches(RankInputs& inputs, std::int64_t rank, std::int64_t position) const {
    std::int64_t matches = 0;
    for (const Sample& sample : samples_) {
      const std::int64_t at = position + sample.distance;
      if (at < 0 || at >= x_.size()) break;
      if (std::memcmp(inputs.element(rank, at), sample.got.data(), bytes_) != 0) break;
      ++matches;
    }
    return matches;
  }

  const FailedCall& failed_;
  const Tensor& y_;
  const Geometry& x_;
  std::int64_t bytes_;
  Origin due_;
  std::vector<Sample> samples_;
};

bool looks_like_padding(const FailedCall& failed, const Bits& value) {
  if (!failed.inputs.padding) return false;
  const DType dtype = failed.call.inputs[0]->dtype();
  const auto pattern = std::bit_cast<std::array<std::byte, 2>>(*failed.inputs.padding);
  if (is_block_float(dtype)) {
    const float padding = value_of_byte(dtype, std::to_integer<std::uint8_t>(pattern[0]));
    // Compares bits, since the padding may decode to NaN.
    return std::bit_cast<std::array<std::uint32_t, 4>>(value)[0] ==
           std::bit_cast<std::uint32_t>(padding);
  }
  if (plain_bytes(dtype) == 1) return value[0] == pattern[0] || value[0] == pattern[1];
  for (std::int64_t i = 0; i < plain_bytes(dtype); ++i) {
    if (value[i] != pattern[i % 2]) return false;
  }
  return true;
}

// Tests whether a common mistake, such as a missing rank, explains a reduction's wrong results.
class MistakeSearch {
 public:
  MistakeSearch(const FailedCall& failed, std::span<const WrongResult> results)
      : failed_(failed),
        collective_(failed.collective),
        rank_(failed.call.rank.value()),
        group_(collective_.group(rank_)),
        results_(results),
        now_(terms_in(failed.inputs.now, failed.reference)),
        earlier_(terms_in(failed.inputs.earlier, failed.reference)) {}

  [[nodiscard]] std::string find() const {
    const Reduction reduction = *collective_.reduction;
    if (passes_over_nans()) return "; it passes over a NaN";
    for (const std::int64_t rank : group_) {
      if (fits(reduction, {rank})) return fmt::format("; it is rank {}'s x alone", rank);
    }
    for (const std::int64_t rank : group_) {
      std::vector<std::int64_t> others = group_;
      std::erase(others, rank);
      if (fits(reduction, others)) return fmt::format("; it lacks rank {}'s x", rank);
      if (!earlier_.empty() && fits(reduction, others, rank)) {
        return fmt::format("; it has rank {}'s x stale from the previous call", rank);
      }
      others.insert(others.end(), 2, rank);
      if (fits(reduction, others)) return fmt::format("; it counts rank {}'s x twice", rank);
    }
    for (std::size_t axis = 0; axis < collective_.mesh.shape().size(); ++axis) {
      if (fits(reduction, collective_.mesh.group(rank_, axis))) {
        return fmt::format("; it is reduced along cluster_axis {}", axis);
      }
    }
    if (fits(reduction, collective_.mesh.group(rank_, std::nullopt))) {
      return "; it is reduced over the whole mesh";
    }
    if (fits(Reduction::sum, group_)) return "; it is the sum";
    if (fits(Reduction::min, group_)) return "; it is the minimum";
    return fits(Reduction::max, group_) ? "; it is the maximum" : find_other_piece();
  }

 private:
  // By result, then by rank.
  using Table = std::vector<std::vector<double>>;

  [[nodiscard]] Table terms_in(const ChunkReader& reader, const Reference& reference) const {
    if (!reader) return {};
    RankInputs inputs(failed_.call.inputs[0]->geometry(), reader);
    Table table;
    for (const WrongResult& result : results_) {
      const std::int64_t position = reference.origin_of(result.position).position;
      std::vector<double>& terms = table.emplace_back();
      for (std::int64_t rank = 0; rank < collective_.mesh.size(); ++rank) {
        std::array<double, 2> parts{};
        widen_plain(inputs.geometry().dtype(), inputs.element(rank, position), 1, parts.data());
        terms.push_back(parts.at(result.part));
      }
    }
    return table;
  }

  // Whether each result is what `reduction` makes of the terms that `gather(index, terms)` adds.
  template <class Gather>
  [[nodiscard]] bool all_fit(Reduction reduction, const Gather& gather) const {
    for (std::size_t i = 0; i < results_.size(); ++i) {
      Terms terms;
      gather(i, terms);
      const double result = terms.result(reduction);
      // The bound is for the right terms, and these round differently, so allow twice as much.
      if (result != results_[i].got &&
          !(std::abs(result - results_[i].got) <= 2 * results_[i].bound)) {
        return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool fits(Reduction reduction, const std::vector<std::int64_t>& ranks,
                          std::optional<std::int64_t> stale = {}) const {
    if (ranks == group_ && reduction == collective_.reduction) return false;
    return all_fit(reduction, [&](std::size_t i, Terms& terms) {
      for (const std::int64_t rank : ranks) terms.add(now_[i][rank]);
      if (stale) terms.add(earlier_[i][*stale]);
    });
  }

  [[nodiscard]] bool passes_over_nans() const {
    return all_fit(*collective_.reduction, [&](std::size_t i, Terms& terms) {
      for (const std::int64_t rank : group_) terms.add(now_[i][rank]);
      // Inverting the flag drops a NaN that is there. If there is none, it makes the result NaN, so
      // that the hypothesis does not fit.
      terms.has_nan = !terms.has_nan;
    });
  }

  // Checks whether this rank got another rank's piece. Only the two adjacent ranks are tried, since
  // each try reads every rank's x.
  [[nodiscard]] std::string find_other_piece() const {
    if (!collective_.split_dim) return {};
    RankInputs inputs(failed_.call.inputs[0]->geometry(), failed_.inputs.now);
    const std::int64_t size = std::ssize(group_);
    for (const std::int64_t step : {std::int64_t{1}, size - 1}) {
      const std::int64_t other = group_[(collective_.position(rank_) + step) % size];
      const Table table = terms_in(failed_.inputs.now, Reference(collective_, other, inputs));
      const auto gather = [&](std::size_t i, Terms& terms) {
        for (const std::int64_t rank : group_) terms.add(table[i][rank]);
      };
      if (other != rank_ && all_fit(*collective_.reduction, gather)) {
        return fmt::format("; it is rank {}'s piece", other);
      }
    }
    return {};
  }

  const FailedCall& failed_;
  const Collective& collective_;
  std::int64_t rank_;
  std::vector<std::int64_t> group_;
  std::span<const WrongResult> results_;
  Table now_;
  Table earlier_;
};

}  // namespace

std::string trace_move(const FailedCall& failed, std::int64_t position, bool is_written) {
  const Origin due = failed.reference.origin_of(position);
  std::string text = due.rank ? " from " + name_of_x(failed, *due.rank, due.position)
                              : ", since no rank sends to it";
  if (!is_written) return text;
  SourceSearch search(failed, position);
  if (const auto source = search.find()) return text + "; it holds " + *source;
  return looks_like_padding(failed, search.first_value()) ? text + "; it holds padding" : text;
}

std::string trace_reduction(const FailedCall& failed, std::span<const WrongResult> results) {
  // Small integers and bools often fit some mistake by chance.
  constexpr std::size_t kFewestResults = 4;
  if (results.size() < kFewestResults || failed.call.inputs[0]->dtype() == DType::boolean) {
    return {};
  }
  return MistakeSearch(failed, results).find();
}

}  // namespace opsweep::collectives
