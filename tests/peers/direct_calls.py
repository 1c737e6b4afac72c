"""PyTorch and JAX called as a user would, with no code of opsweep on the way."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional

JAX_FORWARD = {
    "addcdiv": lambda a, b, c, value: a + value * b / c,
    "addcmul": lambda a, b, c, value: a + value * b * c,
    "asinh": jnp.arcsinh,
    "gelu": lambda x, approximate: jax.nn.gelu(x, approximate == "tanh"),
    "lerp": lambda a, b, weight: a + weight * (b - a),
}


def torch_gradient(name, operand, shape, dtypes, inputs, attributes):
    """The gradient with respect to `operand`, when each input is filled with one value."""
    tensors = {k: torch.full(shape, v, dtype=getattr(torch, dtypes[k])) for k, v in inputs.items()}
    grad = tensors.pop("grad")
    tensors[operand].requires_grad_()
    forward = getattr(functional, name, None) or getattr(torch, name)
    forward(*tensors.values(), **attributes).backward(grad)
    return tensors[operand].grad.double().numpy()


def jax_gradient(name, operand, shape, dtypes, inputs, attributes):
    arrays = {k: np.full(shape, v, jnp.dtype(dtypes[k])) for k, v in inputs.items()}
    gradients = _jitted_vjp(name, **attributes)(*arrays.values())
    return np.asarray(gradients[list(arrays).index(operand) - 1]).astype(float)


@cache
def _jitted_vjp(name, **attributes):
    forward = JAX_FORWARD.get(name) or getattr(jax.nn, name)
    return jax.jit(lambda grad, *xs: jax.vjp(lambda *x: forward(*x, **attributes), *xs)[1](grad))


GRADIENT = {"torch": torch_gradient, "jax": jax_gradient}
