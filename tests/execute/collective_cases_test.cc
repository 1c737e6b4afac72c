// Cases of collectives: which exist, what their inputs are, and that the native kernels pass them.

#include <gmock/gmock.h>

#include <set>

#include "backends/c_backend.h"
#include "backends/cpu_backend.h"
#include "execute/executor.h"
#include "inputs/mesh_inputs.h"
#include "ops/collectives/signatures.h"
#include "store/recorded_run.h"
#include "testing/built_in.h"
#include "testing/errors.h"

namespace opsweep {
namespace {

std::vector<std::string> planned_lines(const PlanRequest& request) {
  std::vector<std::string> lines;
  for_each_distinct_case(Plan(request), [&](const std::string& line) { lines.push_back(line); });
  return lines;
}

void expect_native_passes(const std::vector<std::string>& lines) {
  const auto backend = open_c_backend(cpu_backend(), "");
  Executor executor(*backend, built_in());
  ASSERT_FALSE(lines.empty());
  for (const std::string& line : lines) {
    const Verdict verdict = executor.run({0, line}, {Profile::strict});
    ASSERT_EQ(verdict.status, Status::pass) << line << "\n  " << verdict.reason;
  }
}

TEST(CollectiveCases, NativeKernelsPassTheDefaultSweeps) {
  for (const Signature& signature : collectives::signatures()) {
    expect_native_passes(planned_lines({.targets = {signature.name}}));
  }
}

TEST(CollectiveCases, TheLargestMeshRuns) {
  expect_native_passes(
      {"all_gather mesh=16x16 shape=3", "all_reduce mesh=256 shape=67 dtype=bf16"});
}

const PlanRequest kAllGatherFile{.targets = {OPSWEEP_SWEEPS "/all_gather.toml"}};

TEST(AllGatherSweep, HoldsThe37UpstreamCases) {
  PlanRequest upstream = kAllGatherFile;
  upstream.suites = {"upstream_widest", "upstream_tallest"};
  for (const int dim : {0, 1, 2, 3, 4, 5, 7, 15}) {
    upstream.suites.push_back("upstream_dim" + std::to_string(dim));
  }
  const std::vector<std::string> lines = planned_lines(upstream);
  EXPECT_EQ(lines.size(), 37);
  std::set<std::string> full_shapes;
  for (const std::string& line : lines) {
    full_shapes.insert(format_dims(parse_case(line).outputs.at(0)->geometry.shape()));
  }
  EXPECT_THAT(full_shapes,
              testing::IsSupersetOf({"128x1x32x32", "1x128x32x32", "1x1x128x32", "1x1x32x128",
                                     "1x1x32x128x32x32", "1x1x32x131072", "1x1x131072x128"}));
}

TEST(AllGatherSweep, PassesOnEachMesh) {
  expect_native_passes(planned_lines(kAllGatherFile));
  PlanRequest larger = kAllGatherFile;
  larger.suites = {"upstream_dim2", "upstream_dim15", "unaligned", "unaligned_sharded"};
  larger.overrides = {{"mesh", {"1x8", "2x4", "3"}}};
  expect_native_passes(planned_lines(larger));
}

TEST(CollectiveCases, ThatCannotExistSayWhy) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"all_gather shape=2x3 dim=2", "dim must be from -2 to 1 for shape 2x3, not 2"},
      {"all_gather shape=2x3 dim=-3", "dim must be from -2 to 1"},
      {"all_gather shape=scalar", "x is a scalar, which has no dim"},
      {"all_gather mesh=4 cluster_axis=1", "mesh 4 has no cluster_axis 1"},
      {"all_gather mesh=2x2x2", "one or two axes"},
      {"all_gather mesh=1000000x1000000", "a mesh has 1 to 256 ranks"},
      {"all_gather mesh=256 shape=16777216x16777216", "past the limit of 2^48 elements"},
      {"all_gather out.dtype=bf16", "y must be f32 when x is f32, not bf16"},
      {"reduce_scatter shape=5x4", "dimension 0 has size 5, which 2 ranks cannot share evenly"},
      {"all_to_all shape=4x5 split_dim=1", "dimension 1 has size 5"},
      {"all_reduce dtype=c64 reduce_type=max", "c64 has no order"},
      {"broadcast mesh=2x4 cluster_axis=0 root=2", "from 0 to 1, not 2"},
      {"collective_permute source_target_pairs=0:2", "from 0 to 1, not 2"},
      {"collective_permute source_target_pairs=0:1+1:1", "has 1 as a target twice"},
      {"collective_permute source_target_pairs=0:1+0:0", "has 0 as a source twice"},
      {"collective_permute mesh=0", "a mesh has 1 to 256 ranks"},
      {"mesh_shard shard_dims=0", "needs one entry for each axis of mesh 1x2"},
      {"mesh_shard shard_dims=0x2", "or -1 to replicate, not 2"},
      {"mesh_shard shape=6 mesh=2x2 shard_dims=0x0", "which 4 ranks cannot share evenly"},
      {"mesh_shard dim=0 shard_dims=0x1", "give one of them"},
      {"elu_bw input=traced", "input=traced is for collectives"}};
  for (const auto& [line, reason] : cases) {
    EXPECT_THAT(parse_case(line).invalid.value_or("valid"), testing::HasSubstr(reason)) << line;
  }
  EXPECT_ERROR(Error, parse_case("all_gather mesh=two"), "mesh is a list such as 1x2");
  EXPECT_ERROR(Error, parse_case("all_gather dim=0.5"), "is not a whole number");
  EXPECT_ERROR(Error, parse_case("collective_permute source_target_pairs=0:1:1"), "pairs such as");
}

TEST(CollectiveCases, HaveOneSpelling) {
  const std::vector<std::pair<const char*, const char*>> alike{
      {"ALL_GATHER Mesh=[2, 4] all_gather_dim=1 cluster_axis=-1",
       "all_gather mesh=2x4 dim=1 cluster_axis=1"},
      {"all_to_all dim=1", "all_to_all split_dim=1 concat_dim=1"},
      {"collective_permute mesh=3", "collective_permute mesh=3 source_target_pairs=0:1+1:2+2:0"},
      {"mesh_shard dim=-1", "mesh_shard shard_dims=-1x1"}};
  for (const auto& [a, b] : alike) EXPECT_EQ(parse_case(a).line, parse_case(b).line);
}

std::vector<float> rank_input(const Case& subject, std::int64_t rank) {
  const Tensor x(subject.inputs[0]->geometry);
  fill_rank_input(subject, rank, subject.seed, x);
  return x.values();
}

TEST(RankInputs, RevealTheirRankAndPosition) {
  EXPECT_EQ(static_cast<int>(rank_input(parse_case("all_gather mesh=4 shape=8x8"), 2)[31]), 231);
  const Case narrow = parse_case("all_gather mesh=2x4 shape=512 dtype=bf16");
  std::set<float> values;
  for (std::int64_t rank = 0; rank < 8; ++rank) {
    std::ranges::copy(rank_input(narrow, rank), std::inserter(values, values.end()));
  }
  EXPECT_EQ(values.size(), 8 * 512);
}

// A rank in a process of its own judges by what it makes again of the others' inputs.
TEST(RankInputs, AreMadeAgainAsTheyWereStored) {
  for (const std::string& line : planned_lines(
           {.targets = {"all_gather shape=3x3001", "all_gather shape=3x40 strides=broadcast"},
            .overrides = {{"dtype", {"f64", "bf16", "bfp4", "u8", "c64"}},
                          {"input", {"traced", "summands", "uniform", "bits", "special"}}}})) {
    const Case subject = parse_case(line);
    if (subject.invalid) continue;
    const Tensor x(subject.inputs[0]->geometry);
    fill_rank_input(subject, 1, 5, x);
    std::vector<std::byte> stored(x.size() * plain_bytes(x.dtype()));
    std::vector<std::byte> again(stored.size());
    read_plain(x, 0, x.size(), stored.data());
    const ChunkReader reader = regenerated_inputs(subject, 5);
    RankInputs(x.geometry(), reader).read(1, 0, x.size(), again.data());
    EXPECT_TRUE(stored == again) << line;
  }
}

}  // namespace
}  // namespace opsweep
