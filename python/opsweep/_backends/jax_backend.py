"""The backend `jax`: jax.vjp, under jit, of the functions that JAX's users call."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp

from opsweep._backends import jax_batch_norm, jax_collectives, jax_eigh
from opsweep._backends.adapter import Adapter, Kernel, Request
from opsweep._backends.jax_arrays import Arrays

Function = Callable[..., Any]


def _hardtanh(x: Any, *, min_val: float, max_val: float) -> Any:
    return jax.nn.hard_tanh(x) if (min_val, max_val) == (-1, 1) else jnp.clip(x, min_val, max_val)


# The forward function of each elementwise gradient. JAX has no addcdiv, addcmul or lerp.
_ELEMENTWISE: dict[str, Function] = {
    "addcdiv_bw": lambda a, b, c, *, value: a + value * b / c,
    "addcmul_bw": lambda a, b, c, *, value: a + value * b * c,
    "asinh_bw": jnp.arcsinh,
    "celu_bw": jax.nn.celu,
    "elu_bw": jax.nn.elu,
    "floor_bw": jnp.floor,
    "gelu_bw": lambda x, *, approximate: jax.nn.gelu(x, approximate=approximate == "tanh"),
    "hardswish_bw": jax.nn.hard_swish,
    "hardtanh_bw": _hardtanh,
    "lerp_bw": lambda a, b, weight: a + weight * (b - a),
    "round_bw": jnp.round,
    "silu_bw": jax.nn.silu,
    "where_bw": jnp.where,
}


@lru_cache(maxsize=16)
def _compile(
    forward: Function,
    attributes: tuple[tuple[str, float | str], ...],
    scalars: tuple[float | None, ...],
    conditions: tuple[int, ...],
    leaves: tuple[int, ...],
) -> Any:
    """Attributes and scalars are constants of the program, as they are in a user's model.
    `conditions` and `leaves` are positions among the operands."""

    def gradients(grad: Any, arrays: dict[int, Any]) -> Any:
        values = [i for i in arrays if i not in conditions]
        # The cotangent must have the forward result's type. To keep a wider grad, a user
        # computes in its type. Promotion among the operands is left to JAX.
        dtype = jnp.result_type(grad, *(arrays[i] for i in values))
        widens = dtype != jnp.result_type(*(arrays[i] for i in values))

        def function(*differentiated: Any) -> Any:
            operands = arrays | dict(zip(leaves, differentiated, strict=True))
            if widens:
                operands |= {i: operands[i].astype(dtype) for i in values}
            return forward(*(operands.get(i, s) for i, s in enumerate(scalars)), **dict(attributes))

        result, pull_back = jax.vjp(function, *(arrays[i] for i in leaves))
        return pull_back(grad.astype(result.dtype))

    return jax.jit(gradients)


def _elementwise_gradient(forward: Function, request: Request) -> object:
    grad, *operands = request.arguments
    signature = request.signature
    arrays = {i: each for i, each in enumerate(operands) if isinstance(each, jax.Array)}
    compiled = _compile(
        forward,
        tuple(request.attributes.items()),
        tuple(None if i in arrays else each for i, each in enumerate(operands)),
        tuple(i for i, each in enumerate(signature.inputs[1:]) if each.is_condition),
        tuple(o.like - 1 for o, w in zip(signature.outputs, request.wanted, strict=True) if w),
    )
    gradients = iter(compiled(grad, arrays))
    return [next(gradients) if wanted else None for wanted in request.wanted]


def open_backend(name: str, device: str) -> Adapter:
    kernels = {
        op: Kernel(partial(_elementwise_gradient, forward)) for op, forward in _ELEMENTWISE.items()
    }
    arrays = Arrays(device)
    kernels |= jax_batch_norm.KERNELS | jax_eigh.KERNELS | jax_collectives.kernels(arrays.device)
    return Adapter(name, arrays.version, arrays, kernels, arrays.flushes)
