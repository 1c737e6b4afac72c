#pragma once

#include "bindings.h"
#include "execute/verdict.h"

namespace opsweep::python {

/// Bytes that are not UTF-8 become U+FFFD.
nb::object decode(const std::string& text);

/// The keys are fields of opsweep.Result.
nb::dict fields_of(const Result& result);

}  // namespace opsweep::python
