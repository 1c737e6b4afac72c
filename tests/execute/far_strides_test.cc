// Offsets past 32 bits, over sparse mappings: on the host, and on a device that is made of its
// memory.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <cstring>

#include "backends/c_backend.h"
#include "backends/cpu_backend.h"
#include "tensor/sparse.h"
#include "testing/function_backend.h"

namespace opsweep {
namespace {

using test::floats_of;
using test::outcome_of;
using test::run_native;
using testing::HasSubstr;
using testing::StartsWith;

template <class Offset>
void negate_rows(const Call& call) {
  const auto offset = [](const std::optional<Tensor>& tensor, std::int64_t row) {
    return static_cast<Offset>(row * tensor.value().geometry().strides()[0]);
  };
  const Shape& shape = call.inputs[0].value().shape();
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    const float* const x = floats_of(call.inputs[0]) + offset(call.inputs[0], row);
    float* const y = floats_of(call.outputs[0]) + offset(call.outputs[0], row);
    for (std::int64_t i = 0; i < shape[1]; ++i) y[i] = -x[i];
  }
}

TEST(FarStrides, AnOffsetInThirtyTwoBitsFails) {
  const auto outcome = [](const test::KernelFunction& kernel, const char* strides) {
    return outcome_of(kernel, fmt::format("neg shape=5x33 {}", strides));
  };
  EXPECT_THAT(outcome(negate_rows<std::int32_t>, "strides=past_2g"),
              HasSubstr("overrun: wrote before the start of y"));
  EXPECT_THAT(outcome(negate_rows<std::int32_t>, "strides=past_2g y.strides=contiguous"),
              HasSubstr("overrun: read before the start of x"));
  EXPECT_EQ(outcome(negate_rows<std::uint32_t>, "strides=past_2g"), "pass: ");
  EXPECT_THAT(outcome(negate_rows<std::uint32_t>, "y.strides=past_4g"), StartsWith("unwritten"));
  EXPECT_THAT(outcome(negate_rows<std::uint32_t>, "strides=past_4g y.strides=contiguous"),
              StartsWith("value"));
  EXPECT_THAT(outcome(negate_rows<std::int32_t>, "strides=-600000000x1"),
              HasSubstr("overrun: wrote past the end of y"));
  for (const char* strides : {"strides=past_4g", "strides=-600000000x1", "strides=9000000000x1"}) {
    EXPECT_EQ(outcome(negate_rows<std::int64_t>, strides), "pass: ") << strides;
  }
}

TEST(FarStrides, TheEdgesOfTheHolesAreChecked) {
  const auto then_clear = [](bool of_output) {
    return [=](const Call& call) {
      run_native(call);
      const std::optional<Tensor>& tensor = (of_output ? call.outputs : call.inputs)[0];
      floats_of(tensor)[tensor.value().geometry().strides()[0] + 33] = 0;
    };
  };
  const std::string line = "neg shape=5x33 strides=past_4g";
  EXPECT_THAT(outcome_of(then_clear(true), line), HasSubstr("wrote between the elements of y"));
  EXPECT_THAT(outcome_of(then_clear(false), line), StartsWith("input-changed"));
}

std::int64_t minor_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

TEST(FarStrides, TheNativeKernelsAreRightAndNoHoleIsTouched) {
  for (const char* line :
       {"gelu shape=67", "addcmul_bw shape=5x3x33 dtype=bf16 repeat=2",
        "mul_bw shape=5x33 b.shape=33", "silu shape=5x300 y.alias=x later_calls=1",
        "batch_norm_train shape=5x3x40 saved=yes running=yes param.strides=past_4g",
        "batch_norm_infer shape=1x5x40 dtype=f16", "batch_norm_bw shape=40x5 prefill=random",
        "eigh shape=17x3x3", "eigh shape=40x40 dtype=c128", "eigvalsh shape=3x70x70 dtype=f64",
        "all_gather shape=5x33 mesh=3 dim=1", "all_reduce shape=5x33 mesh=3 dtype=i8",
        "reduce_scatter shape=6x33 mesh=3", "all_to_all shape=6x6 mesh=3 concat_dim=1",
        "broadcast shape=5x33 dtype=bool", "collective_permute shape=5x33"}) {
    for (const char* pattern : {"past_2g", "past_4g"}) {
      const std::int64_t faults = minor_faults();
      EXPECT_EQ(outcome_of(run_native, fmt::format("{} strides={}", line, pattern)), "pass: ")
          << line << " " << pattern;
      // The smallest of these buffers has 524,288 pages.
      EXPECT_LT(minor_faults() - faults, 100'000) << line << " " << pattern;
    }
  }
}

struct FakeDevice {
  std::size_t room = 0;
  std::size_t allocated = 0;
  std::size_t copied = 0;
  std::shared_ptr<std::byte> memory;
} fake_device;

int copy_on_fake_device(void* to, const void* from, std::size_t bytes, char* /*message*/) {
  fake_device.copied += bytes;
  std::memcpy(to, from, bytes);
  return OPSWEEP_OK;
}

TEST(FarStrides, RunOnADeviceThatHasTheRoomAndGiveItBack) {
  const OpsweepMemory memory{.device = {kDLExtDev, 0},
                             .allocate = [](std::size_t bytes) -> void* {
                               if (bytes > fake_device.room) return nullptr;
                               fake_device.allocated = bytes;
                               fake_device.memory = map_sparse(bytes);
                               return fake_device.memory.get();
                             },
                             .release = [](void*) { fake_device.memory.reset(); },
                             .to_device = copy_on_fake_device,
                             .to_host = copy_on_fake_device,
                             .synchronize = [](char*) { return OPSWEEP_OK; }};
  OpsweepBackend table = cpu_backend();
  table.memory = &memory;
  const std::unique_ptr<Backend> backend = open_c_backend(table, "");
  Executor executor(*backend, built_in());
  const auto run = [&](const char* line) { return executor.run({0, line}, {}); };

  fake_device.room = std::size_t{1} << 40;
  EXPECT_EQ(run("add shape=5x33 strides=past_4g").status, Status::pass);
  EXPECT_EQ(run("add shape=5x33 strides=past_2g b.alias=a y.alias=a later_calls=1").status,
            Status::pass);
  EXPECT_LT(fake_device.copied, 1U << 20);
  EXPECT_EQ(run("add shape=5x33 y.alias=b later_calls=1 repeat=2").status, Status::pass);
  EXPECT_LE(fake_device.allocated, 1U << 20);

  fake_device.room = 1 << 30;
  const Verdict refused = run("add shape=5x33 strides=past_2g");
  EXPECT_EQ(refused.status, Status::unsupported);
  EXPECT_EQ(refused.lacks, "room for far strides");
}

}  // namespace
}  // namespace opsweep
