"""Gradients by numerical differentiation in mpmath. No formula here is a derivative."""

import mpmath as mp

# Sums of products of f32 values span about 2^1000, and the differences must survive them.
PRECISION_BITS = 2400
# Stands for an infinite input: beyond f32, and beyond any product of three f32 values.
HUGE = mp.mpf(2) ** 600


def _gelu(x, approximate="none"):
    if approximate == "none":
        return x * mp.ncdf(x) if abs(x) < 1000 else max(x, 0)
    return x / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)))


FORWARD = {
    "addcdiv_bw": lambda a, b, c, value=1: a + value * b / c,
    "addcmul_bw": lambda a, b, c, value=1: a + value * b * c,
    "asinh_bw": mp.asinh,
    "celu_bw": lambda x, alpha=1: x if x > 0 else alpha * mp.expm1(x / alpha),
    "elu_bw": lambda x, alpha=1: x if x > 0 else alpha * mp.expm1(x),
    "floor_bw": mp.floor,
    "gelu_bw": _gelu,
    "hardswish_bw": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "hardtanh_bw": lambda x, min_val=-1, max_val=1: min(max(x, min_val), max_val),
    "lerp_bw": lambda a, b, weight: a + weight * (b - a),
    "round_bw": mp.nint,
    "silu_bw": lambda x: x / (1 + mp.exp(-x)),
    "where_bw": lambda cond, a, b: a if cond else b,
}


def true_gradient(op, operand, inputs, attributes):
    """grad times the derivative with respect to `operand`, as a float."""
    with mp.workprec(PRECISION_BITS):
        values = {name: mp.mpf(value) for name, value in inputs.items()}
        grad = values.pop("grad")
        values = {name: mp.sign(v) * HUGE if mp.isinf(v) else v for name, v in values.items()}

        def forward(varied):
            return FORWARD[op](*(values | {operand: varied}).values(), **attributes)

        at, step = values[operand], mp.mpf(2) ** -400
        return float(grad * (forward(at + step) - forward(at - step)) / (2 * step))
