"""A backend with two NumPy kernels. hardswish_bw is right, and asinh_bw has a common mistake.

Try it with: opsweep run hardswish_bw asinh_bw --backend examples/kernels.py --profile strict
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Sweeps hold infinities and NaNs on purpose.
np.seterr(all="ignore")


def hardswish_bw(grad: Array, x: Array) -> Array:
    wide = x.astype(np.float64)
    middle = grad * (wide / 3 + 0.5)
    return np.where(wide <= -3, 0, np.where(wide >= 3, grad, middle)).astype(x.dtype)


def asinh_bw(grad: Array, x: Array) -> Array:
    # The mistake: x * x overflows, from 256 on in f16. Square x.astype(np.float64) instead.
    square = x * x
    dx: Array = grad / np.sqrt(square.astype(np.float64) + 1)
    return dx.astype(x.dtype)
