// Faults in addressing row-major tensors: strides, alignment and the width of indices.

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "faults/planted/gradient_kernel.h"

namespace opsweep::faults {
namespace {

constexpr std::uintptr_t kAlignment = 16;
constexpr std::int64_t kSixteenBits = 1 << 16;

using StrideMistake = std::function<void(Strides&, const Shape&)>;

void misread_strides(std::optional<Tensor>& tensor, const StrideMistake& mistake) {
  if (!tensor->geometry().placement().is_strided()) return;
  Strides strides = tensor->geometry().strides();
  mistake(strides, tensor->shape());
  tensor = misread(*tensor, Placement{.strides = strides});
}

Kernel with_input_strides(StrideMistake mistake) {
  return with_call([mistake = std::move(mistake)](Call& call) {
    for (std::optional<Tensor>& input : call.inputs) misread_strides(input, mistake);
  });
}

Kernel borrowing_strides(std::size_t borrower, std::size_t lender) {
  return with_call([=](Call& call) {
    const Geometry other = call.inputs[lender]->geometry();
    if (!other.placement().is_strided()) return;
    misread_strides(call.inputs[borrower],
                    [&](Strides& strides, const Shape&) { strides = other.strides(); });
  });
}

void ignore_strides(Strides& strides, const Shape& shape) { strides = contiguous_strides(shape); }

void drop_signs(Strides& strides, const Shape& /*shape*/) {
  for (std::int64_t& stride : strides) stride = std::abs(stride);
}

void default_zero_strides(Strides& strides, const Shape& shape) {
  for (std::size_t d = 0; d < strides.size(); ++d) {
    if (strides[d] == 0) strides[d] = contiguous_strides(shape)[d];
  }
}

// Removes dimensions of size 1 from the shape, but takes the last strides to be theirs that stay.
void squeeze_shape_alone(Strides& strides, const Shape& shape) {
  if (strides == contiguous_strides(shape)) return;
  const Strides given = strides;
  auto next = given.rbegin();
  for (std::size_t d = shape.size(); d-- > 0;) {
    if (shape[d] != 1) strides[d] = *next++;
  }
}

void fold_to_rank_four(Strides& strides, const Shape& shape) {
  for (std::int64_t d = std::ssize(shape) - 5; d >= 0; --d)
    strides[d] = strides[d + 1] * shape[d + 1];
}

void write_densely(const Call& call) {
  const Tensor& dx = *call.outputs[0];
  if (!dx.geometry().placement().is_strided()) return run_right(call);
  const Tensor dense(Geometry(dx.shape(), dx.dtype()));
  store(evaluate(call)[0], dense);
  copy_bytes(dense, dx);
}

void dc_takes_db_strides(const Call& call) {
  const auto is_strided = [](const std::optional<Tensor>& tensor) {
    return tensor && tensor->geometry().placement().is_strided();
  };
  Call seen = call;
  if (is_strided(call.outputs[1]) && is_strided(call.outputs[2])) {
    seen.outputs[2] = misread(*call.outputs[2], call.outputs[1]->geometry().placement());
  }
  run_right(seen);
  if (seen.outputs[2] && seen.outputs[2]->address({}) != call.outputs[2]->address({})) {
    copy_bytes(*seen.outputs[2], *call.outputs[2]);
  }
}

void clear_whole_span(Call& call) { std::ranges::fill(call.outputs[0]->buffer(0), std::byte{0}); }

std::uintptr_t misalignment(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.address({})) % kAlignment;
}

// This reads the guard zone, at most.
void move_back(std::optional<Tensor>& tensor, std::uintptr_t bytes) {
  if (!tensor->geometry().is_contiguous()) return;
  tensor = Tensor(tensor->geometry(), {tensor->address({}) - bytes});
}

void align_down(Call& call) { move_back(call.inputs[1], misalignment(*call.inputs[1])); }

// Peels elements until x is aligned, then uses aligned loads for grad as well.
void peel_for_x_alone(Call& call) {
  if (call.inputs[0]->dtype() != call.inputs[1]->dtype()) return;
  move_back(call.inputs[0],
            (misalignment(*call.inputs[0]) - misalignment(*call.inputs[1])) % kAlignment);
}

void wrap_index(Values& values, const Tensor& /*output*/) {
  for (std::size_t i = kSixteenBits; i < values.size(); ++i) values[i] = values[i % kSixteenBits];
}

bool past_short_row(const Geometry& geometry, std::int64_t position) {
  const std::int64_t width = geometry.matrix().width;
  return position % width >= width % kSixteenBits;
}

bool past_launch_limit(const Geometry& geometry, std::int64_t position) {
  return position / geometry.matrix().width >= kSixteenBits - 1;
}

}  // namespace

void add_gradient_stride_faults(Catalogue& catalogue) {
  using enum Kind;
  const std::vector<Fault> faults{
      {"input_strides_ignored",
       "elu_bw",
       "reads inputs as if contiguous",
       "strides",
       {value},
       with_input_strides(ignore_strides)},
      {"output_strides_ignored",
       "elu_bw",
       "writes as if contiguous",
       "strides",
       {value},
       write_densely},
      {"grad_takes_x_strides",
       "elu_bw",
       "one offset for both inputs",
       "strides",
       {value},
       borrowing_strides(0, 1)},
      {"b_takes_a_strides",
       "addcmul_bw",
       "one offset for a and b",
       "strides",
       {value},
       borrowing_strides(2, 1)},
      {"dc_takes_db_strides",
       "addcmul_bw",
       "one offset for db and dc",
       "strides",
       {value},
       dc_takes_db_strides},
      {"stride_signs_dropped",
       "elu_bw",
       "walks forward through a flipped input",
       "strides",
       {value},
       with_input_strides(drop_signs)},
      {"zero_stride_means_dense",
       "elu_bw",
       "walks through a broadcast input",
       "strides",
       {value},
       with_input_strides(default_zero_strides)},
      {"squeeze_keeps_strides",
       "elu_bw",
       "drops dimensions of size 1, but not their strides",
       "strides",
       {value},
       with_input_strides(squeeze_shape_alone)},
      {"four_strides_at_most",
       "elu_bw",
       "merges outer dimensions, whatever their strides",
       "strides",
       {value},
       with_input_strides(fold_to_rank_four)},
      {"gaps_cleared",
       "elu_bw",
       "zeroes the whole span of a strided output first",
       "strides",
       {overrun},
       with_call(clear_whole_span)},
      {"address_aligned_down",
       "elu_bw",
       "drops the low four bits of the address of x",
       "strides",
       {value},
       with_call(align_down)},
      {"peels_for_x_alone",
       "elu_bw",
       "takes grad to be aligned as x is",
       "strides",
       {value},
       with_call(peel_for_x_alone)},
      {"index_wraps",
       "elu_bw",
       "reads through a 16-bit index",
       "large",
       {value},
       with_result(wrap_index)},
      {"row_length_wraps",
       "elu_bw",
       "keeps the length of a row in 16 bits",
       "shapes",
       {unwritten},
       skipping(past_short_row)},
      {"launch_limit",
       "elu_bw",
       "launches one block a row, and 65,535 blocks at most",
       "shapes",
       {unwritten},
       skipping(past_launch_limit)},
  };
  std::ranges::copy(faults, std::back_inserter(catalogue.faults));
}

}  // namespace opsweep::faults
