"""The functions that fail on a peer, in mpmath. Gradients come from numerical differentiation."""

import math

import mpmath as mp

# Sums of products of f32 values span about 2^1000, and the differences must survive them.
PRECISION_BITS = 2400
# Functions of one operand whose series are slow, and which need far less.
SLOW = ("digamma", "i0", "lgamma", "multigammaln", "polygamma")
# Stands for an infinite input: beyond f32, and beyond any product of three f32 values.
HUGE = mp.mpf(2) ** 600


def _exp(x):
    """Past this limit it is far outside float64, and need only keep its trend."""
    near = min(max(x, -5000), 5000)
    return mp.exp(near) * (1 + x - near if x > near else 1)


def _gelu(x, approximate):
    if abs(x) > 1000:
        return max(x, 0)
    if approximate == "none":
        return x * mp.ncdf(x)
    return x / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)))


def _polygamma(x, n):
    if x > 0:
        return mp.psi(n, x)
    cotangent = mp.diff(lambda t: mp.cot(mp.pi * t), x - mp.nint(x), n)
    return (-1) ** n * mp.psi(n, 1 - x) - mp.pi * cotangent


def _log_of_sum(a, b, unit):
    return max(a, b) + mp.log1p(_exp(-abs(a - b) * unit)) / unit


def _divide(a, b, rounding_mode=None):
    return {None: mp.mpf, "floor": mp.floor, "trunc": int}[rounding_mode](a / b)


def _clamp(x, low=-mp.inf, high=mp.inf):
    return min(max(x, low), high)


def _sigmoid(x):
    return 1 / (1 + _exp(-x))


FUNCTIONS = {
    **{name: getattr(mp, name) for name in ("acosh", "asinh", "atan", "atan2", "erf", "hypot")},
    **{name: getattr(mp, name) for name in ("atanh", "log10")},
    "add": lambda a, b: a + b,
    "addalpha": lambda a, b, alpha: a + alpha * b,
    "addcdiv": lambda a, b, c, value: a + value * b / c,
    "addcmul": lambda a, b, c, value: a + value * b * c,
    "bias_gelu": lambda a, b, approximate: _gelu(a + b, approximate),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "digamma": lambda x: _polygamma(x, 0),
    "div": _divide,
    "div_no_nan": lambda x, scalar: x / scalar,
    "exp2": lambda x: _exp(x * mp.ln2),
    "fmod": lambda a, b: a - b * int(a / b),
    "gelu": _gelu,
    "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "hardtanh": lambda x, min_val, max_val: _clamp(x, min_val, max_val),
    "i0": lambda x: mp.besseli(0, x) if abs(x) < 1000 else _exp(abs(x)),
    "ldexp": lambda a, b: a * _exp(b * mp.ln2),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "lgamma": lambda x: mp.loggamma(x).real,
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda a, b: _log_of_sum(a, b, 1),
    "logaddexp2": lambda a, b: _log_of_sum(a, b, mp.ln2),
    "logiteps": lambda x, eps: -mp.log(1 / min(max(x, eps), 1 - eps) - 1),
    "max": max,
    "min": min,
    "mul": lambda a, b: a * b,
    "polygamma": _polygamma,
    "pow": lambda x, exponent: x**exponent,
    "rdiv": lambda x, scalar, **mode: _divide(scalar, x, **mode),
    "reciprocal": lambda x: 1 / x,
    "remainder": lambda a, b: a - b * mp.floor(a / b),
    "rpow": lambda x, exponent: _exp(x * mp.log(exponent)),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "rsub": lambda a, b: b - a,
    "silu": lambda x: x * _sigmoid(x),
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "softplus": lambda x, beta, threshold: (
        x if beta * x > threshold else _log_of_sum(0, beta * x, 1) / beta
    ),
    "softsign": lambda x: x / (1 + abs(x)),
    "squared_difference": lambda a, b: (a - b) ** 2,
    "sub": lambda a, b: a - b,
    "subalpha": lambda a, b, alpha: a - alpha * b,
    "xlogy": lambda a, b: a * mp.log(b),
}


def true_value(name, inputs, attributes, operand=None):
    """The function's value, or grad times its derivative with respect to `operand`, as a float."""
    bits = 200 if name in SLOW else PRECISION_BITS
    with mp.workprec(bits):
        values = {key: mp.mpf(value) for key, value in inputs.items()}
        grad = values.pop("grad", None)
        values = {key: mp.sign(v) * HUGE if mp.isinf(v) else v for key, v in values.items()}

        def function(**moved):
            return FUNCTIONS[name](*(values | moved).values(), **attributes)

        if operand is None:
            value = function()
            return math.nan if isinstance(value, mp.mpc) else float(value)
        at = values[operand]
        step = mp.mpf(2) ** (-bits // 4) * (abs(at) if name in SLOW else 1)
        rise = function(**{operand: at + step}) - function(**{operand: at - step})
        # An operand that has no effect gets no gradient, not even an infinite one.
        return 0.0 if rise == 0 else float(grad * rise / (2 * step))
