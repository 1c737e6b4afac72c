#include "ops/operator.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "ops/batch_norm/operators.h"
#include "ops/collectives/operators.h"
#include "ops/eigh/operators.h"
#include "ops/elementwise/contract.h"
#include "support/text.h"

namespace opsweep {

const OperatorList& operators() {
  static const OperatorList all = [] {
    OperatorList list;
    elementwise::add_operators(list);
    batch_norm::add_operators(list);
    eigh::add_operators(list);
    collectives::add_operators(list);
    std::ranges::sort(list, {}, &Operator::name);
    return list;
  }();
  return all;
}

const Operator& find_operator(std::string_view name) {
  const std::string wanted = lower_case(name);
  const auto found = std::ranges::lower_bound(operators(), wanted, {}, &Operator::name);
  if (found != operators().end() && (*found)->name() == wanted) return **found;
  std::vector<std::string> names;
  std::ranges::transform(operators(), std::back_inserter(names), &Operator::name);
  throw Error(unknown_name("operator", name, names));
}

const Signature& find_signature(std::string_view name) { return find_operator(name).signature(); }

std::vector<const Operator*> match_operators(const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos) return {&find_operator(pattern)};
  std::vector<const Operator*> matches;
  for (const auto& op : operators()) {
    if (fnmatch(pattern.c_str(), op->name().c_str(), FNM_CASEFOLD) == 0) {
      matches.push_back(op.get());
    }
  }
  if (matches.empty()) throw Error(fmt::format("no operator matches '{}'", pattern));
  return matches;
}

}  // namespace opsweep
