#pragma once

#include <cstdio>
#include <exception>

#include "opsweep/backend.h"

/// For backends behind the C interface, which no exception may cross.
namespace opsweep {

/// Returns `status`, and gives its reason in the caller's buffer.
inline int refuse(int status, const char* reason, char* message) {
  std::snprintf(message, OPSWEEP_MESSAGE_BYTES, "%s", reason);
  return status;
}

template <class Action>
int report_errors(char* message, const Action& action) {
  try {
    action();
    return OPSWEEP_OK;
  } catch (const std::exception& error) {
    return refuse(OPSWEEP_ERROR, error.what(), message);
  }
}

}  // namespace opsweep
