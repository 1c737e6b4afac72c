#include "ops/comparison.h"

#include <fmt/format.h>

#include <cmath>

#include "support/text.h"

namespace opsweep {
namespace {

const NameTable<Profile>& profile_names() {
  static const NameTable<Profile> table(
      "profile", {{"standard", Profile::standard}, {"strict", Profile::strict}});
  return table;
}

const NameTable<Kind>& kind_names() {
  using enum Kind;
  static const NameTable<Kind> table("kind", {{"crash", crash},
                                              {"timeout", timeout},
                                              {"error", error},
                                              {"overrun", overrun},
                                              {"input-changed", input_changed},
                                              {"shape", shape},
                                              {"nondeterministic", nondeterministic},
                                              {"unwritten", unwritten},
                                              {"value", value},
                                              {"range", range},
                                              {"special", special},
                                              {"position", position},
                                              {"bias", bias}});
  return table;
}

}  // namespace

std::string_view to_string(Profile profile) { return profile_names().name(profile); }
std::string_view to_string(Kind kind) { return kind_names().name(kind); }
Profile parse_profile(std::string_view text) { return profile_names().parse(text); }
Kind parse_kind(std::string_view text) { return kind_names().parse(text); }

std::string describe(const Element& element) {
  std::string text = fmt::format("{}[{}] ", element.output, fmt::join(element.index, ","));
  text +=
      element.fault == Kind::unwritten ? "was not written" : fmt::format("is {:.9g}", element.got);
  text += fmt::format(", expected {:.9g}", element.expected);
  if (std::isfinite(element.expected)) text += fmt::format(" within {:.3g}", element.bound);
  text += ", for";
  for (const auto& [name, value] : element.inputs) text += fmt::format(" {}={:.9g}", name, value);
  return text;
}

}  // namespace opsweep
