// Threads, instruction sets and the floating-point environment.

#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "kernels/cpu/block_kernels.h"
#include "support/threads.h"
#include "tensor/codec.h"
#include "testing/calls.h"
#include "testing/dirty_environment.h"
#include "testing/errors.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

// Large enough for seven threads.
Call large_call(DType dtype, const Placement& placement) {
  Random random(1);
  const Geometry geometry({3, 150, 301}, dtype, placement);
  return generate_call({"celu_bw", {{"alpha", 0.7}}}, [&](std::size_t) {
    return tensor_of(uniform(geometry.size(), -80, 10, random), geometry);
  });
}

std::vector<std::uint32_t> result_bits(const Call& inputs, int threads) {
  const int before = thread_count();
  set_thread_count(threads);
  const Call call = with_native_results(make_call({"celu_bw", inputs.attributes}, inputs.inputs));
  set_thread_count(before);
  return bits_of(call.outputs[0]->values());
}

ON_EVERY_INSTRUCTION_SET(Execution);

TEST_P(Execution, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Call& call :
       {large_call(DType::f32, {}), large_call(DType::f16, rows(Sharding::width)),
        large_call(DType::bfp4, tiled(Sharding::block, {3, 2}))}) {
    const auto alone = result_bits(call, 1);
    for (const int threads : {2, 3, 7}) EXPECT_TRUE(result_bits(call, threads) == alone) << threads;
  }
}

TEST_P(Execution, IgnoresAndRestoresTheCallersEnvironment) {
  const Call call = large_call(DType::f32, {});
  const auto clean = result_bits(call, 1);
  const DirtyFloatEnvironment dirty;
  EXPECT_TRUE(result_bits(call, 8) == clean);
  EXPECT_TRUE(flushes_subnormals());
}

TEST(Threads, AreNotAwaitedInAForkedChild) {
  const Call call = large_call(DType::f32, {});
  const auto expected = result_bits(call, 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(result_bits(call, 2) == expected ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Threads, PassAnExceptionOnToTheCaller) {
  const auto fail_last = [](std::int64_t /*begin*/, std::int64_t end) {
    if (end == 100) throw std::bad_alloc();
  };
  EXPECT_THROW(parallel_ranges(100, 1, fail_last), std::bad_alloc);
}

TEST(Threads, MustNumberAtLeastOne) { EXPECT_ERROR(Error, set_thread_count(0), "not 0"); }

TEST(InstructionSets, SwitchTheCodeThatRunsDownAndBackUp) {
  const auto code_of = [](const std::string& name) {
    use_instruction_set(name);
    EXPECT_EQ(instruction_set(), name);
    return std::pair(cpu::make_block_kernel("silu_bw", {}).run, codec_for(DType::bf16).decode);
  };
  const std::vector<std::string> names = instruction_sets();
  std::vector<decltype(code_of(""))> down;
  std::set<decltype(cpu::BlockKernel::run)> kernels;
  std::set<decltype(Codec::decode)> codecs;
  for (const std::string& name : names) {
    down.push_back(code_of(name));
    kernels.insert(down.back().first);
    codecs.insert(down.back().second);
  }
  EXPECT_EQ(kernels.size(), names.size());
  EXPECT_EQ(codecs.size(), names.size());
  EXPECT_EQ(instruction_sets(), names);
  for (std::size_t i = names.size(); i-- > 0;)
    EXPECT_TRUE(code_of(names[i]) == down[i]) << names[i];
}

TEST(InstructionSets, RefuseAnUnknownName) {
  EXPECT_ERROR(Error, use_instruction_set("mmx"), "unknown instruction set 'mmx'");
  EXPECT_EQ(instruction_set(), instruction_sets().front());
}

}  // namespace
}  // namespace opsweep::test
