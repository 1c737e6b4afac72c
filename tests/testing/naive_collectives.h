#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/call.h"

/// The collectives as one would write them in NumPy, with split and concatenate on arrays of
/// labels. Nothing here comes from the reference or the kernels, not even Mesh.
namespace opsweep::test {

/// An element of some rank's x, or a zero.
struct Label {
  static constexpr std::int64_t kZero = -1;
  std::int64_t rank = kZero;
  std::int64_t position = 0;
};

struct Labels {
  Shape shape;
  std::vector<Label> items;

  static Labels of_rank(const Shape& shape, std::int64_t rank) {
    Labels x{shape, std::vector<Label>(element_count(shape))};
    for (std::int64_t i = 0; i < std::ssize(x.items); ++i) x.items[i] = {rank, i};
    return x;
  }

  [[nodiscard]] std::size_t axis(std::int64_t dim) const {
    return dim < 0 ? dim + shape.size() : dim;
  }
  [[nodiscard]] std::int64_t size_from(std::int64_t dim) const {
    return element_count({shape.begin() + axis(dim), shape.end()});
  }

  [[nodiscard]] Labels piece(std::int64_t dim, std::int64_t count, std::int64_t which) const {
    Labels result{shape};
    result.shape[axis(dim)] /= count;
    const std::int64_t run = result.size_from(dim);
    for (std::int64_t i = 0; i < std::ssize(items); ++i) {
      if (i / run % count == which) result.items.push_back(items[i]);
    }
    return result;
  }
};

inline Labels concatenate(const std::vector<Labels>& pieces, std::int64_t dim) {
  Labels result{pieces[0].shape};
  result.shape[result.axis(dim)] *= std::ssize(pieces);
  const std::int64_t run = pieces[0].size_from(dim);
  for (std::int64_t first = 0; first < std::ssize(pieces[0].items); first += run) {
    for (const Labels& piece : pieces) {
      std::copy_n(piece.items.begin() + first, run, std::back_inserter(result.items));
    }
  }
  return result;
}

class NaiveCollective {
 public:
  /// For a valid call, whose attributes have their defaults.
  NaiveCollective(std::string op, Shape shape, Attributes attributes)
      : op_(std::move(op)),
        shape_(std::move(shape)),
        attributes_(std::move(attributes)),
        mesh_(integers(attributes_, "mesh")) {}

  /// The terms of a rank's y, which are reduced element by element. A move has one.
  [[nodiscard]] std::vector<Labels> terms(std::int64_t rank) const {
    if (op_ == "mesh_shard") return {shard(rank)};
    const Shape group =
        line(rank, attributes_.contains("cluster_axis") ? whole("cluster_axis") : kWholeMesh);
    const std::int64_t own = std::ranges::find(group, rank) - group.begin();
    if (op_ == "broadcast") return {x(group[whole("root")])};
    if (op_ == "collective_permute") {
      const Shape ends = integers(attributes_, "source_target_pairs");
      for (std::size_t i = 0; i < ends.size(); i += 2) {
        if (ends[i + 1] == own) return {x(group[ends[i]])};
      }
      return {x(Label::kZero)};
    }
    std::vector<Labels> received;
    for (const std::int64_t source : group) {
      Labels& sent = received.emplace_back(x(source));
      if (op_ == "all_to_all") sent = sent.piece(whole("split_dim"), std::ssize(group), own);
      if (op_ == "reduce_scatter") sent = sent.piece(whole("dim"), std::ssize(group), own);
    }
    if (op_ == "all_gather") return {concatenate(received, whole("dim"))};
    if (op_ == "all_to_all") return {concatenate(received, whole("concat_dim"))};
    return received;
  }

 private:
  static constexpr std::int64_t kWholeMesh = -1;

  [[nodiscard]] std::int64_t whole(std::string_view name) const {
    return static_cast<std::int64_t>(number(attributes_, name));
  }
  [[nodiscard]] Labels x(std::int64_t rank) const { return Labels::of_rank(shape_, rank); }

  [[nodiscard]] Shape line(std::int64_t rank, std::int64_t axis) const {
    Shape ranks;
    for (std::int64_t other = 0; other < element_count(mesh_); ++other) {
      if (axis == kWholeMesh || mesh_.size() == 1 ||
          unravel(other, mesh_)[1 - axis] == unravel(rank, mesh_)[1 - axis]) {
        ranks.push_back(other);
      }
    }
    return ranks;
  }

  [[nodiscard]] Labels shard(std::int64_t rank) const {
    const bool to_full = to_string(attributes_.at("shard_direction")) == "shard_to_full";
    const std::string type = to_string(attributes_.at("shard_type"));
    if (type == "maximal") return x(to_full || rank == 0 ? 0 : Label::kZero);
    if (type != "devices") return x(rank);
    const Shape dims = integers(attributes_, "shard_dims");
    if (to_full) return joined(rank, dims, 0);
    Labels y = x(rank);
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] >= 0) y = y.piece(dims[axis], mesh_[axis], unravel(rank, mesh_)[axis]);
    }
    return y;
  }

  // Over the mesh's axes from `axis` on.
  // NOLINTNEXTLINE(misc-no-recursion)
  [[nodiscard]] Labels joined(std::int64_t rank, const Shape& dims, std::int64_t axis) const {
    if (axis == std::ssize(dims)) return x(rank);
    if (dims[axis] < 0) return joined(rank, dims, axis + 1);
    std::vector<Labels> pieces;
    for (const std::int64_t other : line(rank, axis)) {
      pieces.push_back(joined(other, dims, axis + 1));
    }
    return concatenate(pieces, dims[axis]);
  }

  std::string op_;
  Shape shape_;
  Attributes attributes_;
  Shape mesh_;
};

}  // namespace opsweep::test
