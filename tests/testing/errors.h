#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "opsweep/error.h"

namespace opsweep::test {

/// The message of the exception that `action` throws, or "no error".
template <class Exception = Error>
std::string error_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace opsweep::test

#define EXPECT_ERROR(Exception, statement, text)                                \
  EXPECT_THAT(opsweep::test::error_from<Exception>([&] { (void)(statement); }), \
              testing::HasSubstr(text))
