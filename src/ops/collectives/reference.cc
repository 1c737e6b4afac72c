#include "ops/collectives/reference.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "support/float_environment.h"
#include "tensor/chunks.h"

namespace opsweep::collectives {
namespace {

std::int64_t combine_integers(Reduction reduction, DType dtype, std::int64_t a, std::int64_t b) {
  if (reduction == Reduction::min) return std::min(a, b);
  if (reduction == Reduction::max || dtype == DType::boolean) return std::max(a, b);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

}  // namespace

Reference::Reference(const Collective& collective, std::int64_t rank, RankInputs& inputs)
    : collective_(collective),
      inputs_(inputs),
      dtype_(inputs.geometry().dtype()),
      group_(collective.group(rank)),
      first_source_(group_[0]),
      shape_(collective.output_shape),
      size_(element_count(shape_)) {
  const std::int64_t count = std::ssize(group_);
  const std::int64_t position = collective.position(rank);
  if (collective.concat_dim) {
    add_step(true, *collective.concat_dim, count, count > 1 ? group_[1] - group_[0] : 0);
  }
  if (collective.split_dim) add_step(false, *collective.split_dim, count, position);
  if (collective.operation == Operation::mesh_shard) plan_shards(rank);
  if (collective.operation == Operation::broadcast) first_source_ = group_[collective.root];
  if (collective.operation != Operation::collective_permute) return;
  first_source_.reset();
  for (const auto& [source, target] : collective.source_target_pairs) {
    if (target == position) first_source_ = group_[source];
  }
}

void Reference::add_step(bool is_join, std::size_t dim, std::int64_t count, std::int64_t choice) {
  if (is_join) shape_[dim] /= count;
  const std::int64_t run =
      std::accumulate(shape_.begin() + dim, shape_.end(), std::int64_t{1}, std::multiplies());
  if (!is_join) shape_[dim] *= count;
  steps_.push_back({is_join, run, count, choice});
}

// The first axis splits first, and joins last.
void Reference::plan_shards(std::int64_t rank) {
  first_source_ = collective_.is_maximal ? 0 : rank;
  if (collective_.is_maximal && !collective_.to_full && rank != 0) first_source_.reset();
  const Shape& mesh = collective_.mesh.shape();
  const Shape coordinates = collective_.mesh.coordinates(rank);
  for (std::size_t turn = 0; turn < mesh.size(); ++turn) {
    const std::size_t axis = collective_.to_full ? turn : mesh.size() - 1 - turn;
    const std::int64_t dim = collective_.shard_dims[axis];
    if (dim == kReplicated) continue;
    if (collective_.to_full) {
      const std::int64_t ranks_apart = contiguous_strides(mesh)[axis];
      *first_source_ -= coordinates[axis] * ranks_apart;
      add_step(true, dim, mesh[axis], ranks_apart);
    } else {
      add_step(false, dim, mesh[axis], coordinates[axis]);
    }
  }
}

Origin Reference::origin_of(std::int64_t position) const {
  Origin origin{first_source_, position, size_ - position};
  for (const Step& step : steps_) {
    const std::int64_t turn = origin.position / step.run;
    const std::int64_t within = origin.position % step.run;
    origin.length = std::min(origin.length, step.run - within);
    if (step.is_join) {
      *origin.rank += turn % step.count * step.choice;
      origin.position = turn / step.count * step.run + within;
    } else {
      origin.position = (turn * step.count + step.choice) * step.run + within;
    }
  }
  return origin;
}

bool Reference::is_unique() const { return !collective_.reduction || is_integral(dtype_); }

void Reference::read(std::int64_t first, std::int64_t count, std::byte* plain) {
  const std::int64_t bytes = plain_bytes(dtype_);
  for (std::int64_t done = 0; done < count;) {
    Origin origin = origin_of(first + done);
    origin.length = std::min(origin.length, count - done);
    if (!origin.rank) {
      std::memset(plain + done * bytes, 0, origin.length * bytes);
    } else {
      inputs_.read(*origin.rank, origin.position, origin.length, plain + done * bytes);
      if (collective_.reduction) reduce_integers(origin, plain + done * bytes);
    }
    done += origin.length;
  }
}

void Reference::reduce_integers(const Origin& origin, std::byte* plain) {
  const std::int64_t bytes = plain_bytes(dtype_);
  plain_.resize(origin.length * bytes);
  for (const std::int64_t rank : std::span(group_).subspan(1)) {
    inputs_.read(rank, origin.position, origin.length, plain_.data());
    for (std::int64_t at = 0; at < origin.length * bytes; at += bytes) {
      const std::int64_t total =
          combine_integers(*collective_.reduction, dtype_, load_integer(dtype_, plain + at),
                           load_integer(dtype_, &plain_[at]));
      store_integer(dtype_, total, plain + at);
    }
  }
}

void Reference::read_terms(std::int64_t first_in_x, std::span<Terms> terms) {
  const std::int64_t count = std::ssize(terms) / part_count(dtype_);
  plain_.resize(count * plain_bytes(dtype_));
  parts_.resize(terms.size());
  std::ranges::fill(terms, Terms());
  for (const std::int64_t rank : group_) {
    inputs_.read(rank, first_in_x, count, plain_.data());
    widen_plain(dtype_, plain_.data(), count, parts_.data());
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i].add(parts_[i]);
  }
}

Tensor Reference::tensor() {
  const CleanFloatEnvironment environment;
  const DType wide = is_complex(dtype_) ? DType::c128 : DType::f64;
  Tensor y(Geometry(collective_.output_shape, is_unique() ? plain_type(dtype_) : wide));
  if (is_unique()) {
    read(0, size_, y.address({}));
    return y;
  }
  auto* part = reinterpret_cast<double*>(y.address({}));
  std::vector<Terms> terms;
  for (std::int64_t position = 0; position < size_;) {
    const Origin origin = origin_of(position);
    const std::int64_t length = std::min(origin.length, kChunkElements);
    terms.resize(length * part_count(dtype_));
    read_terms(origin.position, terms);
    for (const Terms& each : terms) *part++ = each.result(*collective_.reduction);
    position += length;
  }
  return y;
}

}  // namespace opsweep::collectives
