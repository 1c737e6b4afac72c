"""The elementwise operators on JAX: its functions, and jax.vjp of them, under jit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp

from opsweep._backends import elementwise
from opsweep._backends.adapter import Kernel, Request
from opsweep._backends.stopwatch import Staged


@dataclass(frozen=True)
class _Program:
    """Everything about a call except its arrays. Attributes and scalars are compile-time constants,
    as they are in a user's model."""

    name: str
    required: tuple[str, ...]
    constants: tuple[tuple[str, float | str], ...]
    conditions: tuple[str, ...]
    results: tuple[str, ...]
    """The operands whose gradients are wanted, or the one whose type the forward result takes."""

    def apply(self, arrays: dict[str, Any]) -> Any:
        named = dict(self.constants) | arrays
        operands = [named.pop(name) for name in self.required]
        return elementwise.bind(jax, elementwise.CALLS[self.name][1])(*operands, **named)

    def values(self, arrays: dict[str, Any]) -> dict[str, Any]:
        return {name: array for name, array in arrays.items() if name not in self.conditions}


@lru_cache(maxsize=16)
def _compile_forward(program: _Program) -> Any:
    def forward(arrays: dict[str, Any]) -> Any:
        result = program.apply(arrays)
        is_mixed = len({each.dtype for each in program.values(arrays).values()}) > 1
        return result.astype(arrays[program.results[0]].dtype) if is_mixed else result

    return jax.jit(forward)


@lru_cache(maxsize=16)
def _compile_gradient(program: _Program) -> Any:
    def gradients(grad: Any, arrays: dict[str, Any]) -> Any:
        def function(*differentiated: Any) -> Any:
            return program.apply(arrays | dict(zip(program.results, differentiated, strict=True)))

        result, pull_back = jax.vjp(function, *(arrays[name] for name in program.results))
        # JAX wants the forward result's type. Widening to that changes no value.
        if jnp.promote_types(grad.dtype, result.dtype) != result.dtype:
            raise NotImplementedError("JAX takes no grad that is wider than the forward result")
        return pull_back(grad.astype(result.dtype))

    return jax.jit(gradients)


def _stage(name: str, request: Request) -> Staged:
    inputs = request.signature.inputs
    required = [each.name for each in inputs if not each.option]
    named = request.inputs
    grad = named.pop("grad", None)
    arrays = {key: each for key, each in named.items() if isinstance(each, jax.Array)}
    outputs = zip(request.signature.outputs, request.wanted, strict=True)
    program = _Program(
        name,
        tuple(key for key in required if key in named),
        tuple(each for each in (named | request.attributes).items() if each[0] not in arrays),
        tuple(each.name for each in inputs if each.is_condition),
        tuple(inputs[output.like].name for output, wanted in outputs if wanted),
    )
    if grad is None:
        return partial(_compile_forward(program), arrays)
    compiled = _compile_gradient(program)

    def backward() -> list[Any]:
        gradients = iter(compiled(grad, arrays))
        return [next(gradients) if wanted else None for wanted in request.wanted]

    return backward


KERNELS = {
    name + suffix: Kernel.staged(partial(_stage, name))
    for name in elementwise.CALLS
    for suffix in ("", "_bw")
}
