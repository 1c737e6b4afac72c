#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "execute/verdict.h"
#include "explain/condition.h"
#include "known/limits.h"
#include "known/version_range.h"

/// Files of known failures; docs/reference/known-failures.md has the format.
namespace opsweep {

/// The reason of a drafted rule starts with this, and is refused.
inline constexpr std::string_view kDraftMark = "TODO";

struct KnownRule {
  /// FILE:LINE
  std::string place;
  /// Names, file names or patterns, each perhaps with a device.
  std::vector<std::string> backends;
  std::optional<VersionRange> versions;
  std::optional<Profile> profile;
  Condition when;
  std::vector<Kind> kinds;
  ErrorLimits limits;
  /// Whether a case that passes is to be expected, and no sign of a fix.
  bool sometimes = false;
  bool skips = false;
  std::string reason;
  std::string link;
};

// These throw Error, with the path and the line.
std::vector<KnownRule> parse_known_rules(std::string_view text, const std::string& path,
                                         const Registry& operators);
std::vector<KnownRule> read_known_files(const std::vector<std::string>& paths,
                                        const Registry& operators);

}  // namespace opsweep
