"""Turns a graph into cases: arguments, true results, and what each kernel gives."""

import functools
from dataclasses import dataclass

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

from .graph import F32, Graph, Kernel, Run, as_tuple, cast, in_f32
from .inputs import Source


class _Largest(TorchDispatchMode):
    """Finds the largest finite magnitude among the results of all operators."""

    value = 0.0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for x in as_tuple(result):
            computed = isinstance(x, torch.Tensor) and "empty" not in function.__name__
            if computed and x.is_floating_point() and x.numel():
                self.value = max(self.value, x.detach().nan_to_num(0, 0, 0).abs().max().item())
        return result


@dataclass
class Case:
    graph: Graph
    dtype: torch.dtype
    args: tuple
    truth: tuple
    # An intermediate does not fit the dtype, so even the reference is wrong when run in it.
    overflows: bool

    @classmethod
    def draw(cls, graph, size, family, dtype, seed=0):
        args = tuple(graph.inputs(Source(graph.name, family, dtype, seed), *size))
        with _Largest() as largest:
            truth = as_tuple(graph.reference(*cast(args, torch.float64)))
        return cls(graph, dtype, args, truth, largest.value > torch.finfo(dtype).max)

    def faulty_results(self):
        sound = Run(self.dtype)
        sound(self.graph.emulation, self.args)
        return {
            fault: Run(self.dtype, fault)(self.graph.emulation, self.args) for fault in sound.asked
        }


def _compiled(reference):
    @functools.cache
    def build(signature):
        # Dynamo stops at autograd.grad, so it gets a traced graph. All traced graphs count against
        # one limit on recompiling, past which it would run them eagerly.
        torch.compiler.reset()
        examples = [torch.zeros(shape, dtype=dtype) for shape, dtype in signature]
        # The lambda hides parameters with defaults, which make_fx would want values for.
        traced = make_fx(lambda *args: reference(*args))(*examples)
        return torch.compile(traced, fullgraph=True, dynamic=False)

    return lambda *args: build(tuple((x.shape, x.dtype) for x in args))(*args)


def _through_jax(form):
    import jax

    jitted = jax.jit(form)

    def to_jax(x):
        name = str(x.dtype).removeprefix("torch.") if x.is_floating_point() else "int32"
        return jax.numpy.asarray(cast(x, F32).numpy()).astype(name)

    def call(*args):
        results = [torch.from_dlpack(x).clone() for x in as_tuple(jitted(*map(to_jax, args)))]
        return tuple(x if x.is_floating_point() else x.long() for x in results)

    return call


def sound_kernels(graph, dtype, *, compiled=True, jax_form=None):
    """Every right implementation of a graph in one dtype, those that declare arithmetic too."""
    kernels = [
        Kernel("eager", graph.reference),
        *(Kernel(f"eager, {form.__name__}", form) for form in graph.alternatives),
        Kernel("emulation", lambda *args: Run(dtype)(graph.emulation, args), strict=True),
        *graph.kernels,
    ]
    if dtype != F32:
        kernels.append(Kernel("f32 inside", in_f32(graph.reference), strict=True))
    if compiled:
        # Inductor computes in f32, but stores in the input type what it does not fuse.
        kernels.append(Kernel("torch.compile", _compiled(graph.reference)))
    if jax_form:
        kernels.append(Kernel("JAX", _through_jax(jax_form)))
    if jax_form and dtype != F32:
        kernels.append(Kernel("JAX, f32 inside", in_f32(_through_jax(jax_form)), strict=True))
    return [kernel for kernel in kernels if dtype in kernel.dtypes]
