#include "sweep/executor.h"

#include <gmock/gmock.h>

#include <cstring>

#include "testing/meddling_backend.h"

namespace opsweep {
namespace {

using test::Meddling;
using test::MeddlingBackend;
using testing::HasSubstr;

// "kind: reason", or "status: reason" without a kind.
std::string outcome(
    const std::string& line, Meddling meddle = [](const Call&) {},
    Abilities takes = {true, true, true, true}) {
  MeddlingBackend backend(std::move(meddle), takes);
  const Verdict verdict = Executor(backend).run({0, line}, {});
  return std::string(verdict.kind ? to_string(*verdict.kind) : to_string(verdict.status)) + ": " +
         verdict.reason;
}

std::byte* dx(const Call& call, std::size_t buffer = 0) {
  return call.outputs[0]->buffer(buffer).data();
}

TEST(Executor, FindsOneByteOutsideABuffer) {
  EXPECT_EQ(outcome("elu_bw shape=5"), "pass: ");
  EXPECT_EQ(outcome("elu_bw shape=5", [](const Call& call) { dx(call)[20] = std::byte{0}; }),
            "overrun: wrote past the end of dx: bytes 20 to 20 of a buffer of 20");
  EXPECT_EQ(
      outcome("elu_bw shape=5 offset=1", [](const Call& call) { dx(call)[-1] = std::byte{0}; }),
      "overrun: wrote before the start of dx: bytes -1 to -1 of a buffer of 20");
  EXPECT_THAT(outcome("elu_bw shape=0", [](const Call& call) { dx(call)[0] = std::byte{0}; }),
              HasSubstr("overrun"));
}

TEST(Executor, FindsALoopThatRunsTooFarOnEveryOperand) {
  for (const bool accumulates : {false, true}) {
    const auto one_more = [=](const Call& call) {
      const float x = reinterpret_cast<const float*>(call.inputs[1]->address({}))[5];
      float& result = reinterpret_cast<float*>(dx(call))[5];
      result = accumulates ? result + 0.001F : 2 * x;
    };
    EXPECT_THAT(outcome("elu_bw shape=5", one_more), HasSubstr("overrun")) << accumulates;
  }
}

TEST(Executor, GuardsEveryShardAndTheGapsBetweenElements) {
  EXPECT_THAT(outcome("elu_bw shape=64x64 layout=tile shard=block grid=2x2",
                      [](const Call& call) { dx(call, 1)[4096] = std::byte{0}; }),
              HasSubstr("overrun: wrote past the end of the shard of dx on core (1,0)"));
  EXPECT_THAT(outcome("elu_bw shape=4 strides=stepped",
                      [](const Call& call) { dx(call)[4] = std::byte{0}; }),
              HasSubstr("overrun: wrote between the elements of dx"));
}

TEST(Executor, FindsAChangedInputEvenInItsPadding) {
  const auto write_x = [](std::size_t byte) {
    return [=](const Call& call) { std::memset(&call.inputs[1]->buffer(0)[byte], 0, 4); };
  };
  EXPECT_EQ(outcome("elu_bw shape=3 input=2", write_x(4)),
            "input-changed: an input was overwritten: x[1] went from 2 to 0");
  EXPECT_THAT(outcome("elu_bw shape=3 layout=tile", write_x(64)),
              HasSubstr("input-changed: x was"));
}

TEST(Executor, TellsAnUnwrittenElementFromANanWithThePoisonsBits) {
  class Skipper final : public Backend {
    [[nodiscard]] BackendInfo info() const override { return {}; }
    void check_support(const Call& /*call*/) override {}
    void run(const Call& /*call*/) override {}
  } skipper;
  for (const char* line :
       {"elu_bw shape=3", "elu_bw shape=3 input=nan", "addcdiv_bw shape=3 input=0 outputs=db"}) {
    EXPECT_EQ(Executor(skipper).run({0, line}, {}).kind, Kind::unwritten) << line;
  }
  EXPECT_THAT(
      outcome("elu_bw shape=3 input=1", [](const Call& call) { std::memset(dx(call), 0xFF, 4); }),
      HasSubstr("value: 1 of 3"));
}

TEST(Executor, TellsAnUnwrittenElementFromANumberWithThePoisonsBits) {
  const auto spoil = [](const Call& call) { std::memset(dx(call), 0xF7, 4); };
  EXPECT_THAT(outcome("elu_bw shape=3 x.input=[1,nan] grad.input=1", spoil),
              HasSubstr("value: 1 of 3"));
}

TEST(Executor, RepeatsFindASecondAnswerAndWarmupsUseOtherData) {
  int calls = 0;
  const auto flip_third = [&](const Call& call) { dx(call)[0] ^= std::byte(++calls == 3 ? 1 : 0); };
  EXPECT_THAT(
      outcome("elu_bw shape=3 repeat=3", flip_third),
      HasSubstr("nondeterministic: call 3 on the same inputs differs from the first: dx[0]"));
  std::vector<float> seen;
  EXPECT_EQ(outcome("elu_bw shape=1 warmups=2",
                    [&](const Call& call) { seen.push_back(call.inputs[1]->values()[0]); }),
            "pass: ");
  ASSERT_EQ(seen.size(), 3U);
  EXPECT_TRUE(seen[0] != seen[1] && seen[1] != seen[2] && seen[0] != seen[2]);
}

TEST(Executor, NeverPassesWhatItDidNotJudge) {
  const auto nothing = [](const Call&) {};
  EXPECT_EQ(outcome("elu_bw out.layout=tile", nothing, {}),
            "unsupported: the backend does not take tiles");
  EXPECT_EQ(outcome("elu_bw grad.strides=padded", nothing, {}),
            "unsupported: the backend does not take strides");
  EXPECT_EQ(outcome("elu_bw", [](const Call&) { throw Unsupported(""); }),
            "unsupported: the backend gave no reason");
  EXPECT_EQ(outcome("elu_bw", [](const Call&) { throw std::logic_error("broken\ntrace"); }),
            "error: broken");
  EXPECT_THAT(outcome("celu_bw alpha=0"), HasSubstr("invalid: "));
  EXPECT_THAT(outcome("batch_norm_train shape=4x3 input=1e9"), HasSubstr("inconclusive: "));
  EXPECT_THAT(outcome("elu_bw shape=1000000x1000000"), HasSubstr("inconclusive: the case needs"));
}

}  // namespace
}  // namespace opsweep
