#include "plan/fuzzer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "case/case_line.h"
#include "plan/sweep_limits.h"
#include "support/hash.h"

namespace opsweep {
namespace {

constexpr std::size_t kNearMissesKept = 8;
constexpr int kDrawsBeforeGivingUp = 200;
constexpr double kUsualDrawnWork = 1 << 18;
constexpr double kMostDrawnWork = 1 << 23;

}  // namespace

Fuzzer::Fuzzer(const Plan& plan, std::uint64_t seed) : plan_(plan), dice_(seed) {
  for (const Operator* op : plan.planned_operators())
    turns_.push_back(&targets_.emplace(op->name(), Target{CaseSpace(*op)}).first->second);
}

std::optional<std::string> Fuzzer::next() {
  while (!turns_.empty()) {
    Target* const target = turns_.front();
    turns_.pop_front();
    const CaseSpace& cases = target->cases;
    for (int draw = 0; draw < kDrawsBeforeGivingUp && !target->is_absent; ++draw) {
      const bool is_fresh = target->near_misses.empty() || chance(2);
      Settings settings = is_fresh ? draw_fresh(cases) : draw_near(*target);
      settings =
          overlay(settings, {cases.setting("seed", std::to_string(dice_.integer(1, 999'999)))});
      if (is_fresh) settings = cases.whole(settings);
      const Case subject = plan_.overridden(cases.op(), settings, dice_);
      if (subject.invalid || !plan_.is_within_limit(subject)) continue;
      const double work = cases.declared().judge_weight * work_of(subject);
      if (work > std::max(kMostDrawnWork, 2 * cases.work({}))) continue;
      if (!seen_.insert(hash_text(subject.line)).second) continue;
      turns_.push_back(target);
      return subject.line;
    }
  }
  return std::nullopt;
}

void Fuzzer::learn(const std::string& line, const Verdict& verdict) {
  seen_.insert(hash_text(line));
  Target& target = targets_.find(operator_of(line))->second;
  target.is_absent |= verdict.lacks == kLacksOperator;
  if (!is_pass(verdict.status) || verdict.worst.empty() || !(verdict.worst_error > 0)) return;
  std::vector<NearMiss>& kept = target.near_misses;
  const double error = verdict.worst_error.value();
  kept.insert(std::ranges::upper_bound(kept, error, std::greater(), &NearMiss::error),
              {line, error, verdict.worst[0].inputs});
  if (kept.size() > kNearMissesKept) kept.pop_back();
}

Settings Fuzzer::draw_fresh(const CaseSpace& cases) {
  const SweepSpace& space = cases.declared();
  Settings settings = overlay(dice_.pick(cases.dtypes()), CaseSpace::draw(space.modes, dice_));
  for (const Alternatives& axis : space.inputs) {
    if (!chance(3)) settings = overlay(settings, dice_.pick(axis));
  }
  if (const Settings scalars = chance(2) ? draw_scalars(cases) : Settings(); cases.allows(scalars))
    settings = overlay(settings, scalars);
  if (chance(3)) settings = overlay(settings, draw_memory(cases));
  return overlay(settings, draw_sizes(cases));
}

Settings Fuzzer::draw_near(const Target& target) {
  const CaseSpace& cases = target.cases;
  const NearMiss& near = dice_.pick(target.near_misses);
  Settings settings = CaseLine::parse(near.line).settings;
  if (chance(4)) return settings;
  if (const Settings scalars = draw_scalars(cases); chance(4) && cases.allows(scalars))
    return overlay(settings, scalars);
  if (cases.op().generator() != nullptr || near.inputs.empty())
    return overlay(settings, draw_sizes(cases));
  // Values around those of the worst element: from a hundredth of them to several times as large.
  for (const auto& [name, value] : near.inputs) {
    const auto& inputs = cases.op().signature().inputs;
    const auto input = std::ranges::find(inputs, name, &Input::name);
    if (input == inputs.end() || input->role != Role::value || !std::isnormal(value)) continue;
    const double reach = std::ldexp(std::abs(value), static_cast<int>(dice_.integer(-7, 1)));
    const double largest = float_format(DType::f32).max_finite / 4;
    const auto text = [&](double end) {
      return fmt::format("{:.4g}", std::clamp(end, -largest, largest));
    };
    settings = overlay(settings, {{name + ".input", "uniform"},
                                  {name + ".low", text(value - reach)},
                                  {name + ".high", text(value + reach)}});
  }
  return settings;
}

// At a limit or beside one, or else even over the logarithm.
Settings Fuzzer::draw_sizes(const CaseSpace& cases) {
  if (cases.declared().forms.empty()) return {};
  const ShapeForm& form = dice_.pick(cases.declared().forms);
  Shape extents = CaseSpace::usual_extents(form);
  for (std::size_t d = 0; d < extents.size(); ++d) {
    const SweptDim& dim = form.dims[d];
    if (sizes_of(dim).empty() || chance(4)) continue;
    extents[d] = dice_.pick(sizes_of(dim));
    if (dim.limits != Limits::listed && chance(2))
      extents[d] = dice_.integer(extents[d] / 2 + 1, extents[d] + 1);
  }
  const auto kept = dice_.integer(0, std::max<std::int64_t>(std::ssize(extents) - 1, 0));
  return cases.shrunk(form, extents, kept, kUsualDrawnWork).first;
}

Settings Fuzzer::draw_scalars(const CaseSpace& cases) {
  Settings settings;
  for (const std::string& name : cases.declared().scalars) {
    const Attribute& attribute = *cases.op().signature().find_attribute(name);
    if (chance(3)) continue;
    const double real =
        std::ldexp(2 * dice_.fraction() - 1, static_cast<int>(dice_.integer(-3, 5)));
    settings.emplace_back(name, attribute.is_integer() || chance(2)
                                    ? std::string(dice_.pick(scalars_of(attribute)))
                                    : fmt::format("{:.3g}", real));
  }
  return settings;
}

Settings Fuzzer::draw_memory(const CaseSpace& cases) {
  const SweepSpace& space = cases.declared();
  if (const Alternatives aliases = cases.aliases(); !aliases.empty() && chance(4)) {
    if (const Settings& alias = dice_.pick(aliases); cases.allows(alias)) return alias;
  }
  Settings settings;
  for (const std::string& operand : space.strided) {
    if (chance(2)) settings.emplace_back(operand + ".strides", dice_.pick(space.stride_patterns));
    if (chance(4)) settings.emplace_back(operand + ".offset", std::to_string(dice_.integer(1, 31)));
  }
  return settings;
}

}  // namespace opsweep
