#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace opsweep::graph {

/// One number for each spatial axis.
struct Convolution {
  Shape stride;
  Shape padding;
  Shape dilation;
  std::int64_t groups = 1;
};

/// Makes a graph. Axes count from zero. Equal nodes are made once. Every method throws InvalidError
/// for operands that do not fit.
///
/// `dtype` is the type of a result. Operands of any real types may meet without a cast, which is
/// only for a conversion that rounds.
class Builder {
 public:
  [[nodiscard]] const Node& operator[](NodeId id) const { return graph_.nodes.at(id); }
  [[nodiscard]] Shape shape(NodeId id) const { return (*this)[id].shape; }
  [[nodiscard]] DType dtype(NodeId id) const { return (*this)[id].dtype; }

  /// Sets Node::is_fused for the nodes that follow.
  void set_fused(bool is_fused) { is_fused_ = is_fused; }
  /// Whether the calls of matmul() that follow belong to a recurrent layer.
  void set_recurrent(bool is_recurrent) { is_recurrent_ = is_recurrent; }
  /// For a primitive as it is.
  NodeId add(Node node);
  [[nodiscard]] Graph finish(std::vector<NodeId> outputs) const;

  NodeId input(std::int64_t index, const Shape& shape, DType dtype);
  /// Without axes. The value is exact, and a kernel may round it to the type.
  NodeId constant(double value, DType dtype);
  NodeId iota(std::int64_t count);

  NodeId permute(NodeId x, const Axes& order);
  /// By NumPy's rule.
  NodeId broadcast(NodeId x, const Shape& shape);
  NodeId reshape(NodeId x, const Shape& shape);
  /// The step may be negative.
  NodeId slice(NodeId x, std::int64_t axis, std::int64_t start, std::int64_t count,
               std::int64_t step = 1);
  /// `axis` then counts the windows that fit, and a new last axis has each one's elements.
  NodeId windows(NodeId x, std::int64_t axis, std::int64_t size, std::int64_t step,
                 std::int64_t dilation);
  /// The transpose of `windows`: adds the last axis back into `axis`, which gets that extent.
  NodeId fold(NodeId x, std::int64_t axis, std::int64_t extent, std::int64_t step,
              std::int64_t dilation);
  NodeId concat(const std::vector<NodeId>& parts, std::int64_t axis);
  /// A negative amount crops.
  NodeId pad(NodeId x, std::int64_t axis, std::int64_t before, std::int64_t after, double value);

  /// As torch.gather, but both operands broadcast along the other axes. An index out of range makes
  /// the evaluation throw InvalidError.
  NodeId gather(NodeId x, NodeId indices, std::int64_t axis);
  /// As torch.scatter, with a mode of "set", "add", "max" or "min". Indices and updates broadcast
  /// to each other, and to the base along the other axes.
  NodeId scatter(NodeId base, NodeId indices, NodeId updates, std::int64_t axis,
                 std::string_view mode);

  /// An elementwise operation, whose operands broadcast: a primitive, a function of functions.h, or
  /// minimum, greater, greater_equal, not_equal, logical_not, logical_and, logical_or or
  /// logical_xor. Comparisons and logical operations give bool, whatever `dtype` is.
  NodeId apply(std::string_view name, std::vector<NodeId> operands, DType dtype);
  /// To any real type. It truncates and wraps to an integer type, and compares with zero for bool.
  /// Where no value would change, it gives `x` itself, with its own dtype.
  NodeId cast(NodeId x, DType dtype);

  /// "sum", "mean", "max", "min" or "prod". The axes keep a length of 1.
  NodeId reduce(std::string_view name, NodeId x, Axes axes, DType dtype);
  /// A running "sum", "prod", "max" or "min".
  NodeId scan(std::string_view name, NodeId x, std::int64_t axis, DType dtype);
  /// The first `count` in order. A NaN is the largest.
  NodeId sort(NodeId x, std::int64_t axis, std::int64_t count, bool is_descending);
  /// Their indices. `order` is "sorted", in which ties may come in any order, "stable" or
  /// "unsorted".
  NodeId argsort(NodeId x, std::int64_t axis, std::int64_t count, bool is_descending,
                 std::string_view order);
  /// The index of the largest or least element, which is that of a NaN if there is one. Of exact
  /// ties it is the first, unless it is a result.
  NodeId argmax(NodeId x, std::int64_t axis, bool is_largest);

  /// Of the last two axes. The others broadcast.
  NodeId matmul(NodeId a, NodeId b, DType dtype);
  /// The sum over `axes` of a * b, for operands of one rank. Those axes keep a length of 1.
  NodeId contract(NodeId a, NodeId b, Axes axes, DType dtype, std::string_view name = "matmul");
  /// These have PyTorch's layouts, with a batch axis, and no bias.
  NodeId convolution(NodeId x, NodeId weight, const Convolution& form, DType dtype);
  /// Also the gradient of a convolution's input. `extents` are those of the result's spatial axes.
  NodeId transposed_convolution(NodeId x, NodeId weight, const Convolution& form,
                                const Shape& extents, DType dtype);
  /// `extents` are those of the weight's spatial axes.
  NodeId convolution_weight_gradient(NodeId grad, NodeId x, const Convolution& form,
                                     const Shape& extents, DType dtype);

 private:
  NodeId view(NodeId x, const Shape& shape, Axes axes, Strides steps, Shape starts);
  NodeId elementwise(Primitive primitive, std::vector<NodeId> operands, DType dtype,
                     std::string_view name = {});
  NodeId negate(NodeId x);
  NodeId to_bool(NodeId x);
  NodeId ordered(Primitive primitive, NodeId x, std::int64_t axis, std::int64_t count,
                 bool is_descending, bool is_nan_first, std::string_view order);
  /// Nothing unless `b` is the maximum or minimum of `a`, broadcast back.
  std::optional<NodeId> is_extreme(NodeId a, NodeId b);
  NodeId rearranged(NodeId x, const Shape& shape, const Axes& order);
  [[nodiscard]] std::int64_t extent(NodeId x, std::int64_t axis) const;
  NodeId patches(NodeId x, const Convolution& form, const Shape& kernel);

  Graph graph_;
  std::unordered_map<std::string, NodeId> known_;
  bool is_fused_ = false;
  bool is_recurrent_ = false;
};

}  // namespace opsweep::graph
