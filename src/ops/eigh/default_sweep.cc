// The default sweeps of eigh and eigvalsh.

#include <fmt/format.h>

#include <utility>

#include "ops/eigh/operators.h"
#include "ops/eigh/signatures.h"
#include "ops/sweep_space.h"

namespace opsweep::eigh {
namespace {

using Values = std::vector<std::string>;
using Axis = Axes::value_type;
using Counts = std::vector<int>;

Axis all_dtypes() { return {"dtype", {"f32", "f64", "c64", "c128"}}; }
// Each precision, and both real and complex, at half the cost.
Axis two_dtypes() { return {"dtype", {"f32", "c128"}}; }
Axis triangles() { return {"uplo", {"L", "U"}}; }

// A batch of 1 stands for a matrix without a batch dimension.
Axis shapes(const Counts& orders, const Counts& batches = {1}) {
  Axis axis{"shape", {}};
  for (const int n : orders) {
    for (const int batch : batches) {
      axis.second.push_back(batch == 1 ? fmt::format("{0}x{0}", n)
                                       : fmt::format("{1}x{0}x{0}", n, batch));
    }
  }
  return axis;
}

class SweepBuilder {
 public:
  SweepSpace build(bool with_vectors) && {
    declare(with_vectors);
    add_sizes();
    add_triangles();
    add_lapack_types();
    add_structures();
    add_scales();
    add_non_finite();
    add_batches();
    add_subsets();
    add_strides();
    add_large();
    add("calls", {shapes({3, 33}, {5}),
                  two_dtypes(),
                  {"input", {"mixed"}},
                  {"warmups", {"1"}},
                  {"repeat", {"3"}}});
    if (with_vectors) add("calls", {shapes({4, 33}, {3}), two_dtypes(), {"outputs", {"w", "v"}}});
    return std::move(space_);
  }

 private:
  void add(std::string name, Axes axes) {
    space_.suites.push_back({std::move(name), std::move(axes)});
  }

  void declare(bool with_vectors) {
    space_ = space_of(make_signature(with_vectors));
    space_.usual = {{"shape", "3x33x33"}};
    const auto batched = [](const Shape& extents) {
      return Settings{{"shape", format_dims(Shape{extents[0], extents[1], extents[1]})}};
    };
    space_.forms = {{{{8, Limits::rows}, {4, Limits::order}}, batched}};
    space_.modes = {alternatives("uplo", triangles().second)};
    space_.inputs = {alternatives("input", {"gaussian", "mixed", "repeated+rotated"}),
                     alternatives("unread", {"zero", "poison"})};
    space_.judge_weight = 3;
  }

  // Closed forms end at 3 or 4, divide and conquer starts above 25, and Jacobi ends at 32.
  void add_sizes() {
    add("sizes",
        {shapes({0, 1, 2, 3, 4, 5, 8, 16, 17, 25, 26, 32, 33, 64, 65}), all_dtypes(), triangles()});
    add("sizes", {shapes({6, 7, 9, 15, 24, 31, 48, 49, 96, 128}), two_dtypes()});
  }

  void add_triangles() {
    add("triangles",
        {shapes({2, 3, 8, 33}, {3}), all_dtypes(), triangles(), {"unread", {"noise", "poison"}}});
    add("triangles", {shapes({5, 65}), two_dtypes(), triangles(), {"unread", {"zero", "poison"}}});
  }

  void add_lapack_types() {
    const Axis orders = shapes({2, 3, 5, 26});
    add("lapack",
        {orders,
         all_dtypes(),
         {"input",
          {"zero", "identity", "geometric", "clustered", "geometric+rotated", "clustered+rotated",
           "arithmetic+definite+rotated", "geometric+definite+rotated",
           "clustered+definite+rotated", "laplacian+graded"}}});
    add("lapack", {orders,
                   all_dtypes(),
                   {"input", {"arithmetic", "arithmetic+rotated", "uniform", "gaussian+banded"}},
                   {"low", {"-1"}},
                   {"high", {"1"}},
                   {"scale", {"1", "small", "large"}}});
  }

  void add_structures() {
    const Axis families{"input",
                        {"repeated+rotated",
                         "wilkinson",
                         "wilkinson+glued",
                         "wilkinson+glued+rotated",
                         "laplacian",
                         "laplacian+glued+permuted",
                         "clement",
                         "arrow",
                         "ones",
                         "signs+hollow",
                         "signs+sparse",
                         "rank_one",
                         "low_rank",
                         "deficient",
                         "low_rank+graded",
                         "low_rank+sparse",
                         "gaussian+graded",
                         "gaussian+graded+reversed",
                         "gaussian+graded+permuted",
                         "gaussian+hollow+graded",
                         "gaussian+sparse",
                         "gaussian+sparse+graded",
                         "gaussian+shifted",
                         "gaussian+glued"}};
    add("structures", {shapes({2, 3, 4, 8}, {9}), all_dtypes(), families});
    add("structures", {shapes({17, 33}), all_dtypes(), families});
    add("structures", {shapes({65}), {"dtype", {"f32"}}, families});
    // Squares of entries that are this far below the largest underflow, whatever the scaling.
    add("structures", {shapes({3, 8, 33}, {2}),
                       all_dtypes(),
                       {"input",
                        {"gaussian+graded+graded", "gaussian+graded+graded+reversed",
                         "gaussian+sparse+graded+graded+permuted"}}});
  }

  void add_scales() {
    const Axis orders = shapes({2, 3, 8, 33});
    add("scales", {orders,
                   {"dtype", {"f32", "c64"}},
                   {"scale",
                    {"1e-4", "1e-6", "1e-9", "1e-12", "1e-16", "1e-20", "1e-24", "1e-30", "1e6",
                     "1e12", "1e18", "1e24", "1e30"}}});
    add("scales", {orders,
                   {"dtype", {"f64", "c128"}},
                   {"scale",
                    {"1e-8", "1e-15", "1e-30", "1e-50", "1e-100", "1e-155", "1e-200", "1e-290",
                     "1e15", "1e50", "1e100", "1e155", "1e290"}}});
    add("scales", {shapes({1, 2, 3, 8, 26}),
                   all_dtypes(),
                   {"input", {"gaussian", "arithmetic", "wilkinson"}},
                   {"scale", {"least", "subnormal", "tiny", "huge", "max"}}});
    add("scales", {shapes({65}),
                   {"dtype", {"f32", "f64"}},
                   {"scale", {"subnormal", "small", "eps", "huge"}}});
  }

  // A structured matrix splits into blocks, behind which a NaN can hide.
  void add_non_finite() {
    add("non_finite",
        {shapes({1, 2, 3, 8, 33}),
         two_dtypes(),
         {"input", {"gaussian", "laplacian", "arithmetic"}},
         {"non_finite", {"nan", "inf"}},
         {"at", {"first", "middle", "last", "first_subdiagonal", "last_subdiagonal", "corner"}}});
    add("non_finite", {shapes({2, 5, 65}),
                       all_dtypes(),
                       triangles(),
                       {"input", {"laplacian"}},
                       {"unread", {"zero"}},
                       {"non_finite", {"nan", "-inf"}},
                       {"at", {"last_subdiagonal", "imaginary", "everywhere"}}});
  }

  void add_batches() {
    const Axis mixed{"input", {"mixed"}};
    add("batches",
        {shapes({3, 4}, {0, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65}), all_dtypes()});
    add("batches", {shapes({2, 3, 8}, {8, 17, 77}),
                    all_dtypes(),
                    mixed,
                    {"non_finite", {"none", "nan", "inf"}}});
    add("batches", {shapes({16, 33}, {17}), two_dtypes(), mixed, {"non_finite", {"none", "nan"}}});
    add("batches",
        {{"shape", {"1x5x5", "2x3x5x5", "2x1x3x4x4", "3x0x0", "2x0x4x4", "33x1x1", "1025x3x3"}},
         two_dtypes()});
  }

  void add_subsets() {
    const Axis families{"input", {"gaussian", "repeated+rotated", "wilkinson+glued"}};
    add("subsets", {shapes({4, 33}, {3}),
                    two_dtypes(),
                    families,
                    {"first", {"0", "1"}},
                    {"last", {"1", "3"}}});
    add("subsets", {shapes({4, 33}, {3}),
                    all_dtypes(),
                    triangles(),
                    {"first", {"3"}},
                    {"unread", {"poison"}}});
    add("subsets",
        {shapes({8, 65}), {"first", {"2"}}, {"last", {"7"}}, {"scale", {"tiny", "eps", "huge"}}});
    add("subsets",
        {shapes({8, 33}, {7}), {"first", {"2"}}, {"last", {"7"}}, {"non_finite", {"nan"}}});
  }

  void add_strides() {
    add("strides", {shapes({3, 33}, {3}),
                    two_dtypes(),
                    triangles(),
                    {"a.strides", space_.stride_patterns},
                    {"unread", {"poison"}}});
  }

  void add_large() {
    add("large", {shapes({129}), all_dtypes(), {"uplo", {"U"}}, {"unread", {"poison"}}});
    add("large", {shapes({129}),
                  {"input", {"identity", "wilkinson+glued", "repeated+rotated", "low_rank"}},
                  {"dtype", {"f32", "c64"}}});
    add("large", {shapes({300}), {"scale", {"eps"}}, {"dtype", {"f32", "f64", "c64"}}});
  }

  SweepSpace space_;
};

}  // namespace

SweepSpace sweep_space(bool with_vectors) { return SweepBuilder().build(with_vectors); }

}  // namespace opsweep::eigh
