#include <hwy/targets.h>

#include <algorithm>
#include <atomic>

#include "opsweep/kernels.h"
#include "support/text.h"

namespace opsweep {
namespace {

std::string name_of(std::int64_t target) {
  if (target == HWY_AVX3) return "avx512";
  if (target == HWY_SCALAR || target == HWY_EMU128) return "baseline";
  return lower_case(hwy::TargetName(target));
}

// Queried once, before any target is disabled, since the query also resets Highway's dispatch to
// the best target.
const std::vector<std::int64_t>& usable_targets() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::atomic<std::int64_t>& chosen_target() {
  static std::atomic<std::int64_t> target = usable_targets().front();
  return target;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  std::ranges::transform(usable_targets(), std::back_inserter(names), name_of);
  return names;
}

std::string instruction_set() { return name_of(chosen_target()); }

void use_instruction_set(std::string_view name) {
  const auto target = std::ranges::find(usable_targets(), lower_case(name), name_of);
  if (target == usable_targets().end()) {
    throw Error(unknown_name("instruction set", name, instruction_sets()));
  }
  // Highway gives better targets lower bits.
  hwy::DisableTargets(*target - 1);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  chosen_target() = *target;
}

}  // namespace opsweep
