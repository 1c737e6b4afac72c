// What the native eigh's results must not depend on, and the calls that it refuses.

#include "kernels/eigh_matrices.h"
#include "testing/dirty_environment.h"
#include "testing/errors.h"
#include "testing/instruction_sets.h"

namespace opsweep::test {
namespace {

using enum DType;

// Runs `check` on a batch for the lanes, with a partial last group, and on one for LAPACK.
void for_each_batch(const std::function<void(const Tensor&)>& check) {
  for (const DType dtype : kEighTypes) {
    for (const std::int64_t n : {1, 3, 6, 129}) {
      SCOPED_TRACE(testing::Message() << to_string(dtype) << ", order " << n);
      std::vector<Entries> batch(n < 100 ? 18 : 2);
      for (int seed = 0; seed < std::ssize(batch); ++seed) batch[seed] = random_entries(seed);
      check(hermitian(batch, n, dtype));
    }
  }
}

bool same_results(const Eigenpairs& a, const Eigenpairs& b) {
  return same_bits(a.w, b.w) && same_bits(a.v, b.v);
}

// Sets to NaN all that a call for this triangle must not use.
Tensor with_unused_parts_poisoned(const Tensor& a, bool lower) {
  const Tensor poisoned = a.to(a.dtype());
  const std::int64_t n = a.shape().back();
  const std::size_t bytes = element_bits(a.dtype()) / 8;
  for (std::int64_t position = 0; position < a.size(); ++position) {
    const std::int64_t below = position / n % n - position % n;
    std::byte* const element = poisoned.address({0, position});
    if (lower ? below < 0 : below > 0) std::memset(element, kPoison, bytes);
    if (below == 0 && is_complex(a.dtype())) std::memset(element + bytes / 2, kPoison, bytes / 2);
  }
  return poisoned;
}

// Entries [first, last) of the last dimension of a contiguous tensor.
Tensor columns_of(const Tensor& tensor, std::int64_t first, std::int64_t last) {
  Shape shape = tensor.shape();
  shape.back() = last - first;
  return Tensor::view(tensor.address({0, first}),
                      {shape, tensor.dtype(), strided(tensor.geometry().strides())});
}

ON_EVERY_INSTRUCTION_SET(EighResults);

TEST_P(EighResults, DoNotDependOnTheLaneOrTheNeighbours) {
  for (const DType dtype : kEighTypes) {
    for (const std::int64_t n : {2, 3, 4, 13}) {
      // Enough for groups that are interleaved, and a partial one that is not.
      std::vector<Entries> batch;
      while (batch.size() < 50) std::ranges::copy(assorted_matrices(n), std::back_inserter(batch));
      const Eigenpairs together = solve(hermitian(batch, n, dtype));
      for (std::int64_t k = 0; k < std::ssize(batch); ++k) {
        const Eigenpairs alone = solve(hermitian({batch[k]}, n, dtype));
        EXPECT_TRUE(bytes_of(alone.w, 0, 1) == bytes_of(together.w, k, k + 1) &&
                    bytes_of(alone.v, 0, 1) == bytes_of(together.v, k, k + 1))
            << to_string(dtype) << ", order " << n << ", matrix " << k;
      }
    }
  }
}

TEST_P(EighResults, DoNotDependOnTheThreadCount) {
  const int threads = thread_count();
  for (const auto& [n, count] : {std::pair{3, 3001}, {20, 101}, {129, 4}}) {
    std::vector<Entries> batch(count);
    for (int seed = 0; seed < count; ++seed) batch[seed] = random_entries(seed);
    const Tensor a = hermitian(batch, n, f32);
    set_thread_count(1);
    const Eigenpairs expected = solve(a);
    for (const int more : {2, 5}) {
      set_thread_count(more);
      EXPECT_TRUE(same_results(solve(a), expected)) << "order " << n << ", threads " << more;
    }
  }
  set_thread_count(threads);
}

TEST_P(EighResults, ComeFromOneTriangle) {
  for_each_batch([](const Tensor& a) {
    const Eigenpairs expected = solve(a);
    EXPECT_TRUE(same_results(solve(with_unused_parts_poisoned(a, true)), expected));
    EXPECT_TRUE(
        same_results(solve(with_unused_parts_poisoned(a, false), {{"uplo", "U"}}), expected));
  });
}

TEST(EighOperands, MayHaveAnyStrides) {
  for_each_batch([](const Tensor& a) {
    const Eigenpairs expected = solve(a);
    const std::vector<Placement> matrices = placements_for(a.shape(), a.dtype());
    const std::vector<Placement> values = placements_for(expected.w.shape(), a.dtype());
    for (std::size_t k = 0; k < matrices.size(); ++k) {
      if (!matrices[k].is_strided()) continue;
      const Eigenpairs pairs{filled({expected.w.shape(), expected.w.dtype(), values[k]}, kPoison),
                             filled({a.shape(), a.dtype(), matrices[k]}, kPoison)};
      compute("eigh", {a.to(a.dtype(), matrices[k])}, {pairs.w, pairs.v});
      EXPECT_TRUE(same_results(pairs, expected)) << to_string(matrices[k]);
    }
  });
}

TEST(EighOperands, MayHaveSeveralBatchDimensionsOrNone) {
  const Tensor pair = hermitian({random_entries(1), random_entries(2)}, 3, f32);
  const Eigenpairs expected = solve(pair);
  std::byte* const data = pair.address({});
  const Eigenpairs repeated = solve(Tensor::view(data, {{2, 3, 3, 3}, f32, strided({9, 0, 3, 1})}));
  const Floats w = expected.w.values();
  for (int k = 0; k < 18; ++k) EXPECT_EQ(repeated.w.values()[k], w[k / 9 * 3 + k % 3]);
  EXPECT_EQ(solve(Tensor::view(data, {{3, 3}, f32})).w.values(), Floats(w.begin(), w.begin() + 3));
}

TEST(EighOperands, MayBeEmpty) {
  EXPECT_NO_THROW(solve(Tensor({{0, 0}, f32})));
  EXPECT_NO_THROW(solve(Tensor({{4, 0, 0}, c64})));
  EXPECT_NO_THROW(solve(Tensor({{0, 200, 200}, f64})));
}

TEST(EighOperands, MayAskForASubset) {
  for_each_batch([](const Tensor& a) {
    const std::int64_t n = a.shape().back();
    const Eigenpairs all = solve(a);
    for (const auto& [first, last] : {std::pair{n / 3, n}, {0, n / 2}, {n / 2, n / 2 + 1}}) {
      const Eigenpairs some = outputs_for(a, last - first);
      compute("eigh", {a}, {some.w, some.v}, {{"first", 1.0 * first}, {"last", 1.0 * last}});
      EXPECT_TRUE(
          same_results(some, {columns_of(all.w, first, last), columns_of(all.v, first, last)}));
    }
  });
}

TEST(EighOperands, MayLeaveOutEitherOutput) {
  for_each_batch([](const Tensor& a) {
    const Eigenpairs expected = solve(a);
    const Eigenpairs apart = outputs_for(a, a.shape().back());
    compute("eigh", {a}, {std::nullopt, apart.v});
    EXPECT_TRUE(same_bits(apart.v, expected.v));
    compute("eigh", {a}, {apart.w, std::nullopt});
    EXPECT_TRUE(solves(a, apart));
    const Tensor values = outputs_for(a, a.shape().back()).w;
    compute("eigvalsh", {a}, {values});
    EXPECT_TRUE(same_bits(values, apart.w));
  });
}

TEST(EighOperands, MayPutTheVectorsOverTheInput) {
  for_each_batch([](const Tensor& a) {
    const Eigenpairs expected = solve(a);
    compute("eigh", {a}, {std::nullopt, a});
    EXPECT_TRUE(same_bits(a, expected.v));
  });
}

TEST(EighOperands, KeepSubnormalsInADirtyEnvironment) {
  const Tensor a = hermitian({random_entries(1, 1e-41)}, 5, f32);
  const Eigenpairs expected = solve(a);
  const DirtyFloatEnvironment dirty;
  EXPECT_TRUE(same_results(solve(a), expected));
}

TEST(EighOperands, AreRefusedBeforeAnythingIsWritten) {
  const Tensor a = hermitian({random_entries(1)}, 4, f32);
  const Eigenpairs pairs = outputs_for(a, 4);
  const Operands outputs{pairs.w, pairs.v};
  EXPECT_ERROR(InvalidError, compute("eigh", {Tensor({{1, 4, 3}, f32})}, outputs), "square");
  EXPECT_ERROR(InvalidError, compute("eigh", {a.to(f16)}, outputs), "not f16");
  EXPECT_ERROR(InvalidError, compute("eigh", {a}, outputs, {{"last", 5.0}}), "last <= 4");
  EXPECT_ERROR(InvalidError, compute("eigh", {a}, outputs, {{"last", 2.0}}), "w has shape");
  EXPECT_ERROR(InvalidError, compute("eigh", {a}, {pairs.w.to(f64), pairs.v}), "f64");
  EXPECT_ERROR(InvalidError, compute("eigh", {a}, {{}, columns_of(a, 0, 2)}, {{"last", 2.0}}),
               "v overlaps a");
  EXPECT_TRUE(same_results(pairs, outputs_for(a, 4)));
}

TEST(EighOperands, AreRefusedAsTilesOrShards) {
  const Tensor a = hermitian({random_entries(1)}, 4, f32);
  const Eigenpairs pairs = outputs_for(a, 4);
  EXPECT_ERROR(Error, compute("eigh", {a.to(f32, tiled())}, {pairs.w, pairs.v}),
               "takes no tiles or shards, but a has layout=tile");
  const Tensor shards = a.to(f32, rows(Sharding::height, {2, 1}));
  EXPECT_ERROR(Error, compute("eigh", {a}, {pairs.w, shards}), "but v has");
  EXPECT_TRUE(same_results(pairs, outputs_for(a, 4)));
}

}  // namespace
}  // namespace opsweep::test
