"""Batch norm for the JAX backend. JAX has none, so this composes one as its users do: from
jax.nn.standardize, in f32, with jax.vjp for the gradients."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp

from opsweep._backends.adapter import Kernel, Request


def _axes(x: Any, mode: str | None) -> tuple[int, ...]:
    return (0,) if mode == "per_activation" else (0, *range(2, x.ndim))


def _infer(
    x: Any,
    scale: Any,
    bias: Any,
    *,
    eps: float,
    mode: str | None = None,
    activation: str | None = None,
    min_val: float = 0.0,
    max_val: float | None = None,
    **statistics: Any,
) -> Any:
    axes = _axes(x, mode)

    def spread(parameter: Any) -> Any:
        return jnp.expand_dims(parameter.astype(jnp.float32), axes)

    wide = x.astype(jnp.float32)
    given = {name: spread(each) for name, each in statistics.items()}
    if "saved_mean" in given:
        h = (wide - given["saved_mean"]) * given["saved_inv_std"]
    else:
        h = jax.nn.standardize(wide, axes, given.get("running_mean"), given.get("running_var"), eps)
    y = h * spread(scale) + spread(bias)
    if activation is not None:
        y = jax.nn.relu(y) if activation == "relu" else jnp.clip(y, min_val, max_val)
    return y.astype(x.dtype)


def _train(
    x: Any,
    scale: Any,
    bias: Any,
    *,
    running_mean: Any = None,
    running_var: Any = None,
    momentum: float = 0.0,
    **attributes: Any,
) -> tuple[Any, ...]:
    """standardize does not return its statistics, so they are computed here and passed to it."""
    wide, axes = x.astype(jnp.float32), _axes(x, attributes.get("mode"))
    mean, variance = jnp.mean(wide, axes), jnp.var(wide, axes)
    y = _infer(x, scale, bias, running_mean=mean, running_var=variance, **attributes)
    inv_std = jax.lax.rsqrt(variance + attributes["eps"])
    results = [y, mean.astype(scale.dtype), inv_std.astype(scale.dtype)]
    if running_mean is not None:
        for old, new in (running_mean, mean), (running_var, jnp.var(wide, axes, ddof=1)):
            updated = (1 - momentum) * old.astype(jnp.float32) + momentum * new
            results.append(updated.astype(old.dtype))
    return tuple(results)


def _gradients(grad: Any, x: Any, scale: Any, *, bias: Any = None, **attributes: Any) -> Any:
    def forward(x: Any, scale: Any, bias: Any) -> Any:
        return _infer(x.astype(jnp.float32), scale, bias, **attributes)

    _, pull_back = jax.vjp(forward, x, scale, jnp.zeros_like(scale) if bias is None else bias)
    dx, dscale, dbias = pull_back(grad.astype(jnp.float32))
    return dx, dscale, dbias.astype(scale.dtype)


@lru_cache(maxsize=16)
def _compile(function: Callable[..., Any], attributes: tuple[tuple[str, float | str], ...]) -> Any:
    return jax.jit(partial(function, **dict(attributes)))


def _run(function: Callable[..., Any], request: Request) -> object:
    compiled = _compile(function, tuple(request.attributes.items()))
    return compiled(*request.arguments, **request.optional)


def _run_training(request: Request) -> object:
    return _run(_train if any(request.wanted[1:]) else _infer, request)


def _run_backward(request: Request) -> object:
    if "saved_mean" in request.optional:
        raise NotImplementedError("jax.vjp keeps its own statistics, and takes no saved ones")
    return _run(_gradients, request)


KERNELS = {
    "batch_norm_train": Kernel(_run_training),
    "batch_norm_infer": Kernel(partial(_run, _infer)),
    "batch_norm_bw": Kernel(_run_backward),
}
