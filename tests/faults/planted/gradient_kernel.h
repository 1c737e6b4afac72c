#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "faults/planted/fault.h"

/// A plain elementwise gradient in double, in steps that a fault can replace. It shares no maths
/// with the native kernels or the references.
namespace opsweep::faults {

/// One element's operands and the call's attributes.
struct Scalars {
  double grad = 0;
  /// The operands after the gradient, in the order of the signature.
  double x = 0;
  double y = 0;
  double z = 0;
  double alpha = 0;
  double min_val = 0;
  double max_val = 0;
  double value = 0;
  bool tanh_form = false;
};

/// One element of each output.
using Gradients = std::array<double, 3>;
using Formula = std::function<Gradients(const Scalars&)>;
/// The elements of one output in row-major order, not yet rounded.
using Values = std::vector<double>;

Gradients right_gradients(std::string_view op, const Scalars& at);

/// The row-major position of the element of `own` that a position of the call takes.
std::int64_t own_position(const Tensor& own, const Shape& whole, std::int64_t position);

/// The values of every output of the operator, wanted or not, in the shape of grad.
std::vector<Values> evaluate(const Call& call, const Formula& formula);
std::vector<Values> evaluate(const Call& call);

/// Rounds once, to nearest even.
void store(const Values& values, const Tensor& output);
/// First sums the terms of an output whose operand is broadcast.
void store(const std::vector<Values>& values, const Call& call);

/// The control.
void run_right(const Call& call);

Kernel with_formula(Formula formula);
/// The right formula, for scalars that `change` has had first.
Kernel with_scalars(std::function<void(Scalars&)> change);
/// The right kernel, on a call that `change` has had first.
Kernel with_call(std::function<void(Call&)> change);
/// The right kernel of one output, whose values `change` has before they are stored.
Kernel with_result(std::function<void(Values&, const Tensor& output)> change);
/// The right kernel of one output, which leaves the row-major positions that `skips` picks.
/// Block floats are written whole.
Kernel skipping(std::function<bool(const Geometry&, std::int64_t position)> skips);

/// What a kernel sees that takes a tensor's bytes to have another geometry. It is a copy, with
/// zeros where the true buffers end, so that the mistake cannot reach other memory.
Tensor misread(const Tensor& tensor, const Geometry& assumed);
Tensor misread(const Tensor& tensor, const Placement& assumed);
/// Copies buffer by buffer, as far as both go.
void copy_bytes(const Tensor& source, const Tensor& destination);

/// The right kernel, but it takes every operand to have the placement that `mistake` makes of the
/// true one. Operands that it gets wrong alike still give the right result.
Kernel with_placement(std::function<void(Placement&, const Geometry&)> mistake);

}  // namespace opsweep::faults
