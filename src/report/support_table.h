#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "execute/verdict.h"
#include "ops/registry.h"

namespace opsweep {

enum class Support : std::uint8_t {
  passing,
  partly_unsupported,  ///< some cases pass, and the backend declines the others
  partly_failing,
  failing,
  unsupported,
  inconclusive,
  untested,
};

std::string_view to_string(Support support);

/// What the cases of one or more combinations came to. Known failures count as failures.
struct SupportCounts {
  std::int64_t passed = 0;
  std::int64_t failed = 0;
  std::int64_t unsupported = 0;
  std::int64_t inconclusive = 0;
  /// As a share of the bound.
  std::optional<double> worst_error;
  std::set<Kind> kinds;
  /// Why the backend declined: the first few reasons in alphabetical order.
  std::set<std::string> reasons;

  void add(const Verdict& verdict);
  void add(const SupportCounts& other);
  [[nodiscard]] Support support() const;
  [[nodiscard]] std::int64_t cases() const { return passed + failed + unsupported + inconclusive; }
};

/// Stands for every combination of its values, each of which has cases and the row's support.
struct SupportRow {
  std::vector<std::string> dtypes;
  std::vector<std::string> layouts;
  std::vector<std::string> shards;
  /// Empty for combinations that are untested at every rank.
  std::vector<std::int64_t> ranks;
  SupportCounts counts;
};

/// Sorts results by operator, dtype, layout, sharding and rank. A case whose operands differ in one
/// of these has the value "mixed" there, and so speaks for none of the plain values.
class SupportTable {
 public:
  /// The dtype, layout, sharding and rank, as numbers in the order in which they are shown.
  using Combination = std::array<std::int64_t, 4>;

  /// `operators` are those of the result's run. The first definition of a name stays.
  void add(const Result& result, const Registry& operators);

  /// The built-in operators, and the others that have results.
  [[nodiscard]] const Registry& registry() const { return registry_; }

  /// The operators that have results, sorted.
  [[nodiscard]] std::vector<std::string> operators() const;
  [[nodiscard]] std::vector<SupportRow> rows(const Signature& signature) const;

 private:
  Registry registry_;
  std::map<std::string, std::map<Combination, SupportCounts>, std::less<>> measured_;
  /// By case line without its inputs, which many cases share.
  std::unordered_map<std::string, Combination> combinations_;
};

}  // namespace opsweep
