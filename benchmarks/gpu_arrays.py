"""Checks opsweep.ops on the CUDA arrays of one library: python gpu_arrays.py torch|jax|cupy"""

import sys
from importlib import import_module
from typing import Any

import numpy as np

import opsweep


def on_torch(grad: Any, x: Any) -> Any:
    """On a busy stream, so that a kernel on any other would come too early."""
    torch = import_module("torch")
    grad, x, busy = (torch.tensor(each, device="cuda") for each in (grad, x, np.ones((8192, 8192))))
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        busy @ busy
        return opsweep.ops.elu_bw(grad, late.copy_(x)).cpu().numpy()


def on_cupy(grad: Any, x: Any) -> Any:
    cupy = import_module("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        return opsweep.ops.elu_bw(cupy.asarray(grad), cupy.asarray(x) * 1).get()


def on_jax(grad: Any, x: Any) -> Any:
    jax = import_module("jax")
    grad, x = jax.device_put((grad, x), jax.devices("gpu")[0])
    return np.asarray(opsweep.ops.elu_bw(grad, x * 1) * 1)


if __name__ == "__main__":
    inputs = np.random.default_rng(0).normal(size=(2, 513, 1025)).astype(np.float32)
    result = {"torch": on_torch, "cupy": on_cupy, "jax": on_jax}[sys.argv[1]](*inputs)
    # Each side may be off by the strict profile's 4 ULPs.
    np.testing.assert_allclose(result, opsweep.ops.elu_bw(*inputs), rtol=8 * 2.0**-23, strict=True)
