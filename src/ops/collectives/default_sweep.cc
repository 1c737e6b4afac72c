// The default sweeps of the collectives. They are written in terms of the piece that one rank
// gives to another, so that one list of shapes suits operators that join and those that split.

#include <span>
#include <utility>

#include "ops/collectives/operators.h"
#include "ops/sweep_space.h"

namespace opsweep::collectives {
namespace {

using Words = std::vector<std::string>;

struct Cluster {
  Shape mesh;
  ClusterAxis axis;
};

struct Piece {
  Shape shape;
  /// Those along which it is joined or split.
  std::vector<std::int64_t> dims;
};

class SweepWriter {
 public:
  explicit SweepWriter(Operation operation)
      : operation_(operation),
        reduces_(operation == Operation::all_reduce || operation == Operation::reduce_scatter) {}

  SweepSpace write() && {
    declare();
    add_meshes();
    add_dims();
    add_values();
    add_tiles();
    add_placements();
    add_attributes();
    add("empty", {kPair}, {{{0}, {0}}, {{0, 5}, {0, 1}}, {{3, 0, 2}, {0, 1}}},
        {{"layout", {"row_major", "tile"}}});
    // Apart, since a stale result that a second call corrects would only be called unsteady.
    add("state", {kPair, {{2, 2}, 0}}, {{{5, 33}, {0, 1}}},
        {{"layout", {"row_major", "tile"}}, {"warmups", {"2"}}});
    add("repeat", {kTriple}, {{{5, 33}, {1}}}, {{"input", {"uniform"}}, {"repeat", {"3"}}});
    add("large", {kPair}, {{{257, 513}, {1}}}, {{"layout", {"tile"}}});
    // Libraries go from trees to rings for large messages, which some counts of ranks cut unevenly.
    add("large", {{{6}}}, {{{3, 22003}, {1}}}, {});
    return std::move(space_);
  }

 private:
  inline static const Cluster kPair{{1, 2}};
  inline static const Cluster kTriple{{1, 3}};

  void declare() {
    space_.dtypes = {DType::f32, DType::bf16, DType::i32};
    space_.strided = {"x", "y"};
    const auto form = [&](std::vector<SweptDim> dims, std::int64_t dim) {
      return ShapeForm{std::move(dims), [dim, operation = operation_](const Shape& extents) {
                         const Cluster cluster{{extents[0]}};
                         const Shape piece(extents.begin() + 1, extents.end());
                         Settings settings{{"mesh", format_dims(cluster.mesh)}};
                         const std::vector<Axes> all =
                             SweepWriter(operation).calls(cluster, piece, dim);
                         for (const auto& [key, values] : all[0])
                           settings.emplace_back(key, values[0]);
                         return settings;
                       }};
    };
    using enum Limits;
    space_.forms = {form({{3, ranks}, {3, rows}, {5, row}}, 0),
                    form({{2, listed}, {3, batch}, {5, rows}}, 1)};
    space_.usual = form({}, 0).spell({2, 2, 3, 5});
    if (reduces_) space_.modes = {alternatives("reduce_type", {"sum", "min", "max"})};
  }

  void add_meshes() {
    std::vector<Cluster> clusters{{{1}},    {{2}},       kPair,      {{2, 1}},
                                  {{3}, 0}, {{1, 4}, 1}, {{1, 4}, 0}};
    for (const Shape& mesh : {Shape{2, 2}, Shape{2, 4}, Shape{8, 4}}) {
      clusters.insert(clusters.end(), {{mesh}, {mesh, 0}, {mesh, 1}});
    }
    clusters.insert(clusters.end(), {{{1, 8}}, {{1, 32}, 1}});
    add("meshes", clusters, {{{3, 5}, {0, 1}}}, {{"dtype", {"f32", "bf16"}}});
  }

  void add_dims() {
    Shape deep(kMaxRank, 1);
    deep[0] = deep[7] = deep[15] = 2;
    add("dims", {kPair, {{2, 2}, 0}},
        {{{1}, {0}},
         {{67}, {0, -1}},
         {{4, 6}, {0, 1, -1, -2}},
         {{2, 3, 5}, {0, 1, 2, -3}},
         {{2, 1, 3, 1}, {0, 1, 2, 3}},
         {{1, 2, 1, 3, 2, 1, 2, 3}, {1, 4, -2}},
         {deep, {0, 8, 15, -16}}},
        {});
    if (!has_dim()) add("dims", {kPair}, {{{}, {0}}}, {{"layout", {"row_major", "tile"}}});
  }

  void add_values() {
    const Words floats{"f64", "f32", "f16", "bf16"};
    const Words ordered{"f64", "f32", "f16", "bf16", "bool", "i8", "u8", "i16", "i32", "i64"};
    const Axes::value_type complex{"dtype", {"c64", "c128"}};
    const Axes::value_type raw{"input", {"bits", "special"}};
    add("dtypes", {kTriple}, {{{5, 37}, {0, 1}}}, with_reductions({{"dtype", ordered}}));
    add("dtypes", {kTriple}, {{{5, 37}, {0, 1}}}, {complex});
    add("bits", {kPair}, {{{9, 257}, {1}}}, with_reductions({{"dtype", ordered}, raw}));
    add("bits", {kPair}, {{{9, 257}, {1}}}, {complex, raw});
    add("bits", {kTriple}, {{{9, 37}, {1}}},
        with_reductions({{"dtype", floats}, {"input", {"special"}}, {"layout", {"tile"}}}));
    if (!reduces_) return;
    const Axes::value_type rounded{"input", {"uniform", "positive"}};
    add("rounding", {kPair, kTriple, {{1, 8}}}, {{{4, 67}, {0}}}, {{"dtype", floats}, rounded});
    add("rounding", {kTriple}, {{{4, 67}, {0}}}, {complex, rounded});
    add("rounding", {kTriple}, {{{4, 37}, {0, 1}}},
        with_reductions({{"dtype", {"bfp8"}}, {"input", {"uniform"}}}));
    add("meshes", {{{2, 4}, 0}, {{2, 4}, 1}, {{8, 4}}}, {{{5, 67}, {0}}},
        with_reductions({{"dtype", {"bf16", "bfp4", "i8", "bool"}}}));
  }

  void add_tiles() {
    const std::vector<Piece> pieces{{{1}, {0}},         {{1, 1, 1, 31}, {2, 3}}, {{33, 1}, {0, 1}},
                                    {{31, 33}, {0, 1}}, {{16, 48}, {0, 1}},      {{32, 32}, {0, 1}},
                                    {{64, 32}, {0, 1}}, {{2, 33, 65}, {0, 1, 2}}};
    add("tiles", {kPair}, pieces, {{"layout", {"tile"}}, {"dtype", {"f32", "bf16"}}});
    add("tiles", {kTriple}, pieces, {{"layout", {"tile"}}, {"dtype", {"u8"}}});
    add("tiles", {kPair}, {{{17, 35}, {1}}},
        {{"layout", {"tile"}}, {"dtype", {"f16", "bool", "i16", "i32", "i64", "f64", "c128"}}});
    add("tiles", {{{2, 4}, 0}, {{2, 4}, 1}}, {{{3, 31}, {0, 1}}},
        {{"layout", {"tile"}}, {"padding", {"poison", "zero"}}});
    add("blocks", {kPair}, pieces, {{"dtype", {"bfp8", "bfp4"}}});
    add("blocks", {kTriple}, {{{5, 21}, {0, 1}}},
        with_reductions({{"dtype", {"bfp8", "bfp4"}}, {"shard", {"none", "width"}}}));
  }

  void add_placements() {
    const Axes::value_type layouts{"layout", {"row_major", "tile"}};
    add("shards", {kPair}, {{{32, 64}, {0, 1}}, {{33, 37}, {0, 1}}},
        {layouts, {"shard", {"interleaved", "height", "width", "block"}}, {"grid", {"3x2"}}});
    add("shards", {kPair}, {{{2, 32, 32}, {0}}},
        {layouts, {"shard", {"block", "matrix"}}, {"orientation", {"col_major"}}});
    add("crossed", {kPair}, {{{17, 35}, {0, 1}}},
        {layouts,
         {"shard", {"none", "height"}},
         {"grid", {"2x2"}},
         {"out.layout", layouts.second},
         {"out.shard", {"none", "width"}}});
    add("strides", {kPair}, {{{2, 3, 5}, {2}}}, {{"strides", space_.stride_patterns}});
    add("strides", {kPair}, {{{2, 3, 4, 5}, {0, 1}}}, {{"x.strides", {"channels_last"}}});
    add("strides", {kPair}, {{{2, 3, 5}, {0, 2}}}, {{"offset", {"1"}}, {"dtype", {"u8"}}});
  }

  void add_attributes() {
    const auto add_with = [&](Axes axes) {
      axes.emplace_back("layout", Words{"row_major", "tile"});
      space_.suites.push_back({"attributes", std::move(axes)});
    };
    const Axes::value_type directions{"shard_direction", {"full_to_shard", "shard_to_full"}};
    if (operation_ == Operation::mesh_shard) {
      add_with({{"shape", {"8x3x16"}},
                {"mesh", {"2x4"}},
                {"shard_dims", {"0x2", "2x0", "2x2", "-1x2", "0x-1", "-1x-1"}},
                directions});
      add_with({{"shape", {"3x5"}},
                {"mesh", {"1x2", "2x2"}},
                {"shard_type", {"replicate", "maximal", "manual"}},
                directions});
    } else if (operation_ == Operation::broadcast) {
      add_with({{"shape", {"3x5"}}, {"mesh", {"4", "2x2"}}, {"root", {"0", "1", "2", "3"}}});
    } else if (operation_ == Operation::collective_permute) {
      add_with({{"shape", {"3x5"}},
                {"mesh", {"1x4", "2x4"}},
                {"cluster_axis", {"1"}},
                {"source_target_pairs", {"chain", "reverse", "0:0+1:3", "2:1", "none"}},
                {"dtype", {"f32", "i16"}}});
    }
  }

  [[nodiscard]] bool has_dim() const {
    return operation_ != Operation::all_reduce && operation_ != Operation::broadcast &&
           operation_ != Operation::collective_permute;
  }

  [[nodiscard]] Axes with_reductions(Axes axes) const {
    if (reduces_) axes.emplace_back("reduce_type", Words{"sum", "min", "max"});
    return axes;
  }

  void add(const std::string& name, const std::vector<Cluster>& clusters,
           const std::vector<Piece>& pieces, const Axes& rest) {
    for (const Cluster& cluster : clusters) {
      for (const Piece& piece : pieces) {
        for (const std::int64_t dim :
             std::span(piece.dims).first(has_dim() ? piece.dims.size() : 1)) {
          for (Axes& axes : calls(cluster, piece.shape, dim)) {
            axes.emplace_back("mesh", Words{format_dims(cluster.mesh)});
            axes.insert(axes.end(), rest.begin(), rest.end());
            space_.suites.push_back({name, std::move(axes)});
          }
        }
      }
    }
  }

  // The settings of the calls whose pieces have this shape.
  [[nodiscard]] std::vector<Axes> calls(const Cluster& cluster, const Shape& piece,
                                        std::int64_t dim) const {
    const std::int64_t ranks = Mesh(cluster.mesh).group_size(cluster.axis);
    const std::int64_t index = dim < 0 ? dim + std::ssize(piece) : dim;
    Shape whole = piece;
    if (has_dim()) whole[index] *= ranks;
    const auto word = [](std::int64_t number) { return std::to_string(number); };
    if (operation_ == Operation::mesh_shard) {
      Axes::value_type dims{"dim", {word(dim)}};
      if (cluster.axis) {
        Shape along(cluster.mesh.size(), kReplicated);
        along[*cluster.axis] = index;
        dims = {"shard_dims", {format_dims(along)}};
      }
      return {{{"shape", {format_dims(whole)}}, dims},
              {{"shape", {format_dims(piece)}}, dims, {"shard_direction", {"shard_to_full"}}}};
    }
    Axes axes{{"shape", {format_dims(operation_ == Operation::all_gather ? piece : whole)}}};
    if (cluster.axis) axes.emplace_back("cluster_axis", Words{std::to_string(*cluster.axis)});
    if (operation_ == Operation::all_to_all) {
      axes.emplace_back("split_dim", Words{word(dim)});
      axes.emplace_back("concat_dim", Words{word(dim), word((index + 1) % std::ssize(piece))});
    } else if (has_dim()) {
      axes.emplace_back("dim", Words{word(dim)});
    } else if (operation_ == Operation::broadcast && ranks > 1) {
      axes.emplace_back("root", Words{"1"});
    }
    return {axes};
  }

  Operation operation_;
  bool reduces_;
  SweepSpace space_;
};

}  // namespace

SweepSpace sweep_space(Operation operation) { return SweepWriter(operation).write(); }

}  // namespace opsweep::collectives
