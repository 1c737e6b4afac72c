#include "plan/case_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace opsweep {

Settings CaseSpace::whole(const Settings& settings) const {
  return overlay(overlay(space_.usual, dtypes().at(0)), settings);
}

double CaseSpace::work(const Settings& settings) const {
  const Case subject = make_case(op_, whole(settings));
  return subject.invalid ? HUGE_VAL : space_.judge_weight * work_of(subject);
}

bool CaseSpace::allows(const Settings& settings) const {
  return work(settings) < HUGE_VAL &&
         (!space_.is_in_domain || space_.is_in_domain(whole(settings)));
}

Settings::value_type CaseSpace::setting(std::string_view key, std::string value) const {
  return {case_key(op_.signature(), key), std::move(value)};
}

Alternatives CaseSpace::dtypes() const {
  Alternatives all;
  for (const DType dtype : space_.dtypes)
    all.push_back({setting("dtype", std::string(to_string(dtype)))});
  return all;
}

Settings CaseSpace::draw(const std::vector<Alternatives>& axes, Dice& dice) {
  Settings settings;
  for (const Alternatives& axis : axes) settings = overlay(std::move(settings), dice.pick(axis));
  return settings;
}

Settings CaseSpace::for_all_strided(std::string_view key, const std::string& value) const {
  Settings settings;
  for (const std::string& operand : space_.strided) {
    const bool is_output = std::ranges::count(op_.signature().outputs, operand, &Output::name) > 0;
    if (!is_output || value != "broadcast")
      settings.emplace_back(fmt::format("{}.{}", operand, key), value);
  }
  return settings;
}

Settings CaseSpace::for_one(const std::string& operand, std::string_view key,
                            const std::string& value) {
  return {{fmt::format("{}.{}", kAllOutputs, key), key == "strides" ? "contiguous" : "0"},
          {fmt::format("{}.{}", operand, key), value}};
}

Alternatives CaseSpace::aliases() const {
  const Signature& signature = op_.signature();
  const auto is_strided = [&](const Input& input) {
    return input.role != Role::condition && !is_parameter(input.role) &&
           std::ranges::count(space_.strided, input.name) > 0;
  };
  Alternatives all;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    if (!is_strided(input)) continue;
    for (const Output& output : signature.outputs) {
      if (std::ranges::count(output.may_alias, i) > 0)
        all.push_back({{output.name + ".alias", input.name}});
    }
    for (const Input& earlier : std::span(signature.inputs).first(i)) {
      if (is_strided(earlier) && earlier.role == input.role)
        all.push_back({{input.name + ".alias", earlier.name}});
    }
  }
  return all;
}

Shape CaseSpace::usual_extents(const ShapeForm& form) {
  Shape extents;
  std::ranges::transform(form.dims, std::back_inserter(extents), &SweptDim::usual);
  return extents;
}

std::pair<Settings, double> CaseSpace::shrunk(const ShapeForm& form, Shape extents,
                                              std::size_t kept, double most_work) const {
  constexpr std::int64_t kLeast = 2;
  std::vector<std::size_t> others;
  for (std::size_t d = 0; d < extents.size(); ++d) {
    if (d != kept && is_stretchable(form.dims[d])) others.push_back(d);
  }
  std::ranges::stable_sort(others, {}, [&](std::size_t d) { return -extents[d]; });
  double so_far = work(form.spell(extents));
  for (const std::size_t d : others) {
    if (so_far <= most_work || so_far == HUGE_VAL || extents[d] <= kLeast) break;
    Shape smaller = extents;
    const double share = most_work / so_far;
    smaller[d] =
        std::max(kLeast, static_cast<std::int64_t>(share * static_cast<double>(extents[d])));
    const double less = work(form.spell(smaller));
    if (less == HUGE_VAL) continue;
    extents = std::move(smaller);
    so_far = less;
  }
  return {form.spell(extents), so_far};
}

std::optional<Shape> CaseSpace::grown(const ShapeForm& form, double elements,
                                      double most_work) const {
  // All dimensions together, or else one that adds less work, such as a batch.
  std::vector<std::vector<std::size_t>> ways(1);
  for (std::size_t d = 0; d < form.dims.size(); ++d) {
    if (!is_stretchable(form.dims[d])) continue;
    ways[0].push_back(d);
    ways.push_back({d});
  }
  for (const std::vector<std::size_t>& dims : ways) {
    std::optional<Shape> extents = grown_along(form, dims, elements);
    if (extents && work(form.spell(*extents)) <= most_work) return extents;
  }
  return std::nullopt;
}

// The next dimension to grow is always the one that has grown least.
std::optional<Shape> CaseSpace::grown_along(const ShapeForm& form,
                                            const std::vector<std::size_t>& dims,
                                            double elements) const {
  constexpr int kMostSteps = 40;
  constexpr double kLargestStep = 16;
  Shape extents = usual_extents(form);
  for (int step = 0; step < kMostSteps && !dims.empty(); ++step) {
    const Case subject = make_case(op_, whole(form.spell(extents)));
    if (subject.invalid) break;
    const auto so_far = static_cast<double>(std::max<std::int64_t>(most_elements(subject), 1));
    if (so_far > elements) return extents;
    const std::size_t d = *std::ranges::min_element(dims, {}, [&](auto i) { return extents[i]; });
    // The root leaves a share to the other dimensions.
    const double lacking = elements / so_far;
    const double factor =
        lacking > 4 && dims.size() > 1 ? std::min(std::sqrt(lacking), kLargestStep) : lacking;
    extents[d] = (static_cast<std::int64_t>(factor * static_cast<double>(extents[d])) + 1) | 1;
  }
  return std::nullopt;
}

}  // namespace opsweep
