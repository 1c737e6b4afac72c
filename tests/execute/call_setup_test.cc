// Aliases, what outputs start as, and later calls.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "tensor/exact_values.h"
#include "testing/function_backend.h"
#include "testing/meddling_backend.h"

namespace opsweep {
namespace {

using test::floats_of;
using test::outcome_of;
using test::run_native;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Aliases, TheNativeKernelsTakeEveryPairThatCanBeOneTensor) {
  int pairs = 0;
  for (const std::string line :
       {"silu shape=67 input=special", "addcdiv_bw shape=33x65 strides=padded offset=1",
        "mul_bw shape=9x7 b.shape=7", "where shape=67 cond.dtype=f32",
        "lerp shape=40x70 dtype=bfp8 shard=height grid=2x1", "add shape=0",
        "mul shape=4096 dtype=bf16 input=exhaustive",
        "batch_norm_train shape=4x3x5 saved=yes running=yes",
        "batch_norm_infer shape=4x3x5 layout=nhwc", "batch_norm_bw shape=4x3x5 saved=yes",
        "batch_norm_bw shape=40x3 activation=relu", "eigh shape=9x3x3", "eigh shape=2x40x40",
        "all_reduce shape=5x33 mesh=2x3", "all_reduce shape=5x33 dtype=bf16 layout=tile mesh=3",
        "broadcast shape=67 mesh=3 root=1 strides=stepped"}) {
    const Signature& signature = parse_case(line).op->signature();
    std::vector<std::string> names;
    std::ranges::transform(signature.inputs, std::back_inserter(names), &Input::name);
    std::ranges::transform(signature.outputs, std::back_inserter(names), &Output::name);
    for (const std::string& name : names) {
      for (const Input& input : signature.inputs) {
        const std::string pair = fmt::format("{}.alias={}", name, input.name);
        const Case aliased = parse_case(fmt::format("{} warmups=1 repeat=2 {}", line, pair));
        // Another statistic in its place may be negative, and then there is nothing to judge.
        const bool is_root = name == "running_var" || name == "saved_inv_std";
        if (aliased.invalid || aliased.line.find(pair) == std::string::npos || is_root) continue;
        EXPECT_EQ(outcome_of(run_native, aliased.line), "pass: ") << aliased.line;
        ++pairs;
      }
    }
  }
  EXPECT_GT(pairs, 100);
}

TEST(Aliases, AKernelThatReadsAnInputAfterWritingItsOutputFailsOnlyInPlace) {
  const auto in_two_steps = [](const Call& call) {
    compute("neg", {call.inputs[1]}, call.outputs, {});
    compute("add", {call.inputs[0], call.outputs[0]}, call.outputs, {});
  };
  EXPECT_EQ(outcome_of(in_two_steps, "sub shape=67"), "pass: ");
  EXPECT_EQ(outcome_of(in_two_steps, "sub shape=67 y.alias=b"), "pass: ");
  EXPECT_EQ(outcome_of(in_two_steps, "sub shape=67 b.alias=a"), "pass: ");
  EXPECT_THAT(outcome_of(in_two_steps, "sub shape=1 a.input=5 b.input=2 y.alias=a"),
              AllOf(StartsWith("value"), HasSubstr("is -4, expected 3"), HasSubstr("a=5 b=2")));
}

TEST(Aliases, ReachTheBackendAsOneViewInEveryCallAndInTimedOnes) {
  int calls = 0;
  test::FunctionBackend backend([&](const Call& call) {
    ++calls;
    EXPECT_EQ(floats_of(call.inputs[0]), floats_of(call.outputs[0]));
    EXPECT_EQ(floats_of(call.inputs[1]), floats_of(call.outputs[0]));
    EXPECT_EQ(call.inputs[0].value().values(), std::vector<float>(5, 3));
    run_native(call);
  });
  const Job job{.line = "mul shape=5 input=3 b.alias=a y.alias=a warmups=1 repeat=2",
                .timed_calls = 1};
  EXPECT_EQ(Executor(backend, built_in()).run(job, {}).status, Status::pass);
  EXPECT_EQ(calls, 5);
}

TEST(Aliases, LeaveTheChecksOfMemoryWorking) {
  const auto then_clear = [](std::size_t input, int element) {
    return [=](const Call& call) {
      run_native(call);
      floats_of(call.inputs[input])[element] = 0;
    };
  };
  const std::string line = "add shape=4 strides=stepped y.alias=a";
  EXPECT_THAT(outcome_of(then_clear(0, 7), line), HasSubstr("wrote past the end of y"));
  EXPECT_THAT(outcome_of(then_clear(0, 1), line), HasSubstr("wrote between the elements of y"));
  EXPECT_THAT(outcome_of(then_clear(1, 0), line), StartsWith("input-changed"));
  EXPECT_THAT(outcome_of(then_clear(1, 0), "add shape=4 b.alias=a"), StartsWith("input-changed"));
  EXPECT_THAT(outcome_of([](const Call&) {}, line), StartsWith("value"));
}

TEST(Aliases, InPlaceIsAnAbilityAndOneTensorTwiceIsNot) {
  test::MeddlingBackend backend([](const Call&) {}, {});
  EXPECT_EQ(test::outcome_on(backend, "add shape=5 y.alias=a"),
            "unsupported: the backend does not take in-place calls");
  EXPECT_EQ(test::outcome_on(backend, "add shape=5 b.alias=a"), "pass: ");
}

TEST(Prefill, ShowsAnOutputThatIsReadUnderAMaximum) {
  const auto keeps_larger = [](const Call& call) {
    float* const y = floats_of(call.outputs[0]);
    for (int i = 0; i < 67; ++i) y[i] = std::fmax(y[i], -floats_of(call.inputs[0])[i]);
  };
  EXPECT_EQ(outcome_of(keeps_larger, "neg shape=67"), "pass: ");
  EXPECT_THAT(outcome_of(keeps_larger, "neg shape=67 prefill=zero"), StartsWith("value"));
  EXPECT_EQ(outcome_of(keeps_larger, "neg shape=67 input=-1 prefill=zero"), "pass: ");
  EXPECT_THAT(outcome_of(keeps_larger, "neg shape=67 input=-1 prefill=random"),
              StartsWith("value"));
}

TEST(Prefill, GivesFiniteAndVariedValuesOfEveryDtype) {
  for (const char* dtype : {"f64", "f16", "bfp4", "bool", "u8", "i64", "c64"}) {
    const auto checking = [&](const Call& call) {
      std::vector<ExactValue> values(67);
      read_exact(call.outputs[0].value(), 0, values);
      std::set<double> distinct;
      for (const ExactValue value : values) distinct.insert(value.real());
      EXPECT_GT(distinct.size(), 1U) << dtype;
      EXPECT_TRUE(std::ranges::all_of(values, [](auto z) { return std::abs(z) <= 128; })) << dtype;
      run_native(call);
    };
    EXPECT_EQ(
        outcome_of(checking, fmt::format("broadcast shape=67 dtype={} prefill=random", dtype)),
        "pass: ");
  }
  EXPECT_EQ(outcome_of(run_native, "sqrt shape=5x7 low=-1 strides=padded prefill=zero"), "pass: ");
}

TEST(LaterCalls, ShowAWriteToTheOutputOfAnEarlierCall) {
  for (const std::string line : {"neg shape=67", "all_reduce shape=67 mesh=2"}) {
    std::optional<Call> previous;
    const auto writes_twice = [&](const Call& call) {
      run_native(call);
      if (previous) compute(call.signature->name, call.inputs, previous->outputs, call.attributes);
      previous = previous ? std::nullopt : std::optional(call);
    };
    EXPECT_THAT(outcome_of(writes_twice, line + " later_calls=1"), StartsWith("value")) << line;
    EXPECT_EQ(outcome_of(run_native, line + " later_calls=2 repeat=2 y.alias=x"), "pass: ");
  }
}

TEST(LaterCalls, HaveOtherDataInOtherBuffersThatAreGuardedToo) {
  std::vector<std::pair<float*, float>> seen;
  const auto recording = [&](const Call& call) {
    seen.emplace_back(floats_of(call.outputs[0]), *floats_of(call.inputs[0]));
    run_native(call);
    if (seen.size() == 3) floats_of(call.outputs[0])[1024] = 0;
  };
  EXPECT_THAT(outcome_of(recording, "neg shape=1024 later_calls=2"),
              HasSubstr("wrote past the end of y in a later call"));
  ASSERT_EQ(seen.size(), 3U);
  EXPECT_NE(seen[0].first, seen[1].first);
  EXPECT_EQ((std::set{seen[0].second, seen[1].second, seen[2].second}).size(), 3U);
}

}  // namespace
}  // namespace opsweep
