#include "support/float_environment.h"

#include <gtest/gtest.h>

#include "testing/dirty_environment.h"

namespace opsweep::test {
namespace {

bool rounds_upward() {
  volatile float value = 1;
  value = value + 0x1p-30F;
  return value > 1;
}

TEST(CleanFloatEnvironment, CleansForItsScopeOnly) {
  const DirtyFloatEnvironment dirty;
  {
    const CleanFloatEnvironment clean;
    EXPECT_FALSE(flushes_subnormals());
    EXPECT_FALSE(rounds_upward());
  }
  EXPECT_TRUE(flushes_subnormals());
  EXPECT_TRUE(rounds_upward());
}

}  // namespace
}  // namespace opsweep::test
