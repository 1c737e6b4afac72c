#include "testing/calls.h"

namespace opsweep::test {
namespace {

TEST(InfiniteScalars, AreJudgedAsTheTensorsThatTheyStandFor) {
  const Tensor one = vector_of({1});
  for (const Call& call : {make_call({"bias_gelu_bw", {{"b", HUGE_VAL}}}, {one, one, std::nullopt}),
                           make_call({"bias_gelu_bw"}, {one, one, vector_of({kInf})})}) {
    const auto verdicts_for = [&](float gradient) {
      for (const std::optional<Tensor>& output : call.outputs) {
        if (output) output->write(0, Floats{gradient});
      }
      return verdicts(call);
    };
    EXPECT_EQ(verdicts_for(1), "pass/pass");
    // The textbook formula meets Inf * 0.
    EXPECT_EQ(verdicts_for(kNan), "pass/special");
    EXPECT_EQ(verdicts_for(0.5), "special/special");
  }
}

}  // namespace
}  // namespace opsweep::test
