// Matrix products and convolutions, each as one contraction of two views.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "graph/builder.h"
#include "support/integers.h"

namespace opsweep::graph {
namespace {

Shape joined(std::initializer_list<Shape> parts) {
  Shape whole;
  for (const Shape& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

// `count` axes from `first` on.
Axes run_of(std::int64_t first, std::int64_t count, std::int64_t step = 1) {
  Axes axes;
  for (std::int64_t i = 0; i < count; ++i) axes.push_back(first + i * step);
  return axes;
}

Shape spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

// Returns the number of spatial axes.
std::int64_t check_form(const Convolution& form, const Shape& a, const Shape& b) {
  const std::size_t count = form.stride.size();
  const auto is_positive = [](std::int64_t value) { return value > 0; };
  if (count < 1 || count > 3 || form.padding.size() != count || form.dilation.size() != count ||
      a.size() != count + 2 || b.size() != count + 2) {
    throw InvalidError(fmt::format("cannot convolve {} and {} with {} strides", format_dims(a),
                                   format_dims(b), count));
  }
  if (form.groups < 1 || !std::ranges::all_of(joined({form.stride, form.dilation}), is_positive)) {
    throw InvalidError("the strides, dilations and groups of a convolution must be positive");
  }
  return static_cast<std::int64_t>(count);
}

}  // namespace

NodeId Builder::contract(NodeId a, NodeId b, Axes axes, DType dtype, std::string_view name) {
  Shape result = shape(a);
  for (std::int64_t d = 0; d < std::ssize(result); ++d) {
    if (result[d] == 1) result[d] = extent(b, d);
    if (std::ranges::count(axes, d) > 0) result[d] = 1;
  }
  std::ranges::sort(axes);
  return add({Primitive::contraction, {a, b}, result, dtype, axes, {}, {}, 1, std::string(name)});
}

NodeId Builder::rearranged(NodeId x, const Shape& shape, const Axes& order) {
  return permute(reshape(x, shape), order);
}

NodeId Builder::matmul(NodeId a, NodeId b, DType dtype) {
  Shape left = shape(a);
  Shape right = shape(b);
  if (left.size() < 2 || right.size() < 2) throw InvalidError("matmul needs two axes or more");
  const std::size_t rank = std::max(left.size(), right.size()) + 1;
  left.push_back(1);
  right.insert(right.end() - 2, 1);
  left.insert(left.begin(), rank - left.size(), 1);
  right.insert(right.begin(), rank - right.size(), 1);
  const auto inner = static_cast<std::int64_t>(rank - 2);
  const NodeId product = contract(reshape(a, left), reshape(b, right), {inner}, dtype,
                                  is_recurrent_ ? "rnn" : "matmul");
  Shape result = shape(product);
  result.erase(result.begin() + inner);
  return reshape(product, result);
}

// Its axes are batch, group, one of length 1, channel in the group, the window's place, and the
// place in the window.
NodeId Builder::patches(NodeId x, const Convolution& form, const Shape& kernel) {
  for (std::int64_t d = 0; d < std::ssize(kernel); ++d) {
    x = pad(x, 2 + d, form.padding[d], form.padding[d], 0);
  }
  x = reshape(
      x, joined({{extent(x, 0), form.groups, 1, extent(x, 1) / form.groups}, spatial(shape(x))}));
  for (std::int64_t d = 0; d < std::ssize(kernel); ++d) {
    x = windows(x, 4 + d, kernel[d], form.stride[d], form.dilation[d]);
  }
  return x;
}

NodeId Builder::convolution(NodeId x, NodeId weight, const Convolution& form, DType dtype) {
  const std::int64_t count = check_form(form, shape(x), shape(weight));
  const Shape kernel = spatial(shape(weight));
  const std::int64_t filters = extent(weight, 0);
  const Shape weights =
      joined({{1, form.groups, filters / form.groups, extent(weight, 1)}, Shape(count, 1), kernel});
  const NodeId sums = contract(patches(x, form, kernel), reshape(weight, weights),
                               joined({{3}, run_of(4 + count, count)}), dtype, "convolution");
  const Shape made = shape(sums);
  return reshape(sums, joined({{made[0], filters}, {made.begin() + 4, made.begin() + 4 + count}}));
}

NodeId Builder::convolution_weight_gradient(NodeId grad, NodeId x, const Convolution& form,
                                            const Shape& extents, DType dtype) {
  const std::int64_t count = check_form(form, shape(grad), shape(x));
  const std::int64_t filters = extent(grad, 1);
  const Shape places = spatial(shape(grad));
  NodeId windows = patches(x, form, extents);
  for (std::int64_t d = 0; d < count; ++d) windows = slice(windows, 4 + d, 0, places[d]);
  const Shape grads =
      joined({{extent(grad, 0), form.groups, filters / form.groups, 1}, places, Shape(count, 1)});
  const NodeId sums = contract(reshape(grad, grads), windows, joined({{0}, run_of(4, count)}),
                               dtype, "convolution");
  return reshape(sums, joined({{filters, extent(x, 1) / form.groups}, extents}));
}

// With a stride of s, result s q + r takes the taps s j + r from the inputs q - j. So each r is a
// plain convolution, and no product is spent on the zeros between the inputs.
NodeId Builder::transposed_convolution(NodeId x, NodeId weight, const Convolution& form,
                                       const Shape& extents, DType dtype) {
  const std::int64_t count = check_form(form, shape(x), shape(weight));
  const std::int64_t channels = extent(weight, 0) / form.groups;
  const std::int64_t filters = extent(weight, 1);
  Shape taps;
  Shape split{1, form.groups, channels, filters};
  for (std::int64_t d = 0; d < count; ++d) {
    const std::int64_t axis = 2 + d;
    const std::int64_t span = (extent(weight, axis) - 1) * form.dilation[d] + 1;
    taps.push_back(divide_up(span, form.stride[d]));
    Shape spread = shape(weight);
    spread.insert(spread.begin() + axis + 1, 1);
    const NodeId dilated = pad(reshape(weight, spread), axis + 1, 0, form.dilation[d] - 1, 0);
    spread.erase(spread.begin() + axis + 1);
    spread[axis] *= form.dilation[d];
    weight = pad(reshape(dilated, spread), axis, 0, taps[d] * form.stride[d] - spread[axis], 0);
    split.insert(split.end(), {taps[d], 1, form.stride[d]});

    const std::int64_t places = divide_up(form.padding[d] + extents.at(d), form.stride[d]);
    x = pad(x, axis, taps[d] - 1, places - extent(x, axis), 0);
  }
  // The axes are batch, group, filter, channel, each j, and each q with its r.
  Axes order = joined({{0, 1, 3, 2}, run_of(4, count, 3)});
  Axes window_order = joined({{0, 1, 2, 3}, run_of(4 + count, count)});
  for (std::int64_t d = 0; d < count; ++d) {
    order.insert(order.end(), {5 + 3 * d, 6 + 3 * d});
    window_order.insert(window_order.end(), {4 + d, 4 + 2 * count + d});
  }
  weight = rearranged(weight, split, order);
  for (std::int64_t d = 0; d < count; ++d) weight = slice(weight, 4 + d, taps[d] - 1, taps[d], -1);
  const Shape ones(count, 1);
  const NodeId windows = patches(x, {ones, Shape(count), ones, form.groups}, taps);
  NodeId sums = contract(rearranged(windows, joined({shape(windows), ones}), window_order), weight,
                         run_of(3, 1 + count), dtype, "convolution");

  Shape result{extent(x, 0), form.groups * filters};
  for (std::int64_t d = 0; d < count; ++d) {
    result.push_back(extent(sums, 4 + count + 2 * d) * form.stride[d]);
  }
  sums = reshape(sums, result);
  for (std::int64_t d = 0; d < count; ++d) sums = slice(sums, 2 + d, form.padding[d], extents[d]);
  return sums;
}

}  // namespace opsweep::graph
