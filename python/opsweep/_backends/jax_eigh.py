"""eigh and eigvalsh through jax.numpy.linalg, and subsets through jax.lax.linalg."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opsweep._backends.adapter import Kernel, Request
from opsweep._backends.stopwatch import Staged


def _is_hermitian(a: Any) -> bool:
    host = np.asarray(a)
    return bool(np.array_equal(host, host.swapaxes(-1, -2).conj(), equal_nan=True))


def _stage(with_vectors: bool, request: Request) -> Staged:
    (a,) = request.arguments
    attributes = request.attributes
    # By default JAX averages the triangles. A user with a whole matrix keeps that default, and one
    # with a single triangle has to turn it off.
    symmetrize = _is_hermitian(a)
    if attributes.keys() & {"first", "last"}:
        solve_subset = partial(
            jax.lax.linalg.eigh,
            a,
            lower=attributes["uplo"] == "L",
            symmetrize_input=symmetrize,
            subset_by_index=_subset(request, a.shape[-1]),
        )
        return lambda: solve_subset()[::-1] if with_vectors else solve_subset()[1]
    solve = jnp.linalg.eigh if with_vectors else jnp.linalg.eigvalsh
    return partial(solve, a, UPLO=attributes["uplo"], symmetrize_input=symmetrize)


def _subset(request: Request, n: int) -> tuple[int, int]:
    first, last = int(request.attributes.get("first", 0)), int(request.attributes.get("last", n))
    if first == last:
        raise NotImplementedError("JAX has no empty subsets of eigenvalues")
    return first, last


KERNELS = {
    "eigh": Kernel.staged(partial(_stage, True)),
    "eigvalsh": Kernel.staged(partial(_stage, False)),
}
