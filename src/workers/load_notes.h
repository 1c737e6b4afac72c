#pragma once

#include <string_view>

/// How a worker tells its runner which files of code it has loaded. Any thread may call these
/// functions. They do not allocate, so that a worker can call them as it crashes.
namespace opsweep {

/// Sent in place of a path, followed by a digest of the library's code.
inline constexpr std::string_view kDeletedLibrary = "a deleted library with the digest ";

/// Sent in place of a path, followed by the name of a variable that the backend has read.
inline constexpr std::string_view kEnvironmentVariable = "the environment variable ";

void note_loaded_file(std::string_view path);

/// Reports the program and all its shared libraries, if any library has loaded since the last call.
void note_loaded_libraries();

}  // namespace opsweep
