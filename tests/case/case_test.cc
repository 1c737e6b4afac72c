#include "case/case.h"

#include <gmock/gmock.h>

#include <random>
#include "ops/sweep_space.h"
#include "plan/plan.h"
#include "testing/built_in.h"
#include "testing/errors.h"

namespace opsweep {
namespace {

using testing::HasSubstr;

std::string canonical(std::string_view line) { return parse_case(line).line; }
std::string refusal(std::string_view line) {
  return test::error_from([&] { parse_case(line); });
}
std::string why_invalid(std::string_view line) {
  return parse_case(line).invalid.value_or("valid");
}

TEST(CaseLine, KeepsTheDocumentedExample) {
  const std::string line =
      "elu_bw shape=2x64x96 dtype=bf16 layout=tile shard=height grid=4x2 alpha=1.5 input=uniform "
      "seed=7";
  EXPECT_EQ(canonical(line), line);
}

TEST(CaseLine, SpellsAliasesLastAndByName) {
  for (const auto& [typed, line] : {
           std::pair{"silu out.alias=X shape=3", "silu shape=3 dtype=f32 input=uniform y.alias=x"},
           {"silu shape=3 y.alias=none", "silu shape=3 dtype=f32 input=uniform"},
           {"add shape=3 y.alias=b b.alias=a b.input=7 later_calls=2 prefill=zero",
            "add shape=3 dtype=f32 input=uniform b.alias=a y.alias=a prefill=zero later_calls=2"},
           {"add shape=3x4 b.strides=padded b.offset=1 y.alias=b",
            "add shape=3x4 dtype=f32 b.strides=padded b.offset=1 input=uniform y.alias=b"},
           {"add shape=3 b.input=2 b.strides=stepped a.alias=b",
            "add shape=3 dtype=f32 strides=stepped input=2 a.alias=b"},
       }) {
    EXPECT_EQ(canonical(typed), line);
    EXPECT_EQ(canonical(line), line);
    EXPECT_EQ(why_invalid(line), "valid");
  }
  EXPECT_THAT(refusal("silu y.alias=z"), HasSubstr("y.alias: unknown value 'z'"));
  EXPECT_THAT(refusal("silu alias=x"), HasSubstr("unknown silu key 'alias'"));
  EXPECT_THAT(refusal("silu prefill=ones"), HasSubstr("prefill: unknown value 'ones'"));
}

TEST(CaseLine, SaysWhyTwoOperandsCannotBeOneTensor) {
  for (const auto& [line, reason] : {
           std::pair{"silu out.dtype=f16 y.alias=x",
                     "y cannot be an alias of x: it has dtype=f16, but x has dtype=f32"},
           {"add shape=2x3 b.shape=3 b.alias=a", "it has shape=3, but a has shape=2x3"},
           {"silu shape=3 y.offset=1 y.alias=x", "it has strides=1 offset=1, but x has"},
           {"silu y.layout=tile y.alias=x", "it has layout=tile"},
           {"silu strides=broadcast y.alias=x", "let elements overlap"},
           {"add b=2 y.alias=b", "the case has no such tensor"},
           {"add a.alias=b b.alias=a", "circle"},
           {"silu x.alias=x", "circle"},
           {"mul_bw out.alias=grad", "db cannot be an alias of grad: da is written there too"},
           {"collective_permute y.alias=x", "collective_permute does not work in place"},
       }) {
    EXPECT_THAT(why_invalid(line), HasSubstr(reason)) << line;
  }
}

TEST(CaseLine, GivesFarStridesToTheOutermostDimensionThatHasRows) {
  const auto strides = [](const char* line) {
    return parse_case(line).outputs[0].value().geometry.strides();
  };
  EXPECT_EQ(strides("neg shape=1x3x5 strides=past_2g"), (Strides{15, (1 << 30) + 64, 1}));
  EXPECT_EQ(strides("neg shape=5x7 strides=past_4g"), (Strides{(1 << 30) + 64, 1}));
  EXPECT_EQ(strides("neg shape=1 strides=past_4g"), Strides{1});
}

TEST(CaseLine, HasOneSpellingForOneMeaning) {
  const std::string line = "elu_bw shape=4x5 dtype=bf16 alpha=1.5 input=uniform";
  for (const char* typed :
       {"elu_bw alpha=1.50 dtype=bfloat16 shape=4x5",
        "  ELU_BW\tShape = [4, 5]  DTYPE=BF16 alpha=+1.5\r\n",
        "elu_bw shape=(4,5) grad.dtype=bf16 x.dtype=bf16 alpha=15e-1 seed=0",
        "elu_bw shape=4x5 dtype=bf16 alpha=1.5 grid=2x2 banks=3 outputs=dx",
        "elu_bw shape='4x5' dtype=bf16 dtype=bfloat16 alpha=1.5 out.dtype=bf16"}) {
    EXPECT_EQ(canonical(typed), line) << typed;
  }
}

TEST(CaseLine, CanonicalLinesOfTheDefaultSweepsMeanThemselves) {
  int count = 0;
  Plan({{"elu_bw", "where_bw", "lerp_bw"}}).for_each_case([&](const std::string& line) {
    const Case subject = parse_case(line);
    EXPECT_EQ(subject.line, line);
    EXPECT_EQ(subject.invalid, std::nullopt) << line;
    ++count;
  });
  EXPECT_GT(count, 1000);
}

TEST(CaseLine, CanonicalLinesKeepEveryOperandOfRandomSettings) {
  const Axes choices = {{"dtype", {"f32", "bf16", "bfp8"}},
                        {"layout", {"tile", "row_major"}},
                        {"shard", {"none", "height", "block", "interleaved"}},
                        {"grid", {"2x3", "8x8"}},
                        {"shard_shape", {"64x64", "derived"}},
                        {"orientation", {"col_major", "row_major"}},
                        {"strides", {"contiguous", "broadcast", "padded"}},
                        {"offset", {"0", "1"}}};
  const std::vector<std::string> prefixes = {"", "", "grad.", "cond.", "a.", "b.", "out.", "da."};
  Dice dice(1);
  const auto pick = [&](const auto& list) { return list[dice.integer(0, std::ssize(list) - 1)]; };
  int valid = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::map<std::string, std::string> settings{{"shape", "40x50"}};
    for (int i = 0; i < 5; ++i) {
      const auto [key, values] = pick(choices);
      settings[pick(prefixes) + key] = pick(values);
    }
    const Case first = make_case(find_operator("where_bw"), {settings.begin(), settings.end()});
    const Case second = parse_case(first.line);
    ASSERT_EQ(second.line, first.line);
    ASSERT_EQ(second.invalid, first.invalid) << first.line;
    if (first.invalid) continue;
    ++valid;
    for (const auto side : {&Case::inputs, &Case::outputs}) {
      for (std::size_t i = 0; i < (first.*side).size(); ++i) {
        const Operand& a = (first.*side)[i].value();
        const Operand& b = (second.*side)[i].value();
        ASSERT_EQ(a.geometry.placement(), b.geometry.placement()) << first.line;
        ASSERT_EQ(a.geometry.dtype(), b.geometry.dtype()) << first.line;
        ASSERT_EQ(a.offset, b.offset) << first.line;
      }
    }
  }
  EXPECT_GT(valid, 1000);
}

TEST(Case, AnOutputFollowsItsInputUnlessToldOtherwise) {
  const Case subject = parse_case(
      "addcmul_bw shape=64x64 dtype=f16 a.dtype=bfp8 b.shard=width b.grid=2x1 c.strides=broadcast "
      "grad.dtype=f32 db.dtype=bf16");
  const Geometry& da = subject.outputs[0]->geometry;
  const Geometry& db = subject.outputs[1]->geometry;
  EXPECT_EQ(da.dtype(), DType::bfp8);
  EXPECT_TRUE(da.is_tiled());
  EXPECT_EQ(db.dtype(), DType::bf16);
  EXPECT_EQ(db.shard_shape(), (Extent{64, 32}));
  EXPECT_TRUE(subject.outputs[2]->geometry.is_contiguous());
}

TEST(Case, AScalarWeightHasNoTensorAndNoGradient) {
  const Case scalar = parse_case("lerp_bw weight=0.25 weight.dtype=f16");
  EXPECT_EQ(scalar.line, "lerp_bw shape=256x256 dtype=f32 weight=0.25 input=uniform");
  EXPECT_FALSE(scalar.inputs[3] || scalar.outputs[2]);
  EXPECT_TRUE(parse_case("lerp_bw weight=tensor").outputs[2]);
  EXPECT_THAT(why_invalid("lerp_bw weight=1 outputs=dweight"), HasSubstr("weight is a scalar"));
}

TEST(Case, StridePatternsHaveTheirDocumentedStrides) {
  const std::vector<std::pair<std::string, Strides>> patterns = {
      {"transposed", {60, 20, 1, 4}},    {"column_major", {1, 2, 6, 24}},
      {"channels_last", {60, 1, 15, 3}}, {"padded", {96, 32, 8, 1}},
      {"stepped", {120, 40, 10, 2}},     {"flipped", {-60, -20, -5, -1}},
      {"broadcast", {0, 20, 5, 1}},      {"1x-2x0x7", {1, -2, 0, 7}}};
  for (const auto& [name, strides] : patterns) {
    EXPECT_EQ(parse_case("elu_bw shape=2x3x4x5 x.strides=" + name).inputs[1]->geometry.strides(),
              strides)
        << name;
  }
}

TEST(Case, OneThatCannotExistIsInvalidWithTheReason) {
  EXPECT_THAT(why_invalid("elu_bw shape=416x32 layout=tile shard=32x32 grid=3x3"),
              testing::AllOf(HasSubstr("13 shards"), HasSubstr("9 cores")));
  EXPECT_THAT(why_invalid("elu_bw dtype=bfp8 layout=row_major"), HasSubstr("tile layout"));
  EXPECT_THAT(why_invalid("elu_bw layout=tile strides=padded"), HasSubstr("strides exist only"));
  EXPECT_THAT(why_invalid("elu_bw out.strides=broadcast"), HasSubstr("overlap"));
  EXPECT_THAT(why_invalid("celu_bw alpha=0"), HasSubstr("alpha must not be zero"));
  EXPECT_THAT(why_invalid("elu_bw low=2 high=1"), HasSubstr("rising range"));
  EXPECT_THAT(why_invalid("elu_bw shape=4294967296x4294967296"), HasSubstr("limit"));
  EXPECT_THAT(why_invalid("elu_bw dtype=i32"), HasSubstr("not i32"));
}

TEST(Case, AMistakeNamesTheNearestWord) {
  EXPECT_THAT(refusal("elu_wb"), HasSubstr("did you mean 'elu_bw'"));
  EXPECT_THAT(refusal("elu_bw alhpa=1"), HasSubstr("did you mean 'alpha'"));
  EXPECT_THAT(refusal("elu_bw gard.dtype=f32"), HasSubstr("did you mean 'grad.dtype'"));
  EXPECT_THAT(refusal("elu_bw shard=hieght"), HasSubstr("did you mean 'height'"));
  EXPECT_THAT(refusal("elu_bw input=unifrom"), HasSubstr("did you mean 'uniform'"));
  EXPECT_THAT(refusal("elu_bw alpha=1,5"), HasSubstr("alpha: '1,5' is not a number"));
  EXPECT_THAT(refusal("elu_bw seed=1 seed=2"), HasSubstr("seed is given twice"));
  EXPECT_THAT(refusal("elu_bw shape"), HasSubstr("expected key=value"));
  EXPECT_THAT(refusal("elu_bw shape="), HasSubstr("shape: the value is missing"));
  EXPECT_THAT(refusal("elu_bw shape=[4,5"), HasSubstr("not closed"));
  EXPECT_THAT(refusal("shape=4"), HasSubstr("starts with its operator"));
  EXPECT_THAT(refusal("elu_bw x.input=missing.npy"), HasSubstr("cannot read missing.npy"));
  EXPECT_THAT(refusal("elu_bw " + std::string(70000, 'x')), HasSubstr("limit"));
}

TEST(CaseLines, MeanTheSameInAnyOrderLetterCaseAndSpacing) {
  std::mt19937 random(1);
  for (const auto& op : built_in().all()) {
    const std::vector<DefaultSuite> suites = op->sweep_space().suites;
    for (int trial = 0; trial < 6; ++trial) {
      Settings settings;
      for (const auto& [key, values] : suites[random() % suites.size()].axes) {
        settings.emplace_back(key, values[random() % values.size()]);
      }
      const std::string line = make_case(*op, settings).line;
      ASSERT_EQ(parse_case(line).line, line);

      std::ranges::shuffle(settings, random);
      const auto gap = [&] { return std::array{" ", "\t", "  ", "\u00A0"}[random() % 4]; };
      std::string typed = gap() + op->name();
      for (const auto& [key, value] : settings) {
        typed += gap() + key + (random() % 2 == 0 ? "=" : " = ") + value;
      }
      for (char& c : typed) c = random() % 3 == 0 && c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
      ASSERT_EQ(parse_case(typed + "\r\n").line, line) << typed;
    }
  }
}

}  // namespace
}  // namespace opsweep
