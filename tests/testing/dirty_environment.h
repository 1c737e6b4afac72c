#pragma once

#include <cfenv>

namespace opsweep::test {

/// Flushes subnormals and rounds upward on this thread until the end of the scope.
class DirtyFloatEnvironment {
 public:
  DirtyFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
    std::fenv_t dirty;
    std::fegetenv(&dirty);
#ifdef __x86_64__
    dirty.__mxcsr |= 0x8040;  // flush results to zero, and read subnormals as zero
#else
    dirty.__fpcr |= 1 << 24;
#endif
    std::fesetenv(&dirty);
  }
  ~DirtyFloatEnvironment() { std::fesetenv(&saved_); }
  DirtyFloatEnvironment(const DirtyFloatEnvironment&) = delete;
  DirtyFloatEnvironment& operator=(const DirtyFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

inline bool flushes_subnormals() {
  volatile float value = 0x1p-126F;
  value = value / 2;
  return value == 0;
}

}  // namespace opsweep::test
