// An operator that exists only in this file, through the whole engine. This program is also the
// worker, so its main() replaces GoogleTest's.

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "case/case.h"
#include "explain/causes.h"
#include "judge/judge.h"
#include "report/support_table.h"
#include "shrink/shrink.h"
#include "store/recorded_run.h"
#include "store/store.h"
#include "support/files.h"
#include "support/shell.h"
#include "tensor/exact_values.h"
#include "testing/errors.h"
#include "testing/temporary_folder.h"
#include "workers/pool.h"

namespace opsweep::test {
namespace {

// docs/internals/architecture.md shows this class.
class GatherMatmul final : public Operator {
 public:
  GatherMatmul()
      : Operator({.name = "gather_matmul",
                  .summary = "table[rows] @ weight",
                  .dims = {{"V", 5}, {"M", 3}, {"K", 32, /*is_reduced=*/true}, {"N", 4}},
                  .inputs = {{.name = "table", .dims = {"V", "K"}},
                             {.name = "rows", .role = Role::index, .dims = {"M"}, .indexes = "V"},
                             {.name = "weight", .dims = {"K", "N"}}},
                  .outputs = {{.name = "y", .dims = {"M", "N"}}}}) {}

  void expect(const Call& call, Judge& judge) const override {
    const std::vector<float> table = call.inputs[0].value().values();
    const std::vector<float> weight = call.inputs[2].value().values();
    std::vector<ExactValue> rows(call.inputs[1].value().size());
    read_exact(call.inputs[1].value(), 0, rows);
    const std::int64_t depth = call.inputs[2].value().shape()[0];
    const std::int64_t width = call.inputs[2].value().shape()[1];
    OutputJudge& y = *judge.output(0);
    const FloatFormat format = float_format(y.tensor().dtype());

    for (std::int64_t m = 0; m < std::ssize(rows); ++m) {
      const auto row = static_cast<std::int64_t>(rows[m].real());
      std::vector<double> sums(width);
      std::vector<double> bounds(width);
      for (std::int64_t n = 0; n < width; ++n) {
        double magnitude = 0;
        for (std::int64_t k = 0; k < depth; ++k) {
          const double term = double{table[row * depth + k]} * weight[k * width + n];
          sums[n] += term;
          magnitude += std::abs(term);
        }
        // A term is rounded at most K times in f32, and the sum once more to the output's type.
        bounds[n] = static_cast<double>(depth) * 0x1p-24 * magnitude + format.ulp(sums[n]);
      }
      y.expect(m * width, sums, bounds);
    }
  }
};

// It takes K in whole steps, so any step but 1 drops a tail.
class SteppedMatmul final : public Backend {
 public:
  explicit SteppedMatmul(std::int64_t step) : step_(step) {}

  [[nodiscard]] BackendInfo info() const override {
    return {.name = "stepped", .version = "1", .takes = {.strides = true}};
  }

  void check_support(const Call& call) override {
    if (call.inputs[0].value().dtype() == DType::f16) throw Unsupported("no f16 yet");
  }

  void run(const Call& call) override {
    const Tensor& y = call.outputs[0].value();
    const std::vector<float> table = call.inputs[0].value().values();
    const std::vector<float> weight = call.inputs[2].value().values();
    std::vector<ExactValue> rows(y.shape()[0]);
    read_exact(call.inputs[1].value(), 0, rows);
    const std::int64_t depth = call.inputs[0].value().shape()[1];
    const std::int64_t width = y.shape()[1];
    std::vector<ExactValue> results(y.size());
    for (std::int64_t i = 0; i < y.size(); ++i) {
      const auto row = static_cast<std::int64_t>(rows[i / width].real());
      for (std::int64_t k = 0; k < depth / step_ * step_; ++k) {
        results[i] += double{table.at(row * depth + k)} * weight[k * width + i % width];
      }
    }
    write_exact(y, 0, results);
  }

 private:
  std::int64_t step_;
};

constexpr const char* kWorkerFlag = "--worker";
constexpr const char* kForgetfulWorkerFlag = "--worker-without-the-operator";

void serve(bool has_operator) {
  serve_cases(
      [](const BackendSpec& spec) {
        return std::make_unique<SteppedMatmul>(std::stoi(spec.device));
      },
      [&](const Signature& signature, const std::string& /*body*/) {
        const bool is_known = has_operator && signature.name == "gather_matmul";
        return is_known ? std::make_shared<GatherMatmul>() : nullptr;
      });
}

std::string text_in(const std::string& path) { return read_file(path, 1 << 24); }

enum class Where : std::uint8_t { in_process, in_workers };

class AddedOperator : public testing::TestWithParam<Where> {
 protected:
  AddedOperator() { operators_.add(std::make_shared<GatherMatmul>()); }

  [[nodiscard]] std::unique_ptr<Runner> workers(int step, const char* flag) const {
    return start_workers({.commands = {.native = {"/proc/self/exe", flag}},
                          .backend = {"cpu", std::to_string(step)},
                          .operators = operators_,
                          .jobs = 2});
  }

  [[nodiscard]] std::unique_ptr<Runner> runner(int step) const {
    if (GetParam() == Where::in_workers) return workers(step, kWorkerFlag);
    return run_in_process(std::make_unique<SteppedMatmul>(step), operators_);
  }

  // The default sweep, which is stored as run 1.
  [[nodiscard]] std::vector<Result> sweep(int step, std::vector<std::string> suites = {}) const {
    std::vector<Result> results;
    run_and_record(
        Plan({.targets = {"gather_mat*"},
              .suites = std::move(suites),
              .max_elements = 4500,
              .operators = operators_}),
        *runner(step), {}, {.database = database_}, [](const RunStart& /*start*/) {},
        [&](const Result& result) { results.push_back(result); });
    return results;
  }

  // The opsweep command was built without this file.
  [[nodiscard]] std::string command(const std::string& arguments, int status = 0) const {
    const std::string output = folder_.path("output");
    const std::string line = shell_word(OPSWEEP_COMMAND) + " " + arguments + " --db " +
                             shell_word(database_) + " >" + shell_word(output) + " 2>&1";
    const int ending = std::system(line.c_str());  // NOLINT(bugprone-command-processor): quoted
    EXPECT_TRUE(WIFEXITED(ending) && WEXITSTATUS(ending) == status) << text_in(output);
    return text_in(output);
  }

  Registry operators_;
  TemporaryFolder folder_;
  std::string database_ = folder_.path("results.db");
};

TEST_P(AddedOperator, GetsASweepThatASoundKernelPasses) {
  std::map<std::string, std::set<std::int64_t>> extents;
  for (const Result& result : sweep(1)) {
    const Case subject = parse_case(result.line, operators_);
    if (result.line.find(" V=0 ") != std::string::npos) {
      EXPECT_EQ(result.verdict.reason, "gather_matmul: rows indexes V, which is empty");
      continue;
    }
    const bool is_declined = subject.inputs.at(0).value().geometry.dtype() == DType::f16;
    EXPECT_EQ(result.verdict.status, is_declined ? Status::unsupported : Status::pass)
        << result.line << ": " << result.verdict.reason;
    for (const Dim& dim : subject.problem.dims) extents[dim.name].insert(dim.extent);
  }
  for (const char* dim : {"V", "M", "K", "N"}) {
    EXPECT_THAT(extents[dim], testing::IsSupersetOf({1, 31, 32, 33, 129})) << dim;
  }
}

TEST_P(AddedOperator, GetsACauseThatNamesTheDimension) {
  CauseFinder finder(operators_);
  std::int64_t position = 0;
  for (const Result& result : sweep(16, {"shapes"})) finder.add(++position, result);
  const std::vector<Cause> causes = finder.causes([] {});
  ASSERT_EQ(causes.size(), 1);
  EXPECT_EQ(causes[0].when(), "K % 16 != 0");
  EXPECT_EQ(causes[0].fit, Fit::exact);
}

TEST_P(AddedOperator, GetsAShrunkCase) {
  const Shrunk shrunk = shrink_case("gather_matmul V=40 M=9 K=100 N=33 dtype=bf16 strides=padded",
                                    operators_, [&] { return runner(16); }, {});
  EXPECT_TRUE(shrunk.is_complete);
  EXPECT_EQ(shrunk.smallest.verdict.kind, Kind::value);
  EXPECT_EQ(shrunk.smallest.line, "gather_matmul V=1 M=1 K=1 N=1 dtype=f32 input=1 rows.input=0");
}

TEST_P(AddedOperator, GetsASupportTable) {
  SupportTable table;
  for (const Result& result : sweep(16)) table.add(result, operators_);
  std::map<std::string, Support> by_dtype;
  for (const SupportRow& row : table.rows(operators_.find("gather_matmul").signature())) {
    if (row.counts.cases() == 0) continue;
    for (const std::string& dtype : row.dtypes) by_dtype[dtype] = row.counts.support();
  }
  EXPECT_EQ(by_dtype, (std::map<std::string, Support>{{"f32", Support::partly_failing},
                                                      {"bf16", Support::partly_failing},
                                                      {"f16", Support::unsupported}}));
}

TEST_P(AddedOperator, IsReadFromTheDatabaseByABuildThatLacksIt) {
  using testing::HasSubstr;
  ASSERT_THAT(sweep(16), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(command("check 'gather_matmul K=1'", 2), HasSubstr("unknown operator"));

  EXPECT_EQ(nlohmann::json::parse(command("explain --format json")).at("when"), "K % 16 != 0");
  EXPECT_THAT(command("explain --draft"), HasSubstr("K % 16 != 0"));
  EXPECT_THAT(command("support --contracts"),
              testing::AllOf(HasSubstr("gather_matmul(table, rows, weight) -> y"),
                             HasSubstr("rows: indices along V"), HasSubstr("no f16 yet")));
  const std::string page = folder_.path("report.html");
  const std::string junit = folder_.path("report.xml");
  EXPECT_THAT(command("report --html " + shell_word(page) + " --junit " + shell_word(junit)),
              HasSubstr("Wrote"));
  EXPECT_THAT(text_in(page), HasSubstr("K % 16 != 0"));
  EXPECT_THAT(text_in(junit), HasSubstr("gather_matmul V=5 M=3 K=17 N=4"));
}

TEST_P(AddedOperator, KeepsItsSignatureWhenItsRunIsMerged) {
  ASSERT_THAT(sweep(16), testing::Not(testing::IsEmpty()));
  const std::string part = std::exchange(database_, folder_.path("merged.db"));
  EXPECT_THAT(command("merge " + shell_word(part), 1), testing::HasSubstr("failed"));
  EXPECT_THAT(command("explain"), testing::HasSubstr("when K % 16 != 0"));
}

INSTANTIATE_TEST_SUITE_P(Runners, AddedOperator,
                         testing::Values(Where::in_process, Where::in_workers));

using WorkerWithoutTheOperator = AddedOperator;

TEST_F(WorkerWithoutTheOperator, StopsTheRun) {
  EXPECT_ERROR(Error,
               run_one_job(*workers(1, kForgetfulWorkerFlag), {.line = "gather_matmul K=1"}, {}),
               "has the signature of gather_matmul, but cannot run its cases");
}

}  // namespace
}  // namespace opsweep::test

int main(int argc, char** argv) {
  using namespace opsweep::test;
  const std::string_view flag = argc == 2 ? argv[1] : "";
  if (flag == kWorkerFlag || flag == kForgetfulWorkerFlag) {
    serve(flag == kWorkerFlag);
    return 0;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
