#pragma once

#include <memory>
#include <string>

#include "backends/backend.h"
#include "opsweep/backend.h"

/// Backends behind the C interface. Both functions throw Error if the backend cannot be opened.
namespace opsweep {

/// `build` tells builds of one version apart, and is added to the version.
std::unique_ptr<Backend> open_c_backend(const OpsweepBackend& table, const std::string& device,
                                        const std::string& build = {},
                                        std::vector<std::string> operators = {});

/// The library is never unloaded, since threads of its own may still be running.
std::unique_ptr<Backend> open_library_backend(const std::string& path, const std::string& device);

}  // namespace opsweep
