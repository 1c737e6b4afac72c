#pragma once

#include <gtest/gtest.h>

#include <string>

#include "opsweep/kernels.h"

namespace opsweep::test {

class OnEveryInstructionSet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { use_instruction_set(GetParam()); }
  void TearDown() override { use_instruction_set(instruction_sets().front()); }
};

}  // namespace opsweep::test

/// Declares a suite whose TEST_P tests run once for each instruction set of this machine.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ON_EVERY_INSTRUCTION_SET(Suite)                                             \
  using Suite = opsweep::test::OnEveryInstructionSet;                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(opsweep::instruction_sets()), \
                           [](const auto& info) { return info.param; })
// NOLINTEND(bugprone-macro-parentheses)
