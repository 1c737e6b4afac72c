// Each test spoils right results in a known way, and reads what the evidence says of it.

#include "evidence/evidence.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "execute/executor.h"
#include "testing/built_in.h"
#include "testing/meddling_backend.h"
#include "workers/pool.h"
#include "workers/protocol.h"

namespace opsweep {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Spot {
  std::int64_t position;
  /// Within its matrix.
  std::int64_t row;
  std::int64_t column;
  float x;
  float right;
};
using Spoil = std::function<float(const Spot&)>;

Verdict run_meddled(const std::string& line, test::Meddling meddle) {
  test::MeddlingBackend backend(std::move(meddle), {true, true, true, true});
  return Executor(backend, built_in()).run({0, line}, {});
}

Verdict run_spoilt(const std::string& line, const Spoil& spoil) {
  return run_meddled(line, [&](const Call& call) {
    const auto [height, width] = call.outputs[0]->geometry().matrix();
    const std::vector<float> x =
        call.inputs[call.inputs[0]->shape() == call.inputs[1]->shape() ? 1 : 0]->values();
    std::vector<float> values = call.outputs[0]->values();
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = spoil({i, i / width % height, i % width, x[i], values[i]});
    }
    call.outputs[0]->write(0, values);
  });
}

// Errors that no hypothesis fits.
Spoil garbled_where(const std::function<bool(const Spot&)>& is_wrong) {
  return [=, random = std::mt19937(1)](const Spot& spot) mutable {
    return is_wrong(spot) ? 1000 + static_cast<float>(random() % 4096) : spot.right;
  };
}

// "label: detail" for each finding.
std::vector<std::string> said(const Verdict& verdict) {
  std::vector<std::string> all;
  if (!verdict.evidence) return {"no evidence"};
  for (const Finding& finding : verdict.evidence->findings) {
    all.push_back(finding.label + (finding.detail.empty() ? "" : ": " + finding.detail));
  }
  return all;
}

std::vector<std::string> said_of(const std::string& line,
                                 const std::function<bool(const Spot&)>& is_wrong) {
  return said(run_spoilt(line, garbled_where(is_wrong)));
}

TEST(Evidence, NamesThePlace) {
  EXPECT_THAT(said_of("elu_bw shape=40x70 layout=tile",
                      [](const Spot& s) { return s.row >= 32 && s.column >= 64; }),
              ElementsAre("last-partial-tile: rows from 32 and columns from 64"));
  EXPECT_THAT(said_of("elu_bw shape=128x64 layout=tile shard=height grid=2x2",
                      [](const Spot& s) { return s.row / 32 == 1; }),
              ElementsAre("one-shard: shard 1 of 4, from core 1,0 and padded row 32"));
  EXPECT_THAT(said_of("elu_bw shape=64x64 layout=tile",
                      [](const Spot& s) { return s.row % 32 >= 16 && s.column % 32 < 16; }),
              ElementsAre("faces: of the four, 2"));
  EXPECT_THAT(said_of("elu_bw shape=1003", [](const Spot& s) { return s.position >= 992; }),
              ElementsAre("vector-tail: the last 11 of 1003"));
  EXPECT_THAT(said_of("elu_bw shape=9x21", [](const Spot& s) { return s.column >= 16; }),
              ElementsAre("row-tail: the last 5 of 21 columns"));
  EXPECT_THAT(said_of("elu_bw shape=999", [](const Spot& s) { return s.position % 8 == 5; }),
              ElementsAre("one-lane: lane 5 of 8"));
  EXPECT_THAT(said_of("elu_bw shape=70x1000", [](const Spot& s) { return s.position >= 65536; }),
              ElementsAre("past-16-bits: from element 65536"));
  EXPECT_THAT(said_of("batch_norm_train shape=4x6x3x3",
                      [](const Spot& s) { return s.position / 9 % 6 == 2; }),
              ElementsAre("one-channel: channel 2 of 6"));
}

TEST(Evidence, NamesTheInputs) {
  const auto said_for = [](const char* values, const std::function<bool(float)>& is_wrong) {
    return said_of(fmt::format("silu_bw shape=700 x.input=[{}]", values),
                   [&](const Spot& s) { return is_wrong(s.x); });
  };
  EXPECT_THAT(said_for("1,2,nan,3,-4,5,6", [](float x) { return std::isnan(x); }),
              ElementsAre("nan"));
  EXPECT_THAT(said_for("1,-2,3,-4,5,6,7", [](float x) { return x < 0; }),
              ElementsAre("negative: -4 <= x <= -2"));
  EXPECT_THAT(said_for("1,-30,3,-4,50,6,7", [](float x) { return std::abs(x) > 10; }),
              ElementsAre("large: 30 <= |x| <= 50"));
  EXPECT_THAT(said_for("1,-0.25,3,-4,0.5,6,7", [](float x) { return std::abs(x) < 1; }),
              ElementsAre("small: 0.25 <= |x| <= 0.5"));
}

TEST(Evidence, JoinsAPlaceAndARangeOfInputs) {
  EXPECT_THAT(said_of("elu_bw shape=128x64 layout=tile shard=height grid=2x2",
                      [](const Spot& s) { return s.row / 32 == 1 && s.x < 0; }),
              ElementsAre(testing::StartsWith("one-shard"), testing::StartsWith("negative")));
}

TEST(Evidence, TestsHypotheses) {
  const auto guess = [](const Spoil& spoil) {
    return said(run_spoilt("silu_bw shape=500 low=-3 high=3", spoil)).at(0);
  };
  EXPECT_EQ(guess([](const Spot& s) { return s.right * 1.25F; }), "factor: 1.25");
  EXPECT_EQ(guess([](const Spot& s) { return s.right + 0.5F; }), "offset: 0.5");
  EXPECT_EQ(guess([](const Spot& s) { return -s.right; }), "negated");
  EXPECT_EQ(guess([](const Spot&) { return 0.F; }), "zeros");
  EXPECT_EQ(guess([](const Spot& s) { return s.x; }), "copy");
  EXPECT_EQ(guess([](const Spot& s) { return float_format(DType::bf16).round(s.right); }),
            "lower-precision: they pass as bf16");
  EXPECT_EQ(guess([](const Spot& s) { return s.right * (1 + s.x * s.x); }), "everywhere");

  const Verdict sibling = run_meddled("silu_bw shape=500", [](const Call& call) {
    compute("gelu_bw", call.inputs, call.outputs, {});
  });
  EXPECT_EQ(sibling.evidence->findings.at(0).claim, "the results are those of gelu_bw");
}

TEST(Evidence, FindsNothingInRandomErrors) {
  std::mt19937 random(7);
  for (const char* line : {"elu_bw shape=3x40x70 layout=tile shard=block grid=2x2",
                           "silu_bw shape=1003 dtype=bf16", "batch_norm_train shape=4x6x9x9"}) {
    for (int seed = 0; seed < 40; ++seed) {
      const unsigned rarity = 2U << (seed % 8);
      const Verdict verdict =
          run_spoilt(fmt::format("{} seed={}", line, seed), garbled_where([&](const Spot& s) {
                       return random() % rarity == 0 || s.position == 500;
                     }));
      std::vector<std::string> findings = said(verdict);
      std::erase(findings, "everywhere");
      EXPECT_THAT(findings, IsEmpty()) << line << " seed=" << seed;
    }
  }
}

TEST(Evidence, DrawsTheMapAndTheProfile) {
  const Verdict verdict =
      run_spoilt("elu_bw shape=40x32 layout=tile x.input=[-1,2]",
                 garbled_where([](const Spot& s) { return s.row >= 36 && s.x > 0; }));
  const WrongMap& map = verdict.evidence->map.value();
  EXPECT_EQ(map.size, (Extent{64, 32}));
  EXPECT_EQ(map.cell, (Extent{4, 1}));
  EXPECT_EQ(map.rows.at(8), std::string(32, '.'));
  EXPECT_EQ(map.rows.at(9), ".#.#.#.#.#.#.#.#.#.#.#.#.#.#.#.#");
  EXPECT_EQ(map.rows.at(10), std::string(32, ' '));

  const ErrorProfile& profile = verdict.evidence->profile.value();
  EXPECT_EQ(profile.input, "x");
  EXPECT_THAT(profile.bins, ElementsAre(testing::FieldsAre(-1, -1, 640, 0, testing::Lt(1)),
                                        testing::FieldsAre(2, 2, 576, 64, testing::Gt(1))));

  const Evidence copy = evidence_from_json(to_json(*verdict.evidence));
  EXPECT_EQ(copy.findings, verdict.evidence->findings);
  EXPECT_EQ(copy.map, map);
  EXPECT_EQ(to_json(copy), to_json(*verdict.evidence));
}

TEST(Evidence, APassHasNoneButHasItsWorstError) {
  // Above zero the slope is 1, so the true result is grad.
  const Verdict verdict = run_spoilt("elu_bw shape=9000 x.input=1", [](const Spot& s) {
    return s.position == 8765 ? std::nextafter(s.right, HUGE_VALF) : s.right;
  });
  EXPECT_EQ(verdict.status, Status::pass);
  EXPECT_FALSE(verdict.evidence);
  EXPECT_EQ(verdict.worst_ulps, 1);
  EXPECT_THAT(verdict.worst_error.value(), testing::AllOf(testing::Gt(0), testing::Lt(1)));
}

// From a worker that sends a draft of a failure, and then runs `rest`.
Verdict verdict_after_draft(const std::string& rest, double timeout_seconds) {
  const std::string script = fmt::format(
      "exec <&3 >&3; read spec; echo '{}'; read case; failure='{}'; echo \"{}$failure\"; {}",
      protocol::write_info({"shell", "1"}),
      protocol::write_verdict(Verdict::failure(Kind::value, "wrong")), protocol::kDraft, rest);
  std::optional<Job> job = Job{.line = "elu_bw"};
  Verdict result;
  start_workers({.commands = {.native = {"/bin/sh", "-c", script}},
                 .backend = {"cpu"},
                 .jobs = 1,
                 .timeout_seconds = timeout_seconds})
      ->run(
          {}, [&] { return std::exchange(job, std::nullopt); },
          [&](const Job&, Verdict verdict) { result = std::move(verdict); });
  return result;
}

TEST(Evidence, CannotTurnAFailureIntoACrashOrATimeout) {
  EXPECT_EQ(verdict_after_draft("exit 1", 120).kind, Kind::value);
  const Verdict late = verdict_after_draft(R"(sleep 2.3; echo "$failure" | sed s/wrong/late/)", 2);
  EXPECT_EQ(late.reason, "late");
}

}  // namespace
}  // namespace opsweep
