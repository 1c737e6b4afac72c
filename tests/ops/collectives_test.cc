// The collectives' contracts, reference and kernels, against the naive model.

#include <gmock/gmock.h>

#include "ops/collectives/reference.h"
#include "ops/collectives/signatures.h"
#include "ops/operator.h"
#include "opsweep/kernels.h"
#include "testing/built_in.h"
#include "testing/errors.h"
#include "testing/naive_collectives.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

using collectives::Collective;

struct DrawnCollective {
  const Signature* signature;
  Shape shape;
  Attributes attributes;

  [[nodiscard]] Collective resolved() const {
    return {collectives::operation_of(*signature), shape, attributes};
  }
};

DrawnCollective draw_collective(Random& random) {
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  const Signature& signature = collectives::signatures()[below(7)];
  Shape mesh(1 + below(2));
  for (std::int64_t& size : mesh) size = 1 + below(3);
  Shape shape(1 + below(4));
  for (std::int64_t& size : shape) size = 1 + below(3);
  const std::int64_t rank = std::ssize(shape);
  shape[rank - 1 - below(std::min<std::int64_t>(rank, 2))] += below(36);

  Attributes given{{"mesh", format_dims(mesh)}};
  std::int64_t group = element_count(mesh);
  if (const std::int64_t axis = below(3);
      axis < std::ssize(mesh) && signature.name != "mesh_shard") {
    given["cluster_axis"] = static_cast<double>(axis);
    group = mesh[axis];
  }
  const auto draw_dim = [&](const char* name, std::int64_t pieces) {
    const std::int64_t dim = below(rank);
    shape[dim] *= pieces;
    given[name] = static_cast<double>(dim - below(2) * rank);
  };
  if (signature.name == "all_gather") draw_dim("dim", 1);
  if (signature.name == "reduce_scatter") draw_dim("dim", group);
  if (signature.name == "broadcast") given["root"] = static_cast<double>(below(group));
  if (signature.name == "all_to_all") {
    draw_dim("split_dim", group);
    draw_dim("concat_dim", 1);
  } else if (signature.name == "collective_permute") {
    Shape ends;
    for (std::int64_t source = 0, shift = below(group); source < group; ++source) {
      if (below(3) > 0) ends.insert(ends.end(), {source, (source + shift) % group});
    }
    given["source_target_pairs"] = pairs_of(ends);
  } else if (signature.name == "mesh_shard") {
    const bool to_full = below(2) == 0;
    Shape dims;
    for (const std::int64_t size : mesh) {
      if (dims.emplace_back(below(rank + 1) - 1) >= 0 && !to_full) shape[dims.back()] *= size;
    }
    given["shard_direction"] = to_full ? "shard_to_full" : "full_to_shard";
    given["shard_dims"] = format_dims(dims);
    if (below(3) == 0) given["shard_type"] = std::array{"replicate", "maximal", "manual"}[below(3)];
  }
  return {&signature, shape,
          with_defaults(signature, given, {Tensor(Geometry(shape, DType::f32))})};
}

// Small enough for sums to be exact in f32.
float labelled_value(const Collective& collective, Label label) {
  if (label.rank == Label::kZero) return 0;
  return static_cast<float>(1 + label.position * 9 + collective.first_with_input_of(label.rank));
}

Floats summed_labels(const Collective& collective, const std::vector<Labels>& terms) {
  Floats sums(terms[0].items.size());
  for (const Labels& term : terms) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] += labelled_value(collective, term.items[i]);
    }
  }
  return sums;
}

TEST(Collectives, ReferenceAndKernelsAgreeWithTheNaiveModelInAnyPlacement) {
  Random random(6);
  for (int turn = 0; turn < 400; ++turn) {
    const DrawnCollective drawn = draw_collective(random);
    SCOPED_TRACE(drawn.signature->name + " in turn " + std::to_string(turn));
    const Collective collective = drawn.resolved();
    const auto place = [&](const Shape& shape) {
      const std::vector<Placement> all = placements_for(shape, DType::f32);
      return Geometry(shape, DType::f32, all[random() % all.size()]);
    };
    Call call{drawn.signature, {}, {}, drawn.attributes};
    for (std::int64_t rank = 0; rank < collective.mesh.size(); ++rank) {
      const Floats x = summed_labels(collective, {Labels::of_rank(drawn.shape, rank)});
      call.inputs.emplace_back(tensor_of(x, place(drawn.shape), kPoison));
      call.outputs.emplace_back(filled(place(collective.output_shape), kPoison));
    }
    compute(drawn.signature->name, call.inputs, call.outputs, call.attributes);

    const NaiveCollective model(drawn.signature->name, drawn.shape, drawn.attributes);
    const Operator& op = find_operator(drawn.signature->name);
    for (std::int64_t rank = 0; rank < collective.mesh.size(); ++rank) {
      const std::vector<Labels> terms = model.terms(rank);
      ASSERT_EQ(collective.output_shape, terms[0].shape);
      const Floats expected = summed_labels(collective, terms);
      ASSERT_EQ(call.outputs[rank]->values(), expected);
      ASSERT_EQ(reference_of(call, rank), std::vector<double>(expected.begin(), expected.end()));
    }

    // One wrong element is found, whichever rank has it.
    ASSERT_FALSE(op.compare(call, {}).kind);
    const auto rank = static_cast<std::int64_t>(random() % call.outputs.size());
    const Tensor& y = *call.outputs[rank];
    const auto position = static_cast<std::int64_t>(random() % y.size());
    y.write(position, Floats{std::nextafter(y.values()[position], kInf)});
    const Comparison spoilt = op.compare(call, {});
    ASSERT_EQ(spoilt.wrong, 1);
    ASSERT_EQ(spoilt.worst[0].rank, rank);
    ASSERT_EQ(spoilt.worst[0].index, unravel(position, y.shape()));
  }
}

TEST(Collectives, ResultsDoNotDependOnThreads) {
  Random random(7);
  const Shape shape{600, 515};
  const int before = thread_count();
  for (const Geometry& x : {Geometry(shape, DType::f32), Geometry(shape, DType::bf16, tiled()),
                            Geometry(shape, DType::bfp8, tiled())}) {
    const Operands inputs{tensor_of(uniform(x.size(), -9, 9, random), x),
                          tensor_of(uniform(x.size(), -9, 9, random), x)};
    const auto run = [&](const char* op, const Shape& result, double dim, int threads) {
      set_thread_count(threads);
      const Geometry y(result, x.dtype(), x.placement());
      const Operands outputs{filled(y, kPoison), filled(y, kPoison)};
      compute(op, inputs, outputs, {{"dim", dim}});
      return stored<std::uint32_t>(*outputs[1]);
    };
    EXPECT_TRUE(run("all_gather", {600, 1030}, 1, 1) == run("all_gather", {600, 1030}, 1, 3));
    EXPECT_TRUE(run("reduce_scatter", {300, 515}, 0, 1) == run("reduce_scatter", {300, 515}, 0, 3));
  }
  set_thread_count(before);
}

TEST(Collectives, KernelsZeroThePaddingOfTheirResults) {
  for (const DType dtype : {DType::f32, DType::bfp4}) {
    const Geometry x({1, 3}, dtype, tiled());
    const Geometry y({1, 6}, dtype, tiled());
    const Operands outputs{filled(y, kPoison), filled(y, kPoison)};
    compute("all_gather", {tensor_of({1, 2, 3}, x, kPoison), tensor_of({4, 5, 6}, x, kPoison)},
            outputs, {{"dim", 1.0}});
    EXPECT_EQ(stored<char>(*outputs[1]), stored<char>(tensor_of({1, 2, 3, 4, 5, 6}, y)));
  }
}

TEST(Meshes, GroupRanksAlongAnAxis) {
  const Mesh mesh({2, 4});
  EXPECT_EQ(mesh.group(6, 0), (Shape{2, 6}));
  EXPECT_EQ(mesh.group(6, 1), (Shape{4, 5, 6, 7}));
  EXPECT_EQ(mesh.position(6, 0), 1);
  EXPECT_EQ(mesh.position(6, 1), 2);
  EXPECT_EQ(mesh.position(6, std::nullopt), 6);
}

TEST(Meshes, AreLimited) {
  EXPECT_EQ(Mesh({16, 16}).size(), kMaxMeshRanks);
  for (const Shape& shape :
       {Shape{257}, Shape{16, 17}, Shape{0}, Shape{-2, -2}, Shape{1LL << 32, 1LL << 32}}) {
    EXPECT_ERROR(InvalidError, Mesh(shape), "a mesh has 1 to 256 ranks");
  }
  EXPECT_ERROR(InvalidError, Mesh({2, 2, 2}), "one or two axes");
}

}  // namespace
}  // namespace opsweep::test
