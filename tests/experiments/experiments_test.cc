// Faults are planted in the native kernels. The sweeps are coarse, so that only experiments can
// find the exact triggers.

#include "experiments/experiments.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "report/cause_text.h"
#include "shrink/shrink.h"
#include "store/recorded_run.h"
#include "testing/built_in.h"
#include "testing/meddling_backend.h"

namespace opsweep {
namespace {

using Lines = std::vector<std::string>;
using testing::HasSubstr;

struct Spot {
  const Call& call;
  const Tensor& input;
  std::int64_t position;
  std::int64_t width;
  float x;
  float right;

  [[nodiscard]] std::int64_t column() const { return position % width; }
  [[nodiscard]] float spoilt_if(bool is_wrong) const { return is_wrong ? right * 1.5F + 1 : right; }
};
using Spoil = std::function<float(const Spot&)>;

test::Meddling spoiling(Spoil spoil) {
  return [spoil = std::move(spoil)](const Call& call) {
    const Tensor& input = call.inputs[call.signature->lead()].value();
    const Tensor& output = call.outputs[0].value();
    const std::vector<float> x = input.values();
    std::vector<float> values = output.values();
    const std::int64_t width = output.geometry().matrix().width;
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = spoil({call, input, i, width, x[i], values[i]});
    output.write(0, values);
  };
}

// Each target is crossed with the axes.
Lines crossed(const Lines& targets, const Lines& axes) {
  PlanRequest request{.targets = targets};
  std::ranges::transform(axes, std::back_inserter(request.overrides), parse_override);
  Lines lines;
  for_each_distinct_case(Plan(request), [&](const std::string& line) { lines.push_back(line); });
  return lines;
}

Lines coarse_sweep(const std::string& op) {
  const std::string dtypes = "dtype=f32,f16,bf16";
  Lines lines = crossed({op + " input=normal"},
                        {dtypes,
                         "shape=5,63,67,256,3x33,32x32,5x1x7,40x100,3x4096,9x3000,300x301,"
                         "2x1x1x2x1x1x1x3x1x1x2x1x1x1x5x3"});
  for (const Lines& more : {crossed({op + " shape=256x256 input=patterns"}, {dtypes}),
                            crossed({op + " shape=1031 input=special"}, {dtypes}),
                            crossed({op + " shape=67"}, {dtypes, "input=0,nan,inf,max,1"}),
                            crossed({op + " shape=3x33x17 input=normal"},
                                    {"dtype=f32,bf16", "strides=transposed,padded,stepped"})}) {
    std::ranges::copy(more, std::back_inserter(lines));
  }
  return lines;
}

struct Explained {
  std::vector<Cause> causes;
  std::vector<Result> experiments;
  std::int64_t failures = 0;
  std::int64_t passes = 0;
};

Explained explain(const Lines& lines, test::Meddling meddle,
                  std::int64_t most = kUsualExperiments) {
  const auto runner = run_in_process(
      std::make_unique<test::MeddlingBackend>(std::move(meddle), Abilities{true, true, true, true}),
      built_in());
  CauseFinder finder(built_in());
  Explained explained;
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    const Result result{lines[i], run_one_job(*runner, {.line = lines[i]}, {})};
    explained.failures += result.verdict.status == Status::fail ? 1 : 0;
    explained.passes += result.verdict.status == Status::pass ? 1 : 0;
    finder.add(i + 1, result);
  }
  explained.experiments = run_experiments(finder, *runner, {.most = most}).results;
  explained.causes = finder.causes([] {});
  return explained;
}

std::set<std::string> terms_of(const Cause& cause) {
  std::set<std::string> texts;
  for (const Term& term : cause.condition.terms()) texts.insert(term.to_string());
  return texts;
}

std::string text_of(const Explained& explained) {
  return format_causes(explained.causes, explained.causes.size(), std::nullopt);
}

struct Planted {
  std::string name;
  std::string op;
  std::set<std::string> trigger;
  Spoil spoil;
};

std::ostream& operator<<(std::ostream& out, const Planted& planted) { return out << planted.name; }

bool is_bf16(const Spot& spot) { return spot.input.dtype() == DType::bf16; }

const std::vector<Planted>& planted_faults() {
  using S = const Spot&;
  static const std::vector<Planted> faults{
      {"OneBlockARow",
       "tanh",
       {"width > 1024"},
       [](S s) { return s.spoilt_if(s.column() >= 1024); }},
      {"OddLimit", "tanh", {"width > 1500"}, [](S s) { return s.spoilt_if(s.column() >= 1500); }},
      {"RowTail",
       "tanh",
       {"width % 16 != 0"},
       [](S s) { return s.spoilt_if(s.column() >= s.width / 16 * 16); }},
      {"VectorTail",
       "tanh",
       {"elements % 8 != 0"},
       [](S s) { return s.spoilt_if(s.position >= s.input.size() / 8 * 8); }},
      {"AlignedPath",
       "tanh",
       {"width % 128 = 0"},
       [](S s) { return s.spoilt_if(s.width % 128 == 0); }},
      {"ShortGrid",
       "tanh",
       {"elements > 16384"},
       [](S s) { return s.spoilt_if(s.position >= 16384); }},
      {"OneDtype", "tanh", {"dtype = bf16"}, [](S s) { return s.spoilt_if(is_bf16(s)); }},
      {"DtypeAndWidth",
       "tanh",
       {"dtype = bf16", "width > 512"},
       [](S s) { return s.spoilt_if(is_bf16(s) && s.column() >= 512); }},
      {"RemainderPastALimit",
       "tanh",
       {"width > 256", "width % 16 != 0"},
       [](S s) { return s.spoilt_if(s.width > 256 && s.column() >= s.width / 16 * 16); }},
      {"LargeValues",
       "exp",
       {"x >= 60"},
       [](S s) { return s.x >= 60 ? s.right * 1.05F : s.right; }},
      {"SmallValues",
       "erf",
       {"abs(x) < 0.001"},
       [](S s) { return std::abs(s.x) < 0.001F ? s.x : s.right; }},
      {"OneSegment",
       "sin",
       {"x >= 2", "x < 2.5"},
       [](S s) { return s.spoilt_if(s.x >= 2 && s.x < 2.5F); }},
      {"NanLost", "tanh", {"x = nan"}, [](S s) { return std::isnan(s.x) ? 0 : s.right; }},
      {"DtypeAndValues", "atan", {"dtype = bf16", "x < -32"}, [](S s) {
         return s.spoilt_if(is_bf16(s) && s.x < -32);
       }}};
  return faults;
}

class Trigger : public testing::TestWithParam<Planted> {};

TEST_P(Trigger, IsTheOnlyCauseAndIsConfirmed) {
  const Explained found = explain(coarse_sweep(GetParam().op), spoiling(GetParam().spoil));
  ASSERT_EQ(found.causes.size(), 1) << text_of(found);
  const Cause& cause = found.causes[0];
  EXPECT_EQ(terms_of(cause), GetParam().trigger) << text_of(found);
  EXPECT_TRUE(cause.is_confirmed) << text_of(found);
  EXPECT_THAT(text_of(found), HasSubstr("Confirmed: "));
  EXPECT_EQ(cause.count(), found.failures);
  EXPECT_EQ(cause.matching.failed, found.failures);
  EXPECT_LE(cause.matching.passed + cause.others.passed, found.passes);
  EXPECT_LE(parse_case(cause.example).problem.dims.size(), 2) << cause.example;
}

INSTANTIATE_TEST_SUITE_P(Experiments, Trigger, testing::ValuesIn(planted_faults()),
                         testing::PrintToStringParamName());

TEST(Experiments, AreBoundedAndNeverRepeatACase) {
  const Lines lines = coarse_sweep("tanh");
  for (const std::int64_t most : {0, 2, 200}) {
    const Explained found = explain(lines, spoiling(planted_faults()[0].spoil), most);
    EXPECT_LE(std::ssize(found.experiments), most);
    EXPECT_EQ(found.causes.at(0).is_confirmed, most == 200) << text_of(found);
    EXPECT_EQ(text_of(found).find("Not confirmed") == std::string::npos, most == 200);
    std::set<std::string> distinct(lines.begin(), lines.end());
    for (const Result& result : found.experiments) {
      EXPECT_TRUE(distinct.insert(result.line).second) << result.line;
      EXPECT_EQ(parse_case(result.line).line, result.line);
    }
  }
}

TEST(Experiments, FindTheTriggerOfALoneCase) {
  const Explained found = explain(crossed({"tanh shape=4x3x2000 dtype=f16 strides=padded"}, {}),
                                  spoiling(planted_faults()[0].spoil));
  EXPECT_EQ(found.causes.at(0).when(), "width > 1024") << text_of(found);
}

TEST(Experiments, AreNotMisledByPassesThatAreLuck) {
  // Half of the results in the tail are zero anyway.
  Lines lines = coarse_sweep("relu");
  std::ranges::copy(
      crossed({"relu input=normal"},
              {"shape=9,17,33,65,129,130,257,1025,3x11,48,64,96,128,512", "dtype=f32,bf16"}),
      std::back_inserter(lines));
  const Explained found =
      explain(lines, spoiling([](const Spot& spot) {
                return spot.position < spot.input.size() / 4 * 4 ? spot.right : 0;
              }));
  ASSERT_EQ(found.causes.size(), 1) << text_of(found);
  EXPECT_EQ(found.causes[0].when(), "elements % 4 != 0") << text_of(found);
}

TEST(Experiments, BisectAnAttribute) {
  const Lines lines =
      crossed({"elu input=normal"}, {"alpha=0.5,1,2,7,9", "shape=67,8x33,32x32", "dtype=f32,bf16"});
  for (const double limit : {4.0, 0.75}) {
    const Explained found =
        explain(lines, spoiling([=](const Spot& spot) {
                  return spot.spoilt_if(number(spot.call.attributes, "alpha") > limit);
                }));
    EXPECT_EQ(found.causes.at(0).when(), fmt::format("alpha > {}", limit)) << text_of(found);
  }
}

TEST(Experiments, TellARangeOfValuesFromALimitInOneKernel) {
  const Explained found =
      explain(coarse_sweep("exp"), spoiling([](const Spot& spot) {
                return spot.x >= 60 ? spot.right * 1.05F : spot.spoilt_if(spot.column() >= 2048);
              }));
  std::set<std::string> whens;
  for (const Cause& cause : found.causes) whens.insert(cause.when());
  EXPECT_THAT(whens, testing::ElementsAre("width > 2048", "x >= 60")) << text_of(found);
}

// As TT-NN does, it keeps alpha * exp(x) in x's own type for every element, before it selects.
void select_after_rounding(const Call& call) {
  const Tensor& input = call.inputs[1].value();
  if (!is_block_float(input.dtype())) return;
  const auto alpha = static_cast<float>(number(call.attributes, "alpha"));
  const std::vector<float> grad = call.inputs[0]->values();
  const std::vector<float> x = input.values();
  std::vector<float> branch(x.size());
  for (std::size_t i = 0; i < x.size(); ++i)
    branch[i] = grad[i] * alpha * std::exp(std::min(x[i], 60.0F));
  const Tensor stored(input.geometry());
  stored.write(0, branch);
  branch = stored.values();
  for (std::size_t i = 0; i < x.size(); ++i) branch[i] = x[i] > 0 ? grad[i] : branch[i];
  call.outputs[0]->write(0, branch);
}

TEST(Experiments, BlameTheDtypeForASharedExponent) {
  Lines lines;
  // As in a part of a drawn sweep, each case has an alpha of its own, and one alone is not bfp8.
  for (int i = 0; i < 12; ++i) {
    lines.push_back(parse_case(fmt::format("elu_bw shape={}x64 layout=tile dtype={} alpha={} "
                                           "low=-100 high=100",
                                           32 * (1 + i % 3), i % 4 == 0 ? "bf16" : "bfp8",
                                           i % 4 == 0 ? 8.6875 : 0.5 + i * 0.75))
                        .line);
  }
  const Explained found = explain(lines, select_after_rounding);
  ASSERT_EQ(found.causes.size(), 1) << text_of(found);
  EXPECT_THAT(found.causes[0].when(), testing::AnyOf("dtype = bfp8", "x.dtype = bfp8"))
      << text_of(found);
  EXPECT_TRUE(found.causes[0].is_confirmed) << text_of(found);
}

void truncate_bf16(const Call& call) {
  const Tensor& output = call.outputs[0].value();
  if (output.dtype() != DType::bf16) return;
  const Operands wide{Tensor(Geometry(output.shape(), DType::f32))};
  compute(call.signature->name, call.inputs, wide, call.attributes);
  std::vector<float> values = wide[0]->values();
  for (float& value : values) {
    if (!std::isnan(value))
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFF0000);
  }
  output.write(0, values);
}

TEST(Hypotheses, OfTruncationStandAlone) {
  for (const char* op : {"gelu", "gelu_bw"}) {
    const Lines lines = crossed({fmt::format("{} seed=1", op)},
                                {"dtype=f32,bf16", "approximate=tanh,none",
                                 "shape=33x65,3x67x129,256x256", "input=normal,near_one,moderate"});
    const Explained found = explain(lines, truncate_bf16);
    ASSERT_FALSE(found.causes.empty());
    EXPECT_THAT(found.causes[0].when(), HasSubstr("dtype = bf16")) << text_of(found);
    EXPECT_THAT(found.causes[0].when(), testing::Not(HasSubstr("elements"))) << text_of(found);
    for (const Cause& cause : found.causes) {
      std::vector<std::string> labels;
      for (const Clue& clue : cause.clues) {
        if (clue.topic == Topic::hypothesis) labels.push_back(clue.label);
      }
      EXPECT_THAT(labels, testing::ElementsAre("truncation")) << text_of(found);
    }
  }
}

}  // namespace
}  // namespace opsweep
