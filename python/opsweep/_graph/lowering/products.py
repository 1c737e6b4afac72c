"""Matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsweep._graph.errors import NoLoweringError
from opsweep._graph.lowering.table import Call, lowers, per_axis
from opsweep._graph.values import Value

_Form = tuple[list[int], list[int], list[int], int]


@lowers("mm bmm mv dot vdot _int_mm", is_one_step=True)
def _product(call: Call, a: Value, b: Value, out_dtype: Any = None) -> Value:
    if a.size == 0:
        return call.zeros(call.shape)
    a, b = a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b
    return call.wrapped(a @ b)


def _plus(product: Value, addend: Value, beta: float, alpha: float) -> Value:
    """With a beta of 0, not even a NaN in the addend counts."""
    return product * alpha + addend * beta if beta else product * alpha


@lowers("addmm baddbmm addmv")
def _add_product(
    call: Call, c: Value, a: Value, b: Value, *_: Any, beta: float = 1, alpha: float = 1
) -> Value:
    return call.wrapped(_plus(_product(call, a, b).reshape(call.shape), c, beta, alpha))


@lowers("addbmm")
def _add_products(
    call: Call, c: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1
) -> Value:
    total = _contract(call, a.unsqueeze(3), b.unsqueeze(1), [0, 2])
    return call.wrapped(_plus(total.reshape(call.shape), c, beta, alpha))


def _contract(call: Call, a: Value, b: Value, axes: list[int]) -> Value:
    node = call.emitter.builder.contract(a.node, b.node, axes, call.dtype)
    return call.emitter.value(node)


@lowers("_scaled_mm")
def _scaled_mm(
    call: Call,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    bias: Value | None = None,
    result_scale: Value | None = None,
    *_: Any,
) -> Value:
    is_per_tensor = a_scale.size == b_scale.size == 1
    is_per_row = (a_scale.shape, b_scale.shape) == ((a.shape[0], 1), (1, b.shape[1]))
    if result_scale or not (is_per_tensor or is_per_row):
        raise NoLoweringError("is covered only with a scale for each operand, or for each row")
    return call.convert((a @ b) * a_scale * b_scale + (bias or 0))


@lowers("_trilinear")
def _trilinear(call: Call, *args: Any) -> Value:
    operands = list(args[:3])
    for position, new_axes in enumerate(args[3:6]):
        for axis in sorted(new_axes):
            operands[position] = operands[position].unsqueeze(axis)
    a, b, c = operands
    early = [axis for axis in args[6] if c.shape[axis] == 1]
    late = [axis for axis in args[6] if axis not in early]
    first = _contract(call, a, b, early) if early else a * b
    return _contract(call, first, c, late) if late else first * c


def _form(x: Value, geometry: Sequence[Any]) -> tuple[_Form, bool]:
    stride, padding, dilation = (per_axis(each, x.rank - 2) for each in geometry[:3])
    return (stride, padding, dilation, geometry[5]), geometry[3]


def _forward(call: Call, x: Value, weight: Value, form: _Form) -> Value:
    node = call.emitter.builder.convolution(x.node, weight.node, *form, call.dtype)
    return call.emitter.value(node)


def _transposed(call: Call, x: Value, weight: Value, form: _Form, shape: Sequence[int]) -> Value:
    builder, extents = call.emitter.builder, list(shape[2:])
    node = builder.transposed_convolution(x.node, weight.node, *form, extents, call.dtype)
    return call.emitter.value(node)


@lowers("convolution _convolution")
def _convolution(call: Call, x: Value, weight: Value, bias: Value | None, *geometry: Any) -> Value:
    form, is_transposed = _form(x, geometry)
    if is_transposed:
        y = _transposed(call, x, weight, form, call.shape)
    else:
        y = _forward(call, x, weight, form)
    return y + bias.along(1, y.rank) if bias else y


@lowers("convolution_backward")
def _convolution_backward(
    call: Call, grad: Value, x: Value, weight: Value, bias_shape: Any, *geometry: Any
) -> tuple[Value, Value, Value]:
    form, is_transposed = _form(x, geometry)
    if is_transposed:
        dx, outer, inner = _forward(call, grad, weight, form), x, grad
        # Output padding of a whole stride or more makes room for windows that had no input.
        for axis in range(2, x.rank):
            outer = outer.pad(axis, 0, dx.shape[axis] - x.shape[axis])
            dx = dx.slice(axis, 0, x.shape[axis])
    else:
        dx, outer, inner = _transposed(call, grad, weight, form, x.shape), grad, x
    dw = call.emitter.builder.convolution_weight_gradient(
        outer.node, inner.node, *form, list(weight.shape[2:]), call.dtype
    )
    return dx, call.emitter.value(dw), grad.reduce("sum", [0, *range(2, x.rank)])
