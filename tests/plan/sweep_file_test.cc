#include "plan/sweep_file.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "case/case.h"
#include "plan/draws.h"
#include "plan/plan.h"
#include "testing/built_in.h"
#include "testing/errors.h"
#include "testing/temporary_folder.h"

namespace opsweep {
namespace {

using Lines = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;

Lines cases_of(const std::string& text, PlanRequest request = {}) {
  const test::TemporaryFolder folder;
  request.targets = {folder.write("s.toml", text)};
  Lines lines;
  Plan(request).for_each_case([&](const std::string& line) { lines.push_back(line); });
  return lines;
}

std::string file_refusal(const std::string& text, const PlanRequest& request = {}) {
  return test::error_from([&] { cases_of(text, request); });
}

TEST(SweepFile, AxesMultiplyInWrittenOrder) {
  EXPECT_THAT(cases_of(R"(op = "floor_bw"
                          shape = ["3", [4, 5]]
                          grad.dtype = ["f32", "half"])"),
              ElementsAre("floor_bw shape=3 dtype=f32 input=uniform",
                          "floor_bw shape=3 dtype=f32 grad.dtype=f16 input=uniform",
                          "floor_bw shape=4x5 dtype=f32 input=uniform",
                          "floor_bw shape=4x5 dtype=f32 grad.dtype=f16 input=uniform"));
}

TEST(SweepFile, ReadsFilesAsPeopleSaveThem) {
  const Lines clean = cases_of("op = \"elu_bw\"\ndtype = [\"bf16\"]\nx.layout = \"tile\"\n");
  EXPECT_EQ(
      cases_of("\xEF\xBB\xBFOps=['ELU_BW ']\r\n\r\n DType = 'BFloat16' # c\r\n\"x.layout\"='Tile'"),
      clean);
  EXPECT_EQ(cases_of("op = 'elu_bw'\ndtype = 'bf16'\nx = { layout = 'tile' }"), clean);
}

constexpr const char* kSuites = R"(
  shape = "2"
  alpha = [2, 3]
  [suite.quick]
  op = ["elu_bw", "floor_bw"]
  [suite.slow]
  default = false
  op = "round_bw"
  shape = "9"
  cases = ["celu_bw shape=1"]
)";

TEST(SweepFile, SuitesShareKeysAndCanBeChosen) {
  EXPECT_THAT(cases_of(kSuites), ElementsAre("elu_bw shape=2 dtype=f32 alpha=2 input=uniform",
                                             "elu_bw shape=2 dtype=f32 alpha=3 input=uniform",
                                             "floor_bw shape=2 dtype=f32 input=uniform"));
  EXPECT_THAT(cases_of(kSuites, {.suites = {"slow"}}),
              ElementsAre("celu_bw shape=1 dtype=f32 alpha=1 input=uniform",
                          "round_bw shape=9 dtype=f32 input=uniform"));
  EXPECT_THAT(file_refusal(kSuites, {.suites = {"solw"}}), HasSubstr("did you mean 'slow'"));
}

TEST(SweepFile, AnOverrideReplacesAnAxisForEveryOperand) {
  EXPECT_THAT(
      cases_of("op = 'floor_bw'\nx.dtype = ['f16', 'bf16']\nshape = {integers = [1, 9]}\nrank = 2",
               {.overrides = {parse_override("dtype=f32"), parse_override("shape=[2,3],4")}}),
      ElementsAre("floor_bw shape=2x3 dtype=f32 input=uniform",
                  "floor_bw shape=4 dtype=f32 input=uniform"));
  EXPECT_THAT(file_refusal("op = 'floor_bw'", {.overrides = {{"alpha", {"1"}}}}),
              HasSubstr("--set: unknown key 'alpha'"));
}

TEST(SweepFile, OverridesOfOneKeyAddUpAndKnowAliases) {
  EXPECT_THAT(cases_of("op = 'floor_bw'\nshape = '2x3x4'\nstrides = 'padded'",
                       {.overrides = {{"layout", {"nchw"}}, {"Layout", {"nhwc"}}}}),
              ElementsAre("floor_bw shape=2x3x4 dtype=f32 input=uniform",
                          "floor_bw shape=2x3x4 dtype=f32 strides=channels_last input=uniform"));
  EXPECT_THAT(file_refusal("op = 'floor_bw'", {.overrides = {{"rank", {"2"}}}}),
              HasSubstr("rank needs"));
  EXPECT_THAT(file_refusal("draws = 5\n[suite.a]\nop = 'floor_bw'"), HasSubstr("no key is drawn"));
}

TEST(SweepFile, DrawsAreSeededDistinctAndShared) {
  const std::string text = R"(op = "elu_bw"
                              draws = 9
                              draw_per = "layout"
                              layout = "tile"
                              shape = { integers = [1, 3] }
                              rank = 2
                              dtype = ["f32", "bf16"]
                           )";
  const Lines lines = cases_of(text);
  std::map<Shape, int> uses;
  for (const std::string& line : lines) ++uses[parse_case(line).inputs[0]->geometry.shape()];
  EXPECT_EQ(uses.size(), 9U);
  for (const auto& [shape, count] : uses) EXPECT_EQ(count, 2);
  EXPECT_EQ(cases_of(text), lines);
  EXPECT_NE(cases_of(text + "draw_seed = 1"), lines);
}

TEST(SweepFile, ShardedShapesTakeEveryFactorisationAlike) {
  const Generator generator = sharded_shape_generator(12, 12);
  Dice dice(3);
  std::map<std::string, int> counts;
  for (int i = 0; i < 9000; ++i) {
    ++counts[generator(dice, {{"rank", "3"}, {"shard", "width"}, {"grid", "2x3"}})];
  }
  EXPECT_EQ(counts.size(), 18U);
  EXPECT_TRUE(counts.contains("2x96x384"));
  // 500 expected, with a deviation of 22.
  for (const auto& [shape, count] : counts) EXPECT_NEAR(count, 500, 100) << shape;
}

TEST(SweepFile, AMistakeNamesTheLineAndTheNearestWord) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"\nop = 'elu_wb'", "s.toml:2: unknown operator 'elu_wb'; did you mean 'elu_bw'?"},
      {"op = 'elu_bw'\n\ndtpye = 'f32'", "s.toml:3: unknown key 'dtpye'; did you mean 'dtype'?"},
      {"op = 'elu_bw'\ndtype = [\n'f32',\n'bf61']",
       "s.toml:4: dtype: unknown dtype 'bf61'; did you mean 'bf16'?"},
      {"alhpa = 1\n[suite.a]\nop = 'elu_bw'",
       "s.toml:1: unknown key 'alhpa'; did you mean 'alpha'?"},
      {"op = 'elu_bw'\n[suite.a]\ndarws = 2",
       "s.toml:3: unknown key 'darws'; did you mean 'draws'?"},
      {"op = 'elu_bw'\nalpha = { unifrom = [1, 2] }",
       "s.toml:2: unknown draw 'unifrom'; did you mean 'uniform'?"},
      {"op = 'elu_bw'\nalpha = { uniform = [2, 1] }", "s.toml:2: the range falls"},
      {"op = 'elu_bw'\nshape = [2, 3]", "s.toml:2: shape could be one value or several"},
      {"op = 'elu_bw'\nshape = []", "s.toml:2: the list is empty"},
      {"op = 'elu_bw'\nrank = 2", "s.toml:2: rank needs a drawn shape"},
      {"op = 'elu_bw'\ndraws = 5", "draws is set, but no key is drawn"},
      {"op = 'elu_bw'\nshape = { tiles_per_core = [1, 2] }",
       "s.toml:2: this shape is drawn from 'rank'"},
      {"op = 'elu_bw'\nseed = 1\nSeed = 2", "s.toml:3: seed is given twice"},
      {"cases = ['elu_bw',\n 'elu_bw alpha=x']", "s.toml:2: alpha: 'x' is not a number"},
      {"operator = 'elu_bw'", "s.toml:1: unknown key 'operator'; did you mean 'op'?"},
      {"", "no operator is named"},
      {"op = 'elu_bw'\ndtype = bf16", "s.toml:2: "},
      {"format = 2\nop = 'elu_bw'", "later format"},
      {"op = '*'\ndraws = 9000000\nseed = { integers = [0, 9] }",
       "past the limit of 10000000 cases"}};
  for (const auto& [text, message] : mistakes) EXPECT_THAT(file_refusal(text), HasSubstr(message));
}

TEST(ShardedBackward, HasTheUpstreamSizesWithEveryCaseDistinctAndValid) {
  std::map<std::string, std::set<std::string>> lines;
  int unaligned = 0;
  Plan({{OPSWEEP_SWEEPS "/sharded_backward.toml"}}).for_each_case([&](const std::string& line) {
    const Case subject = parse_case(line);
    ASSERT_EQ(subject.invalid, std::nullopt) << line;
    lines[subject.op->name()].insert(line);
    const Geometry& x = subject.inputs[1]->geometry;
    const Grid grid = x.placement().grid;
    EXPECT_TRUE(x.is_tiled() && x.placement().is_sharded() && grid.x <= 8 && grid.y <= 8) << line;
    EXPECT_LE(x.size(), 20 * kTileElements * grid.x * grid.y) << line;
    unaligned += x.matrix().height % kTileSide == 0 ? 0 : 1;
  });
  EXPECT_EQ(lines.size(), 4U);
  for (const auto& [op, distinct] : lines) EXPECT_EQ(distinct.size(), 1536U) << op;
  EXPECT_GT(unaligned, 400);
}

}  // namespace
}  // namespace opsweep
