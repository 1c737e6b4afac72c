#pragma once

#include <cstdint>
#include <string>

namespace opsweep {

/// The whole file. Throws Error, naming it, if it cannot be read or is longer than `limit` bytes.
std::string read_file(const std::string& path, std::uintmax_t limit);

/// A hash of the file's contents.
std::uint64_t digest_file(const std::string& path);

}  // namespace opsweep
