#include "ops/eigh/matrix_recipe.h"

#include <fmt/format.h>

#include <cctype>
#include <cmath>

#include "support/text.h"

namespace opsweep::eigh {
namespace {

constexpr std::size_t kMostSteps = 16;

const NameTable<MatrixBase>& bases() {
  using enum MatrixBase;
  static const NameTable<MatrixBase> table("matrix distribution", {{"zero", zero},
                                                                   {"identity", identity},
                                                                   {"arithmetic", arithmetic},
                                                                   {"geometric", geometric},
                                                                   {"clustered", clustered},
                                                                   {"repeated", repeated},
                                                                   {"gaussian", gaussian},
                                                                   {"signs", signs},
                                                                   {"ones", ones},
                                                                   {"laplacian", laplacian},
                                                                   {"wilkinson", wilkinson},
                                                                   {"clement", clement},
                                                                   {"arrow", arrow},
                                                                   {"rank_one", rank_one},
                                                                   {"low_rank", low_rank},
                                                                   {"deficient", deficient},
                                                                   {"mixed", mixed}});
  return table;
}

const NameTable<MatrixStep>& step_names() {
  using enum MatrixStep;
  static const NameTable<MatrixStep> table("matrix step", {{"definite", definite},
                                                           {"rotated", rotated},
                                                           {"graded", graded},
                                                           {"glued", glued},
                                                           {"sparse", sparse},
                                                           {"banded", banded},
                                                           {"hollow", hollow},
                                                           {"shifted", shifted},
                                                           {"reversed", reversed},
                                                           {"permuted", permuted}});
  return table;
}

const NameTable<NamedScale>& scale_names() {
  using enum NamedScale;
  static const NameTable<NamedScale> table("scale", {{"least", least},
                                                     {"subnormal", subnormal},
                                                     {"tiny", tiny},
                                                     {"small", small},
                                                     {"eps", eps},
                                                     {"large", large},
                                                     {"huge", huge},
                                                     {"max", max}});
  return table;
}

const NameTable<Unread>& unread_names() {
  using enum Unread;
  static const NameTable<Unread> table(
      "value",
      {{"given", given}, {"mirror", mirror}, {"poison", poison}, {"noise", noise}, {"zero", zero}});
  return table;
}

const NameTable<Spot>& spot_names() {
  using enum Spot;
  static const NameTable<Spot> table("place", {{"first", first},
                                               {"middle", middle},
                                               {"last", last},
                                               {"first_subdiagonal", first_subdiagonal},
                                               {"last_subdiagonal", last_subdiagonal},
                                               {"corner", corner},
                                               {"imaginary", imaginary},
                                               {"everywhere", everywhere}});
  return table;
}

}  // namespace

std::optional<MatrixRecipe> MatrixRecipe::find(std::string_view text) {
  const std::vector<std::string_view> words = split(text, "+");
  const std::optional<MatrixBase> base = bases().find(words.at(0));
  if (!base) return std::nullopt;
  if (words.size() > kMostSteps + 1) {
    throw Error(fmt::format("a matrix distribution takes at most {} steps", kMostSteps));
  }
  MatrixRecipe recipe{*base};
  for (const std::string_view word : std::span(words).subspan(1)) {
    recipe.steps.push_back(step_names().parse(word));
  }
  return recipe;
}

std::vector<std::string> MatrixRecipe::base_names() {
  std::vector<std::string> names;
  for (int base = 0; base <= static_cast<int>(MatrixBase::mixed); ++base) {
    names.emplace_back(bases().name(static_cast<MatrixBase>(base)));
  }
  return names;
}

std::string MatrixRecipe::to_string() const {
  std::string text(bases().name(base));
  for (const MatrixStep step : steps) text += fmt::format("+{}", step_names().name(step));
  return text;
}

std::string MatrixFinish::set(std::string_view key, std::string_view text) {
  static const NameTable<std::optional<double>> non_finite_names(
      "value",
      {{"none", std::nullopt}, {"inf", HUGE_VAL}, {"-inf", -HUGE_VAL}, {"nan", std::nan("")}});
  if (key == "unread") {
    unread = unread_names().parse(text);
  } else if (key == "at") {
    spot = spot_names().parse(text);
  } else if (key == "non_finite") {
    const auto value = non_finite_names.find(text);
    if (!value) throw Error(fmt::format("'{}' is not none, nan, inf or -inf", text));
    non_finite = *value;
  } else if (std::isalpha(static_cast<unsigned char>(text.at(0))) != 0) {
    named_scale = scale_names().parse(text);
  } else {
    factor = parse_real(text);
    if (!std::isfinite(factor)) throw Error(fmt::format("{} is not finite", text));
    return fmt::format("{}", factor);
  }
  return lower_case(text);
}

}  // namespace opsweep::eigh
