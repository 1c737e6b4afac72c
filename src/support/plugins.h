#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace opsweep {

/// The path of one of opsweep's own plug-ins, such as "opsweep-mpi.so". They lie beside the binary
/// that holds this code: the command, or the Python package's extension. Empty if it was not built.
std::optional<std::filesystem::path> find_plugin(std::string_view file_name);

}  // namespace opsweep
