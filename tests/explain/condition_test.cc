#include "explain/condition.h"

#include <gmock/gmock.h>

#include <random>

#include "explain/fact_table.h"
#include "explain/parse_condition.h"
#include "plan/plan.h"
#include "support/files.h"
#include "testing/errors.h"

namespace opsweep {
namespace {

bool holds_for(std::string_view condition, std::string_view line) {
  return parse_condition(condition).holds(CaseFacts(parse_case(line).line, built_in()));
}

TEST(Facts, FillInDefaultsAndDeriveTheRest) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> table{
      {"elu_bw",
       {"op = elu_bw", "shape = 256x256", "alpha = 1", "dtype = f32", "dx.dtype = float32",
        "seed = 0", "repeat = 1", "padding = poison", "outputs = dx", "low = -20",
        "input = uniform", "contiguous = yes", "elements = 65536", "bytes = 262144",
        "not grid = 8x8", "not grid != 8x8", "not shards >= 0", "not eps != 0"}},
      {"elu_bw shape=1x2x112x448 dtype=bf16 layout=tile shard=block grid=7x7",
       {"rank = 4", "unit_dims = 1", "batch = 2", "height = 112", "width = 448", "dim1 = 2",
        "largest_dim = 448", "logical_height = 224", "padded_height = 256", "tiles = 112",
        "cores = 49", "shards = 28", "shard_height = 64", "shard_width = 64", "shards < cores",
        "padded_height % shard_height = 0", "row_bytes = 896", "shard = block",
        "not contiguous = no"}},
      {"elu_bw shape=5x3 shard=interleaved banks=3", {"pages = 5", "pages % banks = 2"}},
      {"elu_bw shape=3x4 grad.strides=flipped out.dtype=f16",
       {"contiguous = yes", "in.contiguous = no", "not out.contiguous = no", "any.dtype = f16",
        "not in.dtype = f16", "grad.least_stride = -4", "grad.strides != x.strides",
        "grad.placement != placement", "width > height", "width != height"}},
      {"elu_bw shape=scalar input=nan grad.input=[1,-0]",
       {"rank = 0", "width = 1", "input = NaN", "grad.input = [1, -0]", "grad.input != [1,0]"}},
      {"lerp_bw weight=tensor outputs=da",
       {"weight = tensor", "db.present = no", "da.present = yes"}},
      {"lerp_bw weight=0.25", {"weight < 0.3", "weight.present = no", "op = *_bw", "op != e*"}},
      {"batch_norm_train shape=4x3x5 param.dtype=f16 saved=yes",
       {"mode = spatial", "activation = none", "min_val = unset", "not min_val < 1", "saved = true",
        "running = no", "reduction = 20", "scale.elements = 3", "param.dtype = f16", "eps = 1e-5"}},
      {"eigh shape=4x4 scale=tiny input=wilkinson+glued",
       {"scale = tiny", "scale < 1e-30", "scale > 1e-40", "scale != eps", "input = *glued*",
        "uplo = l", "w.rank = 1", "first = unset"}},
      {"all_gather shape=2x31 mesh=2x4 cluster_axis=1 dim=-1",
       {"mesh = 2x4", "mesh_size = 8", "group_size = 4", "dim_size = 31", "dims_after = 0",
        "y.width = 124"}},
      {"conv2d C=4 K=8 H=9 W=11 groups=4 stride=2x3 padding=0x1",
       {"stride_h = 2", "stride_w = 3", "not stride_d >= 0", "padding_h < padding_w", "groups = C",
        "stride = 2x3", "matrix_elements = 99"}},
      {"sum shape=3x5x7x9 dim=2x0", {"dim_size = 21", "dims_after = 1", "dims_between = 1"}},
      {"cross_entropy reduction=sum",
       {"reduction = sum", "reduction != mean", "not reduction > 0"}},
  };
  for (const auto& [line, conditions] : table) {
    for (const std::string& condition : conditions) {
      EXPECT_TRUE(holds_for(condition, line)) << condition << " for " << line;
      EXPECT_FALSE(holds_for("not (" + condition + ")", line)) << condition;
    }
  }
}

TEST(Facts, OutliveAnInputFile) {
  const CaseFacts facts("elu_bw shape=3x4 dtype=f16 alpha=1 input=uniform grad.input=gone.npy",
                        built_in());
  EXPECT_TRUE(
      parse_condition("grad.input = gone.npy and elements = 12 and grad.dtype = f16").holds(facts));
}

TEST(Condition, BindsNotThenAndThenOr) {
  EXPECT_TRUE(holds_for("rank = 2 or rank = 3 and dtype = f16", "elu_bw"));
  EXPECT_FALSE(holds_for("(rank = 2 or rank = 3) and dtype = f16", "elu_bw"));
  EXPECT_FALSE(holds_for("not rank = 3 and dtype = f16", "elu_bw"));
  EXPECT_TRUE(holds_for("always", "elu_bw"));
}

TEST(Condition, TellsPowersOfTwo) {
  for (const int width : {0, 1, 2, 3, 64, 96, 4096, 4097}) {
    const std::string line = "relu shape=" + std::to_string(width);
    const bool is_power = width == 1 || width == 2 || width == 64 || width == 4096;
    EXPECT_EQ(holds_for("width = power_of_2", line), is_power) << width;
    EXPECT_EQ(holds_for("width != Power_of_2", line), !is_power) << width;
  }
  EXPECT_EQ(parse_condition("width != power_of_2").to_string(), "width != power_of_2");
}

TEST(Condition, IsReadAsPeopleTypeIt) {
  const std::string clean = "dtype in {bf16, f16} and width % 32 != 0 and alpha = 1.5";
  for (const char* typed :
       {"DTYPE IN (bfloat16,'F16')\r\n\tAND width%32!=0 And alpha==1.50",
        "dtype\u00A0in {bf16, f16} and width % 32\u00A0!= 0 and alpha = 1.5",
        " dtype in [bf16 , \"float16\"] and (width % 32 != 0) and alpha=15e-1 "}) {
    EXPECT_EQ(parse_condition(typed).to_string(), clean);
  }
}

TEST(Condition, NamesTheValuesOfAnInput) {
  const std::string clean = "x >= 60 or abs(grad) < 0.001 or b.value in {nan, -inf} or x = 0";
  for (const char* typed :
       {clean.c_str(), "X.value>=6e1 or ABS ( grad )<1e-3 or b.value in (NaN,-Inf) or x==0"}) {
    EXPECT_EQ(parse_condition(typed).to_string(), clean);
  }
  // These have always been the scalars that stand for an input.
  for (const char* scalar : {"b >= 60", "weight < 0.3", "scale < 1e-6", "mean > 0"})
    EXPECT_FALSE(parse_condition(scalar).names_elements()) << scalar;
  EXPECT_TRUE(holds_for("x >= 60 and not x >= 70", "exp"));
  EXPECT_FALSE(holds_for("x >= 60 and dtype = f16", "exp"));
}

TEST(Condition, NamesTheMistakeAndItsColumn) {
  const std::vector<std::pair<std::string, std::string>> table{
      {"", "column 1: expected a fact such as dtype, but the condition ends"},
      {"rank = 2 and widht > 1", "column 14: unknown fact 'widht'; did you mean 'width'?"},
      {"gard.dtype = f16", "unknown operand 'gard'; did you mean 'grad'?"},
      {"grad.dtyp = f16", "did you mean 'dtype'?"},
      {"dtype = bf61", "column 9: dtype: unknown dtype 'bf61'; did you mean 'bf16'?"},
      {"op = elu_wb", "did you mean 'elu_bw'?"},
      {"op = fft*", "no operator matches"},
      {"dtype < 3", "dtype is not a number"},
      {"scale < eps", "'eps' is not a number"},
      {"width % 0 = 1", "a divisor must be above zero"},
      {"width = 1.5", "is not a whole number"},
      {"rank 2", "column 6: expected =, !=, <, <=, >, >= or in, but found '2'"},
      {"rank = 2 width = 3", "expected 'and', 'or' or the end, but found 'width'"},
      {"(rank = 2", "expected 'and', 'or' or ')'"},
      {"rank in {2, 3", "expected ',' or '}'"},
      {"abs(z) < 1", "column 5: unknown input 'z'"},
      {"abs(x < 1", "expected ')'"},
      {"dx.value < 1", "unknown input 'dx'"},
      {"x % 2 = 0", "have no remainder"},
      {"x > width", "'width' is not a number"},
      {"rank in {}", "expected a value"},
      {"input = 'a", "the quote is not closed"},
      {"layout = nhwc", "write this as strides = channels_last"},
      {std::string(5000, '(') + "rank = 2", "past the limit of 32 levels"},
      {std::string(kLongestCondition + 1, ' '), "past the limit of 16384 bytes"},
  };
  for (const auto& entry : table) EXPECT_ERROR(Error, parse_condition(entry.first), entry.second);
}

const std::vector<std::string>& sample_terms() {
  static const std::vector<std::string> terms{"op != *_bw",
                                              "dtype not in {f16, bf16}",
                                              "width % 32 != 0",
                                              "shards < cores",
                                              "shard = height",
                                              "width = height",
                                              "pages % banks in {1, 2}",
                                              "scale <= 1e-06",
                                              "in.contiguous = no",
                                              "param.dtype != x.dtype",
                                              "grad.strides != x.strides",
                                              "alpha != 1",
                                              "da.present = no",
                                              "input = [1,-inf]",
                                              "x.input = \"my (1).npy\"",
                                              "elements >= 1000000"};
  return terms;
}

Condition random_condition(std::mt19937& random, int depth) {
  const auto form = static_cast<Condition::Form>(depth == 0 ? 3 : random() % 4);
  if (form == Condition::Form::term) {
    return parse_condition(sample_terms()[random() % sample_terms().size()]);
  }
  Condition whole{form};
  const std::size_t parts = form == Condition::Form::negation ? 1 : 2 + random() % 2;
  while (whole.parts.size() < parts) whole.parts.push_back(random_condition(random, depth - 1));
  return whole;
}

TEST(Condition, SurvivesPrintingAndParsing) {
  for (const std::string& term : sample_terms()) EXPECT_EQ(parse_condition(term).to_string(), term);
  std::mt19937 random(1);
  const CaseFacts facts(parse_case("elu_bw alpha=2").line, built_in());
  for (int trial = 0; trial < 200; ++trial) {
    const Condition condition = random_condition(random, 3);
    EXPECT_TRUE(parse_condition(condition.to_string()) == condition) << condition.to_string();
    const std::optional<bool> by_name = condition.holds_for_operator("elu_bw");
    EXPECT_EQ(by_name.value_or(condition.holds(facts)), condition.holds(facts))
        << condition.to_string();
  }
}

TEST(FactTable, AgreesWithTheFactsOfEachCase) {
  std::vector<Term> terms;
  for (const std::string& text : sample_terms()) terms.push_back(parse_condition(text).term);
  FactTable table(built_in());
  std::vector<std::vector<bool>> expected;
  int seen = 0;
  Plan({.targets = {"addcmul_bw", "elu_bw", "batch_norm_bw", "eigh"}})
      .for_each_case([&](const std::string& line) {
        if (++seen % 11 != 0) return;
        const CaseFacts facts(line, built_in());
        table.add(facts);
        expected.emplace_back();
        for (const Term& term : terms) expected.back().push_back(term.holds(facts));
      });
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const CaseSet cases = table.where(terms[t]);
    for (std::size_t row = 0; row < table.rows(); ++row) {
      ASSERT_EQ(cases.contains(row), expected[row][t]) << terms[t].to_string();
    }
  }
}

TEST(Facts, AreAllInTheManual) {
  const std::string manual = read_file(OPSWEEP_SWEEPS "/../docs/reference/explain.md", 1 << 20);
  for (const auto facts : {operand_facts(), whole_case_facts()}) {
    for (const OperandFact& fact : facts) {
      if (fact.meaning.empty()) continue;
      EXPECT_NE(manual.find("`" + std::string(fact.name) + "`"), std::string::npos) << fact.name;
    }
  }
}

}  // namespace
}  // namespace opsweep
