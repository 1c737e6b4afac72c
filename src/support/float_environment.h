#pragma once

#include <cfenv>

namespace opsweep {

/// Rounds to nearest and keeps subnormals on this thread until the end of the scope. Merely loading
/// a library built with fast-math can switch subnormals off.
class CleanFloatEnvironment {
 public:
  CleanFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~CleanFloatEnvironment() { std::fesetenv(&saved_); }
  CleanFloatEnvironment(const CleanFloatEnvironment&) = delete;
  CleanFloatEnvironment& operator=(const CleanFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

}  // namespace opsweep
