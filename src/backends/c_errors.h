#pragma once

#include <array>
#include <cstdio>
#include <exception>
#include <string>
#include <utility>

#include "backends/backend.h"
#include "opsweep/backend.h"

/// Errors on their way through the C interface, which no exception may cross.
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
  } catch (const Unsupported& refusal) {
    return refuse(OPSWEEP_UNSUPPORTED, refusal.what(), message);
  } catch (const Rejected& rejection) {
    return refuse(OPSWEEP_REJECTED, rejection.what(), message);
  } catch (const std::bad_alloc&) {
    return refuse(OPSWEEP_OUT_OF_MEMORY, "out of memory", message);
  } catch (const std::exception& error) {
    return refuse(OPSWEEP_ERROR, error.what(), message);
  }
}

/// Calls a function of a backend with room for a message. Returns its code and the message.
template <class Function, class... Arguments>
std::pair<int, std::string> call_with_message(Function function, Arguments... arguments) {
  std::array<char, OPSWEEP_MESSAGE_BYTES + 1> message{};
  const int code = function(arguments..., message.data());
  message.back() = '\0';
  return {code, message.data()};
}

}  // namespace opsweep
