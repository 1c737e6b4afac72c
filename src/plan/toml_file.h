#pragma once

#include <toml++/toml.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace opsweep {

/// The text of a sweep file or a file of rules. Throws Error, with the path and the line, for bad
/// TOML, for a key that is nested too deeply, and for a `format` past `latest_format`.
toml::table parse_toml(std::string_view text, const std::string& path, std::int64_t latest_format);

}  // namespace opsweep
