"""What a graph of the set consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
DTYPES = {"f32": F32, "f16": F16, "bf16": BF16}
HALVES = (F16, BF16)


@dataclass(frozen=True)
class Kernel:
    """An implementation that is right, given the `arithmetic` that it declares."""

    name: str
    function: Callable
    # It keeps f32 inside, apart from the operands of products, so strict should pass it too.
    strict: bool = False
    dtypes: Sequence[torch.dtype] = (F32, *HALVES)
    arithmetic: tuple[str, ...] = ()


@dataclass(frozen=True)
class Graph:
    name: str
    reference: Callable
    # Takes a Source and one of `sizes`, and returns the arguments.
    inputs: Callable
    sizes: Sequence[tuple[int, ...]]
    # Takes a Run and the arguments in f32. It is a sound kernel unless the Run plants a fault.
    emulation: Callable
    kernels: Sequence[Kernel] = ()
    # The same function in other algebra. Agreeing with any one reference is enough.
    alternatives: Sequence[Callable] = ()


class Run:
    """One call of an emulation, with at most one fault planted.

    A sound run asks about every fault that applies, so it also lists them. A faulty kernel thus
    differs from a sound one by its fault alone.
    """

    def __init__(self, dtype, fault=None):
        self.dtype, self.fault, self.asked = dtype, fault, {}

    def has(self, fault):
        self.asked[fault] = None
        return fault == self.fault

    def has_in_halves(self, fault):
        return self.dtype in HALVES and self.has(fault)

    def round(self, x):
        return x.to(self.dtype).float()

    def narrow_sum(self, x, lanes=1):
        """Sums each row in `lanes` accumulators of the input type, then adds those in f32."""
        total = 0
        for part in pad_to(x, lanes).split(lanes, -1):
            total = self.round(total + part)
        return total.sum(-1, keepdim=True)

    def __call__(self, emulation, args):
        return cast(emulation(self, *cast(args, F32)), self.dtype)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def cast(tensors, dtype):
    """Converts a tensor or a tuple of them, and leaves indices alone."""
    if isinstance(tensors, torch.Tensor):
        return tensors.to(dtype) if tensors.is_floating_point() else tensors
    return tuple(cast(each, dtype) for each in tensors)


def pad_to(x, multiple, value=0.0):
    return torch.nn.functional.pad(x, (0, -x.shape[-1] % multiple), value=value)


def whole_tiles(x, tile):
    """Each row without its last, partial tile. A row shorter than a tile is kept."""
    return x[..., : x.shape[-1] // tile * tile or None]


def in_f32(function):
    return lambda *args: cast(function(*cast(args, F32)), args[0].dtype)


def fused(function, strict=True):
    return Kernel("fused", function, strict)


def gradients(forward):
    """The function from (output gradient, *arguments) to the floating arguments' gradients."""

    def backward(grad, *args):
        with torch.enable_grad():
            args = [x.detach().requires_grad_() if x.is_floating_point() else x for x in args]
            leaves = [x for x in args if x.is_floating_point()]
            return torch.autograd.grad(forward(*args), leaves, grad)

    return backward
