#pragma once

#include <exception>
#include <memory>

#include "backends/backend.h"
#include "bindings.h"

namespace opsweep::python {

/// Declares Call, and the exceptions through which an adapter answers the engine.
void bind_backend_protocol(nb::module_& module);

/// A backend that calls an adapter, and takes the GIL to do so. The engine counts any exception as
/// a finding, so a KeyboardInterrupt is also left in `interrupt`, which must outlive the backend.
std::unique_ptr<Backend> wrap_adapter(nb::object adapter, std::exception_ptr& interrupt);

/// Opens a native backend, or else wraps `open_adapter(target, device)`. Throws Error.
std::unique_ptr<Backend> open_backend(const BackendSpec& spec, nb::handle open_adapter,
                                      std::exception_ptr& interrupt);

}  // namespace opsweep::python
