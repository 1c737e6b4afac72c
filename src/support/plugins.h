#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace opsweep {

/// A plug-in of opsweep's own, such as "opsweep-mpi.so". It lies beside the file that holds this
/// code: the command, or the Python package's extension. Nothing if it was not built.
std::optional<std::filesystem::path> find_plugin(std::string_view file_name);

}  // namespace opsweep
