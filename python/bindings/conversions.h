#pragma once

#include <memory>

#include "bindings.h"
#include "ops/signature.h"
#include "opsweep/error.h"

/// For calls from C++ into Python.
namespace opsweep::python {

/// Whether it is that exception of opsweep._core.
bool is_raised(const nb::python_error& error, const char* exception_name);
std::string message_of(const nb::python_error& error);

/// It may be destroyed by a thread that lacks the GIL.
std::shared_ptr<nb::object> held(nb::object object);

/// As a function's keywords.
nb::dict attributes_of(const Signature& signature, const Attributes& attributes);

/// Takes the GIL, and turns the package's own exceptions into those of C++.
template <class Action>
auto calling_python(const Action& action) {
  const nb::gil_scoped_acquire gil;
  try {
    return action();
  } catch (const nb::python_error& error) {
    if (is_raised(error, "InvalidError")) throw InvalidError(message_of(error));
    if (is_raised(error, "Error")) throw Error(message_of(error));
    throw;
  }
}

}  // namespace opsweep::python
