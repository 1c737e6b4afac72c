"""Matrix products as accelerators compute them. Each takes f32 matrices and returns one."""

from functools import partial

import torch

from .graph import BF16, F16, F32, HALVES, Kernel, in_f32, pad_to


def _unit(x, bits):
    """The value of the last of `bits` fractional bits, at the exponent of x."""
    return torch.ldexp(torch.ones_like(x), torch.frexp(x).exponent - 1 - bits)


def _round_away(x):
    return (x + 0.5 * x.sign()).trunc()


def _keep(x, bits, rounding=torch.trunc):
    unit = _unit(x.double(), bits)
    return (rounding(x / unit) * unit).to(x.dtype)


def _align(terms, bits, rounding):
    unit = _unit(terms.abs().amax(-1, keepdim=True), bits)
    return rounding(terms / unit) * unit


def _products(a, b, step):
    """Yields the exact products of each step along K, as M x N x step."""
    rows, columns = (pad_to(x.double(), step).split(step, -1) for x in (a, b.T))
    for row, column in zip(rows, columns, strict=True):
        yield row[:, None] * column


def tensor_core(a, b, step=16, bits=25, result_bits=23):
    """NVIDIA's block model (arXiv 2511.10909). The defaults are Hopper's for f16 and bf16."""
    total = torch.zeros(len(a), b.shape[1], 1, dtype=torch.float64)
    for products in _products(a, b, step):
        terms = _align(torch.cat([total, products], -1), bits, torch.trunc)
        total = _keep(terms.sum(-1, keepdim=True), result_bits)
    return total[..., 0].float()


def tf32(a, b, rounding=torch.trunc, dot=torch.matmul):
    return dot(_keep(a, 10, rounding), _keep(b, 10, rounding))


def narrow_accumulator(a, b, dtype, step=16):
    total = torch.zeros(len(a), b.shape[1], dtype=dtype)
    for rows, columns in zip(a.split(step, 1), b.split(step), strict=True):
        total = (total + rows @ columns).to(dtype)
    return total.float()


def split_k(a, b, dtype, parts):
    pairs = zip(a.chunk(parts, 1), b.chunk(parts), strict=True)
    return sum((rows @ columns).to(dtype).float() for rows, columns in pairs)


def promoted(a, b, dot, every=128):
    """Moves partial sums to a true f32 accumulator at intervals, as DeepSeek-V3's kernels do."""
    return sum(map(dot, a.split(every, 1), b.split(every)))


def tenstorrent(a, b, passes, accumulator_bits=23):
    """Each pass multiplies other bits: 7 and then 4 of A, by 5 and then 5 of B."""
    a_high, b_high = _keep(a, 6), _keep(b, 4)
    a_low, b_low = _keep(a, 10) - a_high, _keep(b, 9) - b_high
    pairs = [(a_high, b_high), (a_high, b_low), (a_low, b_high), (a_low, b_low)][:passes]
    total = 0
    for step in zip(*(_products(*pair, 16) for pair in pairs), strict=True):
        for products in step:
            groups = _align(products.unflatten(-1, (2, 8)), 10, _round_away)
            total = _keep(total + groups.sum((-2, -1)), accumulator_bits, _round_away)
    return total.float()


_AMPERE_TF32 = partial(tensor_core, step=4, bits=24)
_HOPPER_FP8 = partial(tensor_core, step=32, bits=13, result_bits=13)

# Rows are a name, a product, its dtypes, and the arithmetic that it must declare.
HOPPER = [("Hopper tensor cores", tensor_core, HALVES, "")]
FP8 = [
    ("Hopper fp8", _HOPPER_FP8, (F32, *HALVES), "fp8_accumulator"),
    ("Hopper fp8, promoted", partial(promoted, dot=_HOPPER_FP8), (F32, *HALVES), "fp8_accumulator"),
]
DOTS = [
    *HOPPER,
    ("TF32, truncated", tf32, [F32], "tf32"),
    ("TF32, rounded", partial(tf32, rounding=_round_away), [F32], "tf32"),
    ("Ampere TF32", partial(tf32, dot=_AMPERE_TF32), [F32], "tf32 truncating_accumulator"),
    ("Volta", partial(tensor_core, step=4, bits=23), [F16], "truncating_accumulator"),
    ("Ampere", partial(tensor_core, step=8, bits=24), HALVES, "truncating_accumulator"),
    *(
        (f"{name} sum in steps of {step}", dot, [dtype], f"{name}_accumulator")
        for name, dtype in (("f16", F16), ("bf16", BF16))
        for step in (1, 16)
        for dot in [partial(narrow_accumulator, dtype=dtype, step=step)]
    ),
    *(
        (f"split-K in {parts}", partial(split_k, dtype=dtype, parts=parts), [dtype], "split_k")
        for dtype in HALVES
        for parts in (2, 4)
    ),
    *(
        (f"Tenstorrent {name}", partial(tenstorrent, passes=passes), [F32, BF16], name.lower())
        for passes, name in enumerate(("LoFi", "HiFi2", "HiFi3", "HiFi4"), 1)
    ),
    (
        "Tenstorrent HiFi2, bf16 sum",
        partial(tenstorrent, passes=2, accumulator_bits=7),
        [BF16],
        "hifi2 bf16_accumulator",
    ),
]


def on_hardware(function, dots=DOTS):
    """A kernel for each product in `dots`, from `function(dot, *args)`."""
    return [
        Kernel(name, in_f32(partial(function, dot)), True, dtypes, tuple(declared.split()))
        for name, dot, dtypes, declared in dots
    ]
