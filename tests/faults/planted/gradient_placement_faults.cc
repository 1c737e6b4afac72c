// Faults in tiles, shards, interleaved pages and block floats.

#include <algorithm>
#include <utility>

#include "faults/planted/gradient_kernel.h"
#include "support/integers.h"

namespace opsweep::faults {
namespace {

// The row of the padded, folded tensor that holds a row-major position.
std::int64_t folded_row(const Geometry& geometry, std::int64_t position) {
  const auto [height, width] = geometry.matrix();
  const std::int64_t row = position / width;
  return row / height * round_up(height, geometry.is_tiled() ? kTileSide : 1) + row % height;
}

bool in_uneven_shard(const Geometry& geometry, std::int64_t position) {
  const std::int64_t height = geometry.folded().height;
  return geometry.placement().is_sharded() &&
         folded_row(geometry, position) >= height - height % geometry.shard_shape().height;
}

bool past_unpadded_shards(const Geometry& geometry, std::int64_t position) {
  const std::int64_t unpadded_rows = geometry.size() / geometry.matrix().width;
  return geometry.placement().is_sharded() &&
         folded_row(geometry, position) >= round_up(unpadded_rows, geometry.shard_shape().height);
}

bool in_last_partial_round(const Geometry& geometry, std::int64_t position) {
  if (geometry.placement().sharding != Sharding::interleaved) return false;
  const std::size_t shortest_bank = geometry.buffer_bytes(geometry.buffer_count() - 1);
  return storage_bytes(geometry.dtype(), geometry.run_at(position).start.offset) >= shortest_bank;
}

// A column-major block grid is turned as well, so that its shards still fit.
void ignore_orientation(Placement& placement, const Geometry& /*geometry*/) {
  if (placement.sharding == Sharding::block && placement.orientation == Orientation::col_major) {
    std::swap(placement.grid.x, placement.grid.y);
  }
  placement.orientation = Orientation::row_major;
}

void derive_shard_shape(Placement& placement, const Geometry& /*geometry*/) {
  placement.shard_shape.reset();
}

void assume_eight_banks(Placement& placement, const Geometry& /*geometry*/) { placement.banks = 8; }

void reverse_shards_of_x(Call& call) {
  const Tensor& x = *call.inputs[1];
  const std::vector<Shard> shards = x.geometry().shards();
  if (shards.empty()) return;
  const Tensor seen(x.geometry());
  for (std::size_t i = 0; i < shards.size(); ++i) {
    std::ranges::copy(x.buffer(shards[shards.size() - 1 - i].buffer),
                      seen.buffer(shards[i].buffer).begin());
  }
  call.inputs[1] = seen;
}

// For the inputs that `borrower` and `lender` number, if both can have the lender's placement.
Kernel borrowing_placement(std::size_t borrower, std::size_t lender) {
  return with_call([=](Call& call) {
    const Placement& other = call.inputs[lender]->geometry().placement();
    const Tensor& tensor = *call.inputs[borrower];
    const bool both_strided = other.is_strided() && tensor.geometry().placement().is_strided();
    if (both_strided || is_block_float(tensor.dtype())) return;
    call.inputs[borrower] = misread(tensor, other);
  });
}

// Harmless, until a block float's padding and elements share an exponent.
void compute_padding_too(Call& call) {
  const auto plainly_tiled = [](const std::optional<Tensor>& tensor) {
    return tensor && tensor->geometry().is_tiled() &&
           tensor->geometry().placement().sharding == Sharding::none;
  };
  if (!std::ranges::all_of(call.inputs, plainly_tiled) ||
      !std::ranges::all_of(call.outputs, plainly_tiled)) {
    return;
  }
  for (Operands* operands : {&call.inputs, &call.outputs}) {
    for (std::optional<Tensor>& tensor : *operands) {
      const auto [height, width] = tensor->geometry().folded();
      tensor = Tensor(Geometry({height, width}, tensor->dtype(), {.layout = Layout::tile}),
                      {tensor->buffer(0).data()});
    }
  }
}

void swap_nibbles(const Tensor& tensor) {
  if (tensor.dtype() != DType::bfp4) return;
  const std::size_t tile_bytes = storage_bytes(DType::bfp4, kTileElements);
  for (std::size_t i = 0; i < tensor.geometry().buffer_count(); ++i) {
    const std::span<std::byte> bytes = tensor.buffer(i);
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      const bool is_exponent = at % tile_bytes < kTileElements / kBlockElements;
      if (!is_exponent) bytes[at] = bytes[at] << 4 | bytes[at] >> 4;
    }
  }
}

// In reading and in writing, so the mistake cancels while every operand is bfp4.
void high_nibble_first(const Call& call) {
  Call seen = call;
  for (std::optional<Tensor>& input : seen.inputs) {
    input = misread(*input, input->geometry());
    swap_nibbles(*input);
  }
  run_right(seen);
  swap_nibbles(*call.outputs[0]);
}

}  // namespace

void add_gradient_placement_faults(Catalogue& catalogue) {
  using enum Kind;
  const std::vector<Fault> faults{
      {"grad_takes_x_placement",
       "elu_bw",
       "reads grad in the layout and shards of x",
       "crossed",
       {value},
       borrowing_placement(0, 1)},
      {"c_takes_b_placement",
       "addcmul_bw",
       "reads c in the layout and shards of b",
       "crossed",
       {value},
       borrowing_placement(3, 2)},
      {"shards_reversed",
       "elu_bw",
       "takes the shards of x from the last core first",
       "shards",
       {value},
       with_call(reverse_shards_of_x)},
      {"orientation_ignored",
       "elu_bw",
       "counts cores along x first, always",
       "crossed",
       {value, unwritten},
       with_placement(ignore_orientation)},
      {"shard_shape_ignored",
       "elu_bw",
       "derives the shard shape from the grid",
       "shards",
       {value, unwritten},
       with_placement(derive_shard_shape)},
      {"uneven_shard_dropped",
       "elu_bw",
       "rounds the count of shards down",
       "shards",
       {unwritten},
       skipping(in_uneven_shard)},
      {"sharded_before_padding",
       "elu_bw",
       "counts shards from the unpadded height",
       "shards",
       {unwritten},
       skipping(past_unpadded_shards)},
      {"eight_banks",
       "elu_bw",
       "takes every device to have eight banks",
       "shards",
       {unwritten},
       with_placement(assume_eight_banks)},
      {"last_pages_dropped",
       "elu_bw",
       "gives each bank pages / banks pages",
       "shards",
       {unwritten},
       skipping(in_last_partial_round)},
      {"padding_takes_exponent",
       "addcdiv_bw",
       "packs results of the padding into block floats",
       "tiles",
       {value},
       with_call(compute_padding_too)},
      {"high_nibble_first",
       "elu_bw",
       "reads and writes bfp4 pairs in the wrong order",
       "mixed",
       {value},
       high_nibble_first},
  };
  std::ranges::copy(faults, std::back_inserter(catalogue.faults));
}

}  // namespace opsweep::faults
