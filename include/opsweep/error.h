#pragma once

#include <stdexcept>

namespace opsweep {

/// Bad input or usage. The message names the cause and the place.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A well-formed request for a tensor or a call that cannot exist.
class InvalidError : public Error {
 public:
  using Error::Error;
};

}  // namespace opsweep
