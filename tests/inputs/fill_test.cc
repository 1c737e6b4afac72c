#include "inputs/fill.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "execute/arena.h"
#include "support/hash.h"
#include "tensor/npy.h"
#include "tensor/raw_elements.h"
#include "testing/built_in.h"
#include "testing/dirty_environment.h"
#include "testing/errors.h"
#include "testing/instruction_sets.h"
#include "testing/temporary_folder.h"

namespace opsweep {
namespace {

using testing::ElementsAre;

Operands filled(const std::string& line) {
  const Case subject = parse_case(line);
  const Call call = Arena().place(subject);
  fill_inputs(subject, subject.seed, call);
  return call.inputs;
}

std::vector<float> x_values(const std::string& settings) {
  return filled("elu_bw " + settings)[1]->values();
}

std::uint64_t digest(const std::string& line) {
  std::uint64_t state = 0;
  for (const std::optional<Tensor>& tensor : filled(line)) {
    const std::vector<float> values = tensor->values();
    state = hash_text({reinterpret_cast<const char*>(values.data()), 4 * values.size()}, state);
  }
  return state;
}

double correlation(const std::vector<float>& a, const std::vector<float>& b) {
  Moments moments;
  for (std::size_t i = 0; i < a.size(); ++i) moments.add(a[i], b[i]);
  return moments.correlation().value();
}

ON_EVERY_INSTRUCTION_SET(InputBits);

// A stored case line must mean the same inputs in every later release.
TEST_P(InputBits, NeverChange) {
  const test::DirtyFloatEnvironment dirty;
  std::uint64_t all = 0;
  for (const char* family :
       {"uniform", "normal", "near_one", "moderate", "gradient", "loss_scaled", "similar", "bits",
        "patterns", "special", "heavy_tailed", "positive", "channels", "hard_channels",
        "extreme_channels", "non_finite_channels"}) {
    for (const char* dtype : {"f32", "f16", "bf16", "bfp8"}) {
      all = scramble(all ^ digest(std::string("where_bw shape=3x11x67 seed=5 dtype=") + dtype +
                                  " input=" + family));
    }
  }
  EXPECT_EQ(all, 7667145006281009740U);
}

TEST(Inputs, DoNotDependOnThePlacement) {
  const std::vector<float> plain = x_values("shape=3x40x50 dtype=bf16 input=similar");
  for (const char* placement : {"layout=tile shard=block grid=2x3", "strides=column_major"}) {
    EXPECT_EQ(x_values(std::string("shape=3x40x50 dtype=bf16 input=similar ") + placement), plain);
  }
}

TEST(Inputs, OperandsSeedsAndNeighboursAreIndependent) {
  // Five standard deviations of the correlation of 65,536 independent pairs.
  constexpr double kChance = 5.0 / 256;
  const Operands operands = filled("addcmul_bw");
  std::vector<std::vector<float>> streams{filled("addcmul_bw seed=1")[0]->values()};
  for (const auto& operand : operands) streams.push_back(operand->values());
  for (const int shift : {1, 2, 16, 256, 1024}) {
    streams.push_back(streams[1]);
    std::ranges::rotate(streams.back(), streams.back().begin() + shift);
  }
  for (std::size_t i = 0; i < streams.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      EXPECT_LT(std::abs(correlation(streams[i], streams[j])), kChance) << i << " and " << j;
    }
  }
}

TEST(Inputs, PatternsHoldEverySixteenBitValue) {
  for (const char* dtype : {"f16", "bf16"}) {
    std::vector<std::uint16_t> bits(65536);
    read_raw(*filled(std::string("elu_bw input=patterns dtype=") + dtype)[1], 0, 65536,
             reinterpret_cast<std::byte*>(bits.data()));
    EXPECT_EQ(std::set(bits.begin(), bits.end()).size(), 65536U) << dtype;
  }
}

TEST(Inputs, FamiliesFillTheirRanges) {
  const auto expect_magnitudes = [](const std::string& settings, double low, double high) {
    std::vector<float> values = x_values(settings);
    for (float& value : values) value = std::abs(value);
    const auto [least, most] = std::ranges::minmax(values);
    EXPECT_TRUE(least >= low && least < low * 1.01 && most <= high && most > high * 0.99)
        << settings << ": " << least << " to " << most;
  };
  expect_magnitudes("input=moderate", 0.125, 8);
  expect_magnitudes("input=gradient", 0.0625, 16);
  expect_magnitudes("input=loss_scaled", 256, 8192);
  expect_magnitudes("low=-100 high=-3", 3, 100);

  Moments normal;
  for (const float value : x_values("input=normal mean=5 std=3")) normal.add(value - 5, 0);
  EXPECT_NEAR(normal.x / normal.count, 0, 0.06);
  EXPECT_NEAR(std::sqrt(normal.xx / normal.count), 3, 0.05);
}

TEST(Inputs, SpecialValuesCrossEveryKinkWithEveryGradient) {
  const Operands operands = filled("hardtanh_bw shape=1031 input=special max_val=2.75");
  const std::vector<float> grad = operands[0]->values();
  const std::vector<float> x = operands[1]->values();
  for (const float place :
       {2.75F, std::nextafter(2.75F, 3.0F), std::nextafter(-1.0F, 0.0F), INFINITY}) {
    std::set<std::string> grads;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (x[i] == place) grads.insert(std::to_string(grad[i]));
    }
    EXPECT_EQ(grads.size(), 5U) << place;
  }
}

TEST(Inputs, LiteralsRepeatAndKnowTheirType) {
  EXPECT_THAT(x_values("shape=4 dtype=f16 input=[max,-inf,0.1]"),
              ElementsAre(65504, -INFINITY, 0x1.998p-4F, 65504));
}

TEST(Inputs, AFileGivesItsShapeTypeAndValues) {
  const test::TemporaryFolder folder;
  const std::string path = folder.path("my x.npy");
  write_npy(path, *filled("elu_bw shape=2x2 dtype=f16 input=[1,2,3,4] strides=transposed")[1]);
  const std::string line = "elu_bw x.input='" + path + "'";
  EXPECT_EQ(parse_case(line).inputs[1]->geometry.dtype(), DType::f16);
  EXPECT_THAT(filled(parse_case(line).line)[1]->values(), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(parse_case(line + " shape=4").invalid.value(), testing::HasSubstr("has shape 2x2"));

  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_ERROR(Error, parse_case(line), "too short for its shape 2x2");
  EXPECT_ERROR(Error, read_npy(folder.write("text.npy", "1, 2, 3, 4, 5, 6")), "not a .npy file");
}

}  // namespace
}  // namespace opsweep
