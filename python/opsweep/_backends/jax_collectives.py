"""JAX's collectives: jax.lax's, inside jax.shard_map, with one device for each rank.

What lax lacks is composed: broadcast and mesh_shard of all_gather and slices, and reduce_scatter's
minimum and maximum of pmin or pmax and a slice.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from opsweep._backends.adapter import Kernel, Request
from opsweep._backends.stopwatch import Staged

Axes = tuple[str, ...]

_AXES = ("rows", "columns")
_REDUCTIONS = {"sum": lax.psum, "min": lax.pmin, "max": lax.pmax}


def _own_slice(x: Any, axes: Axes, dim: int) -> Any:
    length = x.shape[dim] // lax.axis_size(axes)
    return lax.dynamic_slice_in_dim(x, lax.axis_index(axes) * length, length, dim % x.ndim)


def _all_gather(x: Any, axes: Axes, *, dim: int) -> Any:
    return lax.all_gather(x, axes, axis=dim % x.ndim, tiled=True)


def _all_reduce(x: Any, axes: Axes, *, reduce_type: str) -> Any:
    # psum of bools returns an integer count, so cast back.
    return _REDUCTIONS[reduce_type](x, axes).astype(x.dtype)


def _reduce_scatter(x: Any, axes: Axes, *, dim: int, reduce_type: str) -> Any:
    if reduce_type == "sum" and x.dtype != bool:
        return lax.psum_scatter(x, axes, scatter_dimension=dim % x.ndim, tiled=True)
    return _own_slice(_all_reduce(x, axes, reduce_type=reduce_type), axes, dim)


def _all_to_all(x: Any, axes: Axes, *, split_dim: int, concat_dim: int) -> Any:
    return lax.all_to_all(x, axes, split_dim % x.ndim, concat_dim % x.ndim, tiled=True)


def _broadcast(x: Any, axes: Axes, *, root: int) -> Any:
    return lax.all_gather(x, axes)[root]


def _collective_permute(
    x: Any, axes: Axes, *, source_target_pairs: tuple[tuple[int, int], ...]
) -> Any:
    return lax.ppermute(x, axes, source_target_pairs)


def _mesh_shard(
    x: Any, axes: Axes, *, shard_direction: str, shard_type: str, shard_dims: tuple[int, ...] = ()
) -> Any:
    to_full = shard_direction == "shard_to_full"
    if shard_type == "maximal":
        if to_full:
            return _broadcast(x, axes, root=0)
        return jnp.where(lax.axis_index(axes) == 0, x, jnp.zeros_like(x))
    for dim in sorted({each for each in shard_dims if each >= 0}):
        dividing = tuple(axis for axis, each in zip(axes, shard_dims, strict=True) if each == dim)
        x = _all_gather(x, dividing, dim=dim) if to_full else _own_slice(x, dividing, dim)
    return x


@lru_cache(maxsize=16)
def _compile(
    function: Callable[..., Any], sharding: Any, attributes: tuple[tuple[str, Any], ...]
) -> Any:
    """The program takes and gives every rank's array, stacked."""
    given = dict(attributes)
    axes = sharding.mesh.axis_names
    if "cluster_axis" in given:
        axes = (axes[given.pop("cluster_axis")],)
    specs = {"in_specs": sharding.spec, "out_specs": sharding.spec}
    return jax.jit(
        jax.shard_map(lambda x: function(x[0], axes, **given)[None], mesh=sharding.mesh, **specs)
    )


def _stage(function: Callable[..., Any], devices: list[Any], request: Request) -> Staged:
    attributes: dict[str, Any] = dict(request.attributes)
    shape = attributes.pop("mesh")
    if math.prod(shape) > len(devices):
        raise NotImplementedError(f"JAX has only {len(devices)} of the mesh's devices")
    mesh = Mesh(np.array(devices[: math.prod(shape)]).reshape(shape), _AXES[: len(shape)])
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    stacked = jax.device_put(np.stack(request.arguments[0]), sharding)
    return partial(_compile(function, sharding, tuple(attributes.items())), stacked)


def _kernel(stage: Callable[[Request], Staged]) -> Kernel:
    def run(request: Request) -> object:
        results = np.asarray(stage(request)())
        return [results[rank, ...] for rank in range(len(results))]

    return Kernel(run, stage=stage)


def kernels(first_device: Any) -> dict[str, Kernel]:
    devices = jax.devices(first_device.platform)
    devices = devices[devices.index(first_device) :]
    functions: dict[str, Callable[..., Any]] = {
        "all_gather": _all_gather,
        "all_reduce": _all_reduce,
        "all_to_all": _all_to_all,
        "broadcast": _broadcast,
        "collective_permute": _collective_permute,
        "mesh_shard": _mesh_shard,
        "reduce_scatter": _reduce_scatter,
    }
    return {op: _kernel(partial(_stage, function, devices)) for op, function in functions.items()}
