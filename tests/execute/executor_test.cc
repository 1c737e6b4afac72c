#include "execute/executor.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstring>
#include <thread>

#include "testing/built_in.h"
#include "testing/meddling_backend.h"

namespace opsweep {
namespace {

using test::Meddling;
using test::MeddlingBackend;
using testing::AllOf;
using testing::HasSubstr;

// "kind: reason", or "status: reason" without a kind.
std::string outcome(
    const std::string& line, Meddling meddle = [](const Call&) {},
    Abilities takes = {true, true, true, true}) {
  MeddlingBackend backend(std::move(meddle), takes);
  const Verdict verdict = Executor(backend, built_in()).run({0, line}, {});
  return std::string(verdict.kind ? to_string(*verdict.kind) : to_string(verdict.status)) + ": " +
         verdict.reason;
}

std::byte* dx(const Call& call, std::size_t buffer = 0) {
  return call.outputs[0]->buffer(buffer).data();
}

TEST(Executor, FindsOneByteOutsideABuffer) {
  EXPECT_EQ(outcome("elu_bw shape=5"), "pass: ");
  EXPECT_EQ(outcome("elu_bw shape=5", [](const Call& call) { dx(call)[20] = std::byte{0}; }),
            "overrun: wrote past the end of dx: byte 20 of a buffer of 20 (end + 0 bytes)");
  EXPECT_EQ(
      outcome("elu_bw shape=5 offset=1", [](const Call& call) { dx(call)[-1] = std::byte{0}; }),
      "overrun: wrote before the start of dx: byte -1 of a buffer of 20 (start - 1 bytes)");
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

void load(const std::byte* address) {
  [[maybe_unused]] const std::byte dropped = *static_cast<const volatile std::byte*>(address);
}

void store_same_bits(std::byte* address) {
  volatile std::byte* const target = address;
  *target = *target;
}

TEST(Executor, FindsALoadWhoseValueIsDroppedOnEitherSideOfAnyOperand) {
  const auto loading = [](bool of_output, std::int64_t byte) {
    return outcome("silu shape=1000", [=](const Call& call) {
      load((of_output ? call.outputs : call.inputs)[0]->address({}) + byte);
    });
  };
  EXPECT_EQ(loading(false, 3999), "pass: ");
  EXPECT_EQ(loading(false, 4092),
            "overrun: read past the end of x: byte 4092, and perhaps more, of a buffer of 4000 "
            "(end + 92 bytes)");
  EXPECT_THAT(loading(false, -4), HasSubstr("read before the start of x: byte -4,"));
  EXPECT_THAT(loading(true, 4032), HasSubstr("read past the end of y"));
  EXPECT_THAT(loading(true, -1), HasSubstr("read before the start of y"));
}

TEST(Executor, FindsFarWritesAndThoseThatChangeNothing) {
  for (const std::int64_t distance : {32, 2048, 1 << 20, 500 << 20}) {
    EXPECT_THAT(outcome("silu shape=1000",
                        [=](const Call& call) { store_same_bits(dx(call) + 4000 + distance); }),
                AllOf(HasSubstr("overrun: wrote past the end of y"),
                      HasSubstr("(end + " + std::to_string(distance) + " bytes)")));
    EXPECT_THAT(
        outcome("silu shape=1000", [=](const Call& call) { store_same_bits(dx(call) - distance); }),
        AllOf(HasSubstr("overrun: wrote before the start of y"),
              HasSubstr("(start - " + std::to_string(distance) + " bytes)")));
  }
}

TEST(Executor, FencesEveryShardRankAndEmptyBuffer) {
  const auto before = [](std::size_t input, std::size_t buffer) {
    return [=](const Call& call) { load(call.inputs[input]->buffer(buffer).data() - 1); };
  };
  EXPECT_THAT(outcome("silu shape=8x8 shard=height grid=2x1", before(0, 1)),
              HasSubstr("read before the start of the shard of x on core (1,0)"));
  EXPECT_THAT(outcome("all_reduce shape=5 mesh=3", before(2, 0), {.meshes = true}),
              HasSubstr("read before the start of rank 2's x"));
  EXPECT_THAT(outcome("silu shape=0", before(0, 0)), HasSubstr("read before the start of x"));
}

TEST(Executor, GuardsMoreShardsThanItCanFence) {
  const std::string line = "neg shape=10000x2 shard=height grid=100x100";
  EXPECT_EQ(outcome(line), "pass: ");
  EXPECT_THAT(outcome(line, [](const Call& call) { dx(call, 9999)[8] = std::byte{0}; }),
              HasSubstr("wrote past the end of the shard of y on core (99,99)"));
}

TEST(Executor, TellsReadsFromWritesWhenThreadsShareAPage) {
  for (const bool writes : {false, true}) {
    const auto in_threads = [=](const Call& call) {
      std::vector<std::jthread> threads;
      threads.reserve(8);
      for (int i = 0; i < 8; ++i) {
        std::byte* address = dx(call) + 64 + i;
        threads.emplace_back([=] { writes&& i == 5 ? store_same_bits(address) : load(address); });
      }
    };
    EXPECT_THAT(outcome("silu shape=16", in_threads),
                HasSubstr(writes ? "wrote past the end of y: byte 69" : "read past the end of y"));
  }
}

TEST(Executor, BlamesAnOverrunOnItsOwnCaseAndKeepsTheAlignment) {
  std::int64_t offset = 0;
  MeddlingBackend backend(
      [&](const Call& call) {
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(dx(call)) % 64, offset * 4 % 64);
        if (call.outputs[0]->size() == 16) dx(call)[64 + 4096] = std::byte{1};
      },
      {});
  Executor executor(backend, built_in());
  for (offset = 0; offset < 20; offset += 3) {
    for (const int size : {16, 17, 16, 1024, 3000}) {
      const std::string line = fmt::format("neg shape={} offset={}", size, offset);
      EXPECT_EQ(executor.run({0, line}, {}).kind,
                size == 16 ? std::optional(Kind::overrun) : std::nullopt)
          << line;
    }
  }
}

TEST(Executor, JudgesTheCallWithTheStartsFencedToo) {
  int calls = 0;
  const auto spoil_second = [&](const Call& call) {
    if (++calls == 2) std::memset(dx(call), 0, 4);
  };
  EXPECT_THAT(outcome("neg shape=3 input=1", spoil_second),
              AllOf(HasSubstr("1 of 3"), HasSubstr("in a second call")));
}

TEST(Executor, TimesACallInOnePieceOfMemoryWithTheJudgedInputs) {
  std::vector<std::pair<bool, float>> seen;
  MeddlingBackend backend(
      [&](const Call& call) {
        seen.emplace_back(call.memory.empty(), call.inputs[0]->values()[0]);
      },
      {});
  Executor(backend, built_in()).run({.line = "neg shape=1024 input=2", .timed_calls = 1}, {});
  EXPECT_THAT(seen, testing::ElementsAre(std::pair(true, 2.0F), std::pair(false, 2.0F)));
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
    EXPECT_EQ(Executor(skipper, built_in()).run({0, line}, {}).kind, Kind::unwritten) << line;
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
  ASSERT_EQ(seen.size(), 4U);
  EXPECT_EQ(seen[3], seen[2]) << "the call with the starts fenced has the judged inputs";
  EXPECT_TRUE(seen[0] != seen[1] && seen[1] != seen[2] && seen[0] != seen[2]);
}

Verdict verdict_after(const std::string& line, Meddling meddle) {
  MeddlingBackend backend(std::move(meddle), {.strides = true, .meshes = true});
  return Executor(backend, built_in()).run({0, line}, {});
}

void add_to_first(const Call& call, float amount) { *reinterpret_cast<float*>(dx(call)) += amount; }

TEST(Executor, KeepsTheLargestErrorOfAnyCall) {
  for (const char* line : {"neg shape=3 input=1", "sqrt_bw shape=3 x.input=[1,-1] grad.input=1",
                           "all_reduce shape=3 mesh=2", "neg shape=3 input=1 repeat=2"}) {
    for (const int worst_call : {1, 2}) {
      int calls = 0;
      const Verdict verdict = verdict_after(
          line, [&](const Call& call) { add_to_first(call, ++calls == worst_call ? 4096 : 16); });
      EXPECT_EQ(verdict.wrong_errors.value().absolute, 4096) << line << ", call " << worst_call;
    }
  }
}

TEST(Executor, FindsEveryKindOfFaultOfOneCase) {
  const Verdict verdict = verdict_after("neg shape=3 input=1", [](const Call& call) {
    add_to_first(call, 1);
    dx(call)[12] = std::byte{0};
    call.inputs[0]->buffer(0)[3] = std::byte{0};
  });
  EXPECT_EQ(verdict.kind, Kind::overrun);
  EXPECT_THAT(verdict.other_kinds, testing::ElementsAre(Kind::input_changed, Kind::value));
}

TEST(Executor, KeepsWrongResultsWhenALaterCallFails) {
  for (const char* line : {"neg shape=3 input=1", "all_reduce shape=3 mesh=2"}) {
    int calls = 0;
    const Verdict verdict = verdict_after(line, [&](const Call& call) {
      if (++calls == 2) throw std::logic_error("broken");
      add_to_first(call, 16);
    });
    EXPECT_EQ(verdict.kind, Kind::error) << line;
    EXPECT_THAT(verdict.other_kinds, testing::ElementsAre(Kind::value)) << line;
  }
}

TEST(Executor, JudgesEverySliceAfterAChangedInput) {
  const Verdict verdict =
      verdict_after("neg shape=1024 dtype=bf16 input=exhaustive", [](const Call& call) {
        if (std::ranges::count(call.inputs[0]->values(), 3) > 0) std::memset(dx(call), 0, 2048);
        call.inputs[0]->buffer(0)[0] ^= std::byte{1};
      });
  EXPECT_EQ(verdict.kind, Kind::input_changed);
  EXPECT_THAT(verdict.other_kinds, testing::ElementsAre(Kind::value));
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
