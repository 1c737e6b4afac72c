#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace opsweep {

/// Makes the folders that a report is to lie in, and returns its path with symbolic links followed.
/// Throws Error if something is there that is a database, or is not a regular file.
std::string prepare_output(const std::string& path);

/// Throws Error if a report would be written over one of a command's other files.
void check_is_no_input(const std::string& path, const std::vector<std::string>& inputs);

/// Makes or replaces a file. If anything fails, the old one stays as it was. Throws Error.
void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write);

}  // namespace opsweep
