#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "known/known_runner.h"
#include "shrink/shrink.h"
#include "testing/built_in.h"
#include "testing/errors.h"
#include "testing/meddling_backend.h"

namespace opsweep {
namespace {

constexpr const char* kHalfRule = R"([[rule]]
backend = "mine"
when = "dtype = f16"
reason = "it overflows"
)";

// Gives each case the same verdict.
class ConstantRunner final : public Runner {
 public:
  ConstantRunner(BackendInfo info, Verdict verdict)
      : info_(std::move(info)), verdict_(std::move(verdict)) {}

  [[nodiscard]] const BackendInfo& backend() const override { return info_; }
  void run(const CaseOptions& /*options*/, const JobSource& next,
           const VerdictSink& done) override {
    while (const std::optional<Job> job = next()) done(*job, verdict_);
  }

 private:
  BackendInfo info_;
  Verdict verdict_;
};

Verdict failure_by(Kind kind, std::optional<double> error = std::nullopt) {
  Verdict verdict = Verdict::failure(kind, "as planted");
  verdict.worst_error = error;
  return verdict;
}

Verdict pass_of(std::int64_t elements) {
  Verdict verdict;
  verdict.elements = elements;
  return verdict;
}

struct Ruling {
  std::string rules;
  Verdict verdict = failure_by(Kind::range);
  std::string line = "elu_bw dtype=f16";
  BackendInfo backend{"mine:gpu", "2.10.1+cpu"};
  std::string spec = "build/libmine.so:gpu";

  /// The verdict, and the reports.
  [[nodiscard]] std::pair<Verdict, std::string> outcome() const {
    KnownRunner runner(std::make_unique<ConstantRunner>(backend, verdict),
                       parse_known_rules(rules, "k.toml", built_in()), built_in(), spec,
                       Profile::standard);
    std::optional<Job> job = Job{1, parse_case(line).line};
    Verdict ruled;
    runner.run(
        {}, [&] { return std::exchange(job, std::nullopt); },
        [&](const Job& /*job*/, Verdict given) { ruled = std::move(given); });
    std::string reports;
    for (const RuleReport& report : runner.reports(true))
      reports += report.place + ": " + report.text + "\n";
    return {ruled, reports};
  }
};

TEST(KnownFailures, CoverOnlyWhatARuleSays) {
  using enum Status;
  const std::string rule = std::string(kHalfRule) + "kind = 'range'\n";
  const std::string skip = std::string(kHalfRule) + "skip = true\n";
  const std::vector<std::tuple<Ruling, Status, std::string>> table{
      {{rule}, known, "k.toml:1: 1 known\n"},
      {{rule, pass_of(0)}, pass, "matched no case"},
      {{std::string(kHalfRule) + "kind = 'crash'", pass_of(0)}, fixed, "1 fixed"},
      {{rule, pass_of(1)},
       fixed,
       "k.toml:1: stale, since no case has the failure that it lists: 1 fixed"},
      {{rule + "sometimes = true", pass_of(1)}, pass, "stale"},
      {{rule, failure_by(Kind::crash)}, fail, "1 failed with another kind"},
      {{rule, failure_by(Kind::range), "elu_bw"}, fail, "k.toml:1: matched no case"},
      {{rule, Verdict::of(unsupported, "no")}, unsupported, "did not run"},
      {{rule + "max_error = 4", failure_by(Kind::range, 4)}, known, "1 known"},
      {{rule + "max_error = 4", failure_by(Kind::range, 4.1)}, fail, "1 failed beyond max_error"},
      {{rule + "max_error = 4", failure_by(Kind::range, NAN)}, fail, "beyond max_error"},
      {{rule + "max_error = 4"}, fail, "beyond max_error"},
      {{rule + "version = '2.10'"}, known, "1 known"},
      {{rule + "version = '<2.10'"}, fail, "1 rule is for another version than 2.10.1+cpu"},
      {{rule + "profile = 'strict'"}, fail, "for the strict profile"},
      {{std::string(kHalfRule) + "kind = 'value'\n" + rule}, known, "k.toml:6: 1 known"},
      {{skip, {}}, unsupported, "1 skipped"},
      {{skip, Verdict::of(invalid, "no"), "elu_bw dtype=f16 shape=2 strides=1x1"}, invalid, ""},
  };
  for (const auto& [ruling, status, report] : table) {
    const auto [verdict, reports] = ruling.outcome();
    EXPECT_EQ(to_string(verdict.status), to_string(status)) << ruling.rules;
    EXPECT_THAT(reports, testing::HasSubstr(report)) << ruling.rules;
  }
  const Verdict verdict = Ruling{rule + "link = 'https://example.org/1'"}.outcome().first;
  EXPECT_EQ(verdict.reason, "it overflows (k.toml:1, https://example.org/1)");
  EXPECT_EQ(verdict.own_reason, "as planted");
  EXPECT_EQ(verdict.kind, Kind::range);
}

TEST(KnownFailures, LimitTheErrorsOfTheWrongElements) {
  const auto failure = [](const std::vector<std::array<double, 2>>& results,
                          Kind kind = Kind::value) {
    Verdict verdict = failure_by(kind);
    for (const auto [got, expected] : results) verdict.add_wrong(kind, got, expected, DType::bf16);
    return verdict_from_json(to_json(verdict));
  };
  const Verdict both = failure({{4.5, 4}, {0.75, 0.5}});
  const std::vector<std::tuple<std::string, Verdict, std::string>> table{
      {"max_abs_error = 0.5\nmax_rel_error = 0.5\nmax_ulps = 64", both, "1 known"},
      {"max_abs_error = 0.4", both, "1 failed beyond max_abs_error"},
      {"max_abs_error = 1\nmax_rel_error = 0.4", both, "1 failed beyond max_rel_error"},
      {"max_ulps = 63", both, "1 failed beyond max_ulps"},
      {"max_rel_error = 1e30", failure({{1e-9, 0}}), "beyond max_rel_error"},
      {"max_abs_error = 1", failure({{NAN, 1}}), "1 failed on an infinity or NaN"},
      {"max_abs_error = 1", failure({{1, HUGE_VAL}}), "1 failed on an infinity or NaN"},
      {"max_abs_error = 0\nallow_non_finite = true", failure({{1, NAN}}), "1 known"},
      {"max_abs_error = 0\nallow_non_finite = true", failure({{NAN, 1}}), "without allow_overflow"},
      {"max_abs_error = 0\nallow_overflow = true", failure({{NAN, 1}}), "1 known"},
      {"max_abs_error = 0\nallow_overflow = true", failure({{NAN, 1}, {2, 1}}), "beyond"},
      {"max_abs_error = 0", failure({{NAN, 1}}, Kind::unwritten), "beyond max_unwritten"},
      {"max_unwritten = 1", failure({{NAN, 1}}, Kind::unwritten), "1 known"},
      {"max_unwritten = 1", failure({{NAN, 1}, {NAN, 1}}, Kind::unwritten), "beyond"},
      {"max_abs_error = 0", failure_by(Kind::bias), "1 known"},
      {"max_abs_error = 1e30", failure_by(Kind::value, 2), "1 failed with no measured errors"}};
  for (const auto& [limits, given, report] : table) {
    const std::string kinds = "kind = ['unwritten', 'value', 'bias']\n";
    const auto [verdict, reports] =
        Ruling{std::string(kHalfRule).append(kinds).append(limits), given}.outcome();
    EXPECT_EQ(verdict.status, report == "1 known" ? Status::known : Status::fail) << limits;
    EXPECT_THAT(reports, testing::HasSubstr(report)) << limits;
  }
}

// Every result of the case is wrong, unless it should be zero.
Verdict all_wrong(const std::string& line) {
  const auto spoil = [](const Call& call) {
    std::vector<float> values = call.outputs[0]->values();
    for (float& value : values) value = std::isfinite(value) ? value / 2 : 1;
    call.outputs[0]->write(0, values);
  };
  const Abilities takes{.broadcasts = true};
  const auto runner =
      run_in_process(std::make_unique<test::MeddlingBackend>(spoil, takes), built_in());
  return verdict_from_json(to_json(run_one_job(*runner, {.line = parse_case(line).line}, {})));
}

TEST(KnownFailures, ExcuseOnlyTheElementsInARange) {
  const std::vector<std::tuple<std::string, std::vector<std::string>, bool>> table{
      {"neg shape=9 input=[60,0,88]", {"x >= 60"}, true},
      {"neg shape=9 input=[60,0,88]", {"x > 60"}, false},
      {"neg shape=9 input=[60,3,88]", {"x >= 60"}, false},
      {"neg shape=9 input=[60,nan,88]", {"x >= 60"}, false},
      {"neg shape=9 input=[60,nan,88]", {"x >= 60 or x = nan"}, true},
      {"neg shape=9 input=[60,-3,88]", {"x >= 60", "x < 0"}, true},
      {"neg shape=9 input=[60,-3,88]", {"x >= 60", "x < 0 and dtype = f16"}, false},
      {"neg shape=9 input=[1e-4,-1e-9,0]", {"abs(x) < 0.001"}, true},
      {"neg shape=9 input=[1e-4,-2,0]", {"abs(x) < 0.001"}, false},
      {"neg shape=999 low=1 high=9", {"x < 4", "x >= 4"}, true},
      {"neg shape=999 low=1 high=9", {"x < 4", "x >= 4.1"}, false},
      {"neg shape=999 low=1 high=9", {"not (x >= 4 and x < 4.1)"}, false},
      {"mul shape=3x2 a.input=[1,0,2,0,3,0] b.shape=2 b.input=[5,7]", {"b.value = 5"}, true},
      {"mul shape=3x2 a.input=[1,0,2,0,3,1] b.shape=2 b.input=[5,7]", {"b.value = 5"}, false},
      {"mul shape=2 a.input=1 b.input=5", {"b = 5"}, false},
      {"mul shape=2 a.input=1 b=5", {"b = 5"}, true},
      {"mul shape=2 a.input=1 b=5", {"not b.value = 4"}, false},
      // Its calls count together.
      {"neg shape=4096 dtype=bf16 input=exhaustive", {"x != 1"}, false},
      {"neg shape=4096 dtype=bf16 input=exhaustive", {"x != 0"}, true}};
  for (const auto& [line, whens, is_known] : table) {
    std::string rules = "backend = 'mine'\n";
    for (const std::string& when : whens)
      rules += "[[rule]]\nkind = ['value', 'special']\nreason = 'x'\nwhen = '" + when + "'\n";
    EXPECT_EQ((Ruling{rules, all_wrong(line), line}.outcome().first.status),
              is_known ? Status::known : Status::fail)
        << line << '\n'
        << rules;
  }
}

TEST(KnownFailures, WithARangeNeedTheValuesAndCallNothingFixed) {
  const std::string rule =
      "[[rule]]\nbackend = 'mine'\nwhen = 'x >= 60'\nkind = ['range', 'bias']\nreason = 'x'\n";
  for (const Kind kind : {Kind::range, Kind::bias}) {
    const auto [verdict, report] = Ruling{rule, failure_by(kind)}.outcome();
    EXPECT_EQ(verdict.status, Status::fail);
    EXPECT_THAT(report, testing::HasSubstr("1 failed outside its range of values"));
  }
  EXPECT_EQ((Ruling{rule, pass_of(1)}.outcome().first.status), Status::pass);
}

TEST(KnownFailures, NameABackendByItsNameOrItsFile) {
  const std::map<std::string, bool> table{
      {"mine", true}, {"MINE:gpu", true},  {"libmine.so", true}, {"elsewhere/libmine.so:gpu", true},
      {"m*", true},   {"mine:cpu", false}, {"min", false},       {"libmine.so:cpu", false}};
  for (const auto& [name, applies] : table) {
    const Ruling ruling{"backend = '" + name +
                        "'\n[[rule]]\nwhen = 'always'\nkind = 'range'\nreason = 'x'"};
    EXPECT_EQ(ruling.outcome().first.status == Status::known, applies) << name;
  }
}

TEST(VersionRange, LooksAtAsManyNumbersAsABoundHas) {
  const std::vector<std::tuple<const char*, const char*, bool>> table{
      {"2.10", "2.10.3+cpu", true},        {"2.10", "2.1.0", false},
      {"==2.10.*", "2.10.0a0", true},      {">=2.9, <2.11", "2.10.0", true},
      {">=2.9,<2.11", "2.11.0", false},    {"<=2.10", "2.10.7", true},
      {">2.10", "2.10.7", false},          {"!=0.10.2", "0.10.2", false},
      {">=1.0.0", "1+0123456789ab", true}, {">=1", "3fa9c2d4e5f6", false},
      {">=1", "123456789012", false},      {">=0", "", false}};
  for (const auto& [range, version, contains] : table) {
    EXPECT_EQ(VersionRange(range).contains(version), contains) << range << " " << version;
  }
}

TEST(KnownRules, AreReadAsPeopleSaveThem) {
  const Ruling ruling{
      "\xEF\xBB\xBF"
      "Backend = 'mine'\r\n[[Rules]]\r\nWHEN = '''dtype=float16\r\n and rank=2'''\r\n"
      "kinds = ['Value', 'RANGE']\r\nreason = 'x'\r\n"};
  EXPECT_EQ(ruling.outcome().first.status, Status::known);
}

TEST(KnownRules, NameTheMistakeAndItsLine) {
  const std::string rule = std::string(kHalfRule) + "kind = 'range'\n";
  const std::vector<std::pair<std::string, std::string>> table{
      {kHalfRule, "k.toml:1: this rule needs a line such as kind ="},
      {"[[rule]]\nbackend = 'a'\nwhen = 'always'\nkind = 'value'", "needs a line such as reason ="},
      {"[[rule]]\nbackend = 'a'\nkind = 'value'\nreason = 'x'", "needs a line such as when ="},
      {"[[rule]]\nwhen = 'always'\nkind = 'value'\nreason = 'x'", "needs a line such as backend ="},
      {"[[rule]]\nreason = ' '", "k.toml:2: reason: the text is empty"},
      {"[[rule]]\nreason = 'TODO: say why'", "k.toml:2: reason: this rule is still a draft"},
      {"[[rule]]\n\nwhen = 'widht > 1'", "k.toml:3: when: column 1: unknown fact 'widht'"},
      {"[[rule]]\nkind = 'vlaue'", "did you mean 'value'?"},
      {rule + "lnik = 'x'", "k.toml:6: unknown key 'lnik'; did you mean 'link'?"},
      {rule + "Reason = 'x'", "reason is given twice"},
      {rule + "version = 2.10", "k.toml:6: version: expected text in quotes"},
      {rule + "version = '~2.10'", "is not a range"},
      {rule + "version = '>=2 <3'", "is not a range"},
      {rule + "max_error = nan", "expected a number above zero"},
      {rule + "max_ulps = -1", "k.toml:6: max_ulps: expected a finite number, zero or more"},
      {rule + "max_abs_error = inf", "expected a finite number"},
      {rule + "max_rel_error = true", "expected a finite number"},
      {rule + "allow_non_finite = true", "it needs max_abs_error"},
      {std::string(kHalfRule) + "kind = 'overrun'\nmax_ulps = 2", "has no error to compare"},
      {rule + "skip = 'yes'", "expected true or false"},
      {rule + "skip = true\nmax_error = 2", "a skipped case does not run"},
      {std::string(kHalfRule) + "kind = 'crash'\nmax_error = 2", "has no error to compare"},
      {"[rule]\nwhen = 'always'", "each rule starts with a line [[rule]]"},
      {"[[rule]]\nbackend = 'a'\nwhen = 'x > 1'\nskip = true\nreason = 'x'", "skips whole cases"},
      {"[[rule]]\nbackend = 'a'\nwhen = 'x > 1'\nkind = 'crash'\nreason = 'x'",
       "no wrong elements"},
      {"format = 2", "reads format 1"},
      {"when = ", "k.toml:1: "},
  };
  for (const auto& entry : table)
    EXPECT_ERROR(Error, parse_known_rules(entry.first, "k.toml", built_in()), entry.second);
}

}  // namespace
}  // namespace opsweep
