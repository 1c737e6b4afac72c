"""Arithmetic, functions, comparisons and selection."""

from __future__ import annotations

import math
from functools import partial

import torch

from opsweep._graph.errors import NoLoweringError
from opsweep._graph.inference import as_meta
from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.symbolic import map_tensors
from opsweep._graph.tensors import FLOATS
from opsweep._graph.values import Operand, Value

_SAME_NAMES = """abs exp sqrt rsqrt log log2 log10 log1p exp2 expm1 sigmoid tanh erf erfc erfinv sin
    cos tan asin acos atan sinh cosh asinh acosh atanh lgamma digamma i0 sign isnan isinf atan2
    hypot fmod remainder xlogy logaddexp copysign floor_divide maximum minimum logical_not
    logical_and logical_or logical_xor"""
_COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}


def _function(name: str, call: Call, *operands: Operand) -> Value:
    return call.emitter.apply(name, *operands, dtype=None if call.dtype == "bool" else call.dtype)


def _arithmetic(name: str, call: Call, *operands: Operand) -> Value:
    return call.wrapped(_function(name, call, *operands))


def _rounding(name: str, call: Call, x: Value, decimals: int = 0) -> Value:
    if not x.is_float:
        return x
    return (x * 10.0**decimals).apply(name) / 10.0**decimals if decimals else x.apply(name)


def _bitwise(name: str, call: Call, a: Operand, b: Operand) -> Value:
    return _function(f"{'logical' if call.dtype == 'bool' else 'bitwise'}_{name}", call, a, b)


def _comparison(name: str, call: Call, a: Value, b: Operand) -> Value:
    dtype = torch.result_type(*map_tensors(as_meta, call.args))
    if dtype.is_floating_point:
        a, b = call.stored(a, dtype), call.stored(b, dtype)
    return a.apply(name, b)


def _register(names: str, function: partial[Value]) -> None:
    lowers(names, is_one_step=True)(function)


for _name in _SAME_NAMES.split():
    _register(_name, partial(_function, _name))
for _name in ("floor", "ceil", "round", "trunc"):
    _register(_name, partial(_rounding, _name))
for _name in ("and", "or", "xor"):
    _register(f"bitwise_{_name}", partial(_bitwise, _name))
for _name, _primitive in _COMPARISONS.items():
    _register(_name, partial(_comparison, _primitive))
_register("sgn", partial(_function, "sign"))
_register("neg", partial(_arithmetic, "negate"))
_register("bitwise_left_shift __lshift__", partial(_arithmetic, "shift_left"))
_register("bitwise_right_shift __rshift__", partial(_function, "shift_right"))


def _scaled(call: Call, x: Operand, alpha: float) -> Operand:
    if not isinstance(x, Value):
        return x * alpha
    return x if alpha == 1 else _function("multiply", call, x, alpha)


@lowers("add", is_one_step=True)
def _add(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return _arithmetic("add", call, a, _scaled(call, b, alpha))


@lowers("sub", is_one_step=True)
def _sub(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return _arithmetic("subtract", call, a, _scaled(call, b, alpha))


@lowers("rsub", is_one_step=True)
def _rsub(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return _sub(call, b, a, alpha)


@lowers("mul", is_one_step=True)
def _mul(call: Call, a: Operand, b: Operand) -> Value:
    if isinstance(a, Value) and isinstance(b, Value) and a.node == b.node:
        return _arithmetic("square", call, a)
    return _arithmetic("multiply", call, a, b)


@lowers("div", is_one_step=True)
def _div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    return _function(f"{rounding_mode}_divide" if rounding_mode else "divide", call, a, b)


@lowers("reciprocal", is_one_step=True)
def _reciprocal(call: Call, x: Value) -> Value:
    return _function("divide", call, 1, x)


@lowers("pow", is_one_step=True)
def power(call: Call, x: Operand, exponent: Operand) -> Value:
    if isinstance(exponent, Value) or not isinstance(x, Value):
        return _arithmetic("pow", call, x, exponent)
    if exponent == 0:
        return call.stored(1).broadcast(x.shape)
    if exponent in (0.5, -0.5):
        return _function("sqrt" if exponent > 0 else "rsqrt", call, x)
    if exponent in (-1, -2):
        return _reciprocal(call, power(call, x, -exponent))
    if exponent == 1:
        return x
    if exponent in (2, 4):
        return _arithmetic("square", call, power(call, x, exponent // 2))
    if exponent == 3:
        return _mul(call, power(call, x, 2), x)
    return _arithmetic("pow", call, x, exponent)


@lowers("polygamma", is_one_step=True)
def _polygamma(call: Call, order: int, x: Value) -> Value:
    return _function("polygamma", call, x, order) if order else _function("digamma", call, x)


@lowers("bitwise_not", is_one_step=True)
def _bitwise_not(call: Call, x: Value) -> Value:
    return x.apply("logical_not") if call.dtype == "bool" else _sub(call, -1, x)


@lowers("signbit")
def _signbit(call: Call, x: Value) -> Value:
    return (call.emitter.apply("copysign", 1.0, x) if x.is_float else x) < 0


@lowers("fmax")
def _fmax(call: Call, a: Value, b: Value, name: str = "maximum") -> Value:
    either = _function(name, call, a, b)
    if call.dtype not in FLOATS:
        return either
    return a.apply("isnan").select(b, b.apply("isnan").select(a, either))


lowers("fmin")(partial(_fmax, name="minimum"))


@lowers("where", is_one_step=True)
def _where(call: Call, condition: Value, a: Value, b: Value) -> Value:
    return condition.select(call.stored(a), call.stored(b), call.dtype)


@lowers("masked_fill", is_one_step=True)
def _masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return mask.select(_full_value(call, fill), x, call.dtype)


def _full_value(call: Call, fill: Operand) -> Value:
    return call.convert(fill) if isinstance(fill, Value) else call.stored(fill)


@lowers("clamp clamp_min", is_one_step=True)
def _clamp(call: Call, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    for name, limit in (("maximum", low), ("minimum", high)):
        if limit is not None:
            x = x.apply(name, call.stored(limit), dtype=call.dtype)
    return x


@lowers("clamp_max", is_one_step=True)
def _clamp_max(call: Call, x: Value, high: Operand) -> Value:
    return _clamp(call, x, None, high)


@lowers("hardtanh", is_one_step=True)
def _hardtanh(call: Call, x: Value, low: float = -1, high: float = 1) -> Value:
    return _clamp(call, x, low, high)


@lowers("relu", is_one_step=True)
def _relu(call: Call, x: Value) -> Value:
    return _function("maximum", call, x, 0)


@lowers("silu")
def _silu(call: Call, x: Value) -> Value:
    return x * x.apply("sigmoid")


@lowers("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    """With the sum that cancels for negative x, since kernels have it too."""
    if approximate == "tanh":
        step = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).apply("tanh")
    else:
        step = (x * math.sqrt(0.5)).apply("erf")
    return x * 0.5 * (step + 1)


@lowers("softshrink_backward hardshrink_backward")
def _shrink_backward(call: Call, grad: Value, x: Value, limit: float) -> Value:
    return (x.apply("abs") <= limit).select(0, grad)


@lowers("lerp")
def _lerp(call: Call, start: Value, end: Value, weight: Operand) -> Value:
    return start + (end - start) * weight


@lowers("native_dropout")
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> tuple[Value, Value]:
    if p and train is not False:
        raise NoLoweringError("is random; call eval() on a module, or pass the mask in")
    return x, call.emitter.constant(1, "bool")


@lowers("rrelu_with_noise")
def _rrelu(
    call: Call,
    x: Value,
    noise: Value,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: object = None,
) -> Value:
    if training:
        raise NoLoweringError("is random in training")
    return (x <= 0).select(x * ((lower + upper) / 2), x)
