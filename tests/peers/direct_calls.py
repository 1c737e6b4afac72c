"""PyTorch and JAX called on arrays of their own. Of opsweep, only the table of calls is used."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import torch

from opsweep._backends.elementwise import CALLS, bind


def call_torch(name, arrays, scalars, attributes, operand=None):
    """The function of NumPy arrays, or its gradient with respect to `operand`."""
    tensors = {
        key: torch.tensor(array.astype(float)).to(getattr(torch, array.dtype.name))
        for key, array in arrays.items()
    }
    grad = tensors.pop("grad", None)
    if operand:
        tensors[operand].requires_grad_()
    result = bind(torch, CALLS[name][0])(*tensors.values(), *scalars, **attributes)
    if operand:
        result.backward(grad)
        result = tensors[operand].grad
    return result.double().numpy()


def call_jax(name, arrays, scalars, attributes, operand=None):
    result = _jitted(name, tuple(arrays), scalars, bool(operand), **attributes)(*arrays.values())
    return np.asarray(result[operand] if operand else result).astype(float)


@cache
def _jitted(name, keys, scalars, is_gradient, **attributes):
    def forward(*operands):
        return bind(jax, CALLS[name][1])(*operands, *scalars, **attributes)

    def gradients(grad, *operands):
        result, pull_back = jax.vjp(forward, *operands)
        return dict(zip(keys[1:], pull_back(jnp.astype(grad, result.dtype)), strict=True))

    return jax.jit(gradients if is_gradient else forward)


CALL = {"torch": call_torch, "jax": call_jax}
