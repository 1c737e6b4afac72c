"""Checks opsweep.ops on the CUDA arrays of one library: python gpu_arrays.py torch|jax|cupy

PyTorch's and CuPy's x is written at the end of a long queue of work, so that a kernel on any other
stream would come too early. That shows nothing if the queue has drained by the time of the call.
"""

import sys
from importlib import import_module
from typing import Any, NoReturn

import numpy as np
from gpu_rows import NOT_TESTED

import opsweep

BUSY_SHAPE = (8192, 8192)
BUSY_PRODUCTS = 8


def give_up(reason: object) -> NoReturn:
    print(reason)
    sys.exit(NOT_TESTED)


def on_torch(torch: Any, grad: Any, x: Any) -> tuple[Any, bool]:
    grad, x = (torch.tensor(each, device="cuda") for each in (grad, x))
    late, busy = torch.zeros_like(x), torch.ones(BUSY_SHAPE, device="cuda")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        opsweep.ops.elu_bw(grad, late)  # Loads the plug-in and its kernel.
        for _ in range(BUSY_PRODUCTS):
            busy @ busy
        result = opsweep.ops.elu_bw(grad, late.copy_(x))
        has_drained = stream.query()
        return result.cpu().numpy(), has_drained


def on_cupy(cupy: Any, grad: Any, x: Any) -> tuple[Any, bool]:
    with cupy.cuda.Stream(non_blocking=True) as stream:
        grad, late, x = map(cupy.asarray, (grad, np.zeros_like(x), x))
        busy = cupy.ones(BUSY_SHAPE, "float32")
        opsweep.ops.elu_bw(grad, late)  # Loads the plug-in and its kernel.
        for _ in range(BUSY_PRODUCTS):
            busy @ busy
        cupy.copyto(late, x)
        result = opsweep.ops.elu_bw(grad, late)
        has_drained = stream.done
        return result.get(), has_drained


def on_jax(jax: Any, grad: Any, x: Any) -> tuple[Any, bool]:
    grad, x = jax.device_put((grad, x), jax.devices("gpu")[0])
    return np.asarray(opsweep.ops.elu_bw(grad, x * 1) * 1), False


def main(name: str) -> None:
    try:
        library = import_module(name)
    except ImportError as error:
        give_up(error)
    inputs = np.random.default_rng(0).normal(size=(2, 513, 1025)).astype(np.float32)
    result, has_drained = {"torch": on_torch, "cupy": on_cupy, "jax": on_jax}[name](
        library, *inputs
    )
    # Each side may be off by the strict profile's 4 ULPs.
    np.testing.assert_allclose(result, opsweep.ops.elu_bw(*inputs), rtol=8 * 2.0**-23, strict=True)
    if has_drained:
        give_up("the stream was idle after the call, which either waited or came too late")


if __name__ == "__main__":
    main(sys.argv[1])
