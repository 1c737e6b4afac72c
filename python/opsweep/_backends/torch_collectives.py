"""The collectives of torch.distributed, for one rank.

They get x with the case's strides. They work on the first dimension or on lists, so the rest is
done as users do it, with cat and tensor_split. PyTorch has no collective_permute or mesh_shard,
which are composed.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from opsweep._backends import torch_ranks
from opsweep._backends.adapter import Kernel, Request
from opsweep._backends.meshes import Place
from opsweep._backends.torch_ranks import process_group

# The errors for an unsupported dtype: gloo's, NCCL's in collectives, and NCCL's in send and recv.
_LACKS_TYPE = ("Invalid scalar type", "not supported for NCCL", "Unconvertible NCCL type")
_LACKS_STRIDES = re.compile("(must|has to) be (contiguous|non-overlapping and dense)")


def _reduction(reduce_type: str) -> Any:
    return getattr(dist.ReduceOp, reduce_type.upper())


def _starting_as(x: Any, out: Any) -> Any:
    """For a collective that works only in place."""
    return out if out is x else out.copy_(x)


def _all_gather(x: Any, place: Place, *, dim: int) -> Any:
    pieces = [x.new_empty(x.shape) for _ in place.group]
    dist.all_gather(pieces, x, group=process_group(place))
    return torch.cat(pieces, dim)


def _all_reduce(x: Any, place: Place, *, reduce_type: str, out: Any) -> Any:
    y = _starting_as(x, out)
    dist.all_reduce(y, _reduction(reduce_type), group=process_group(place))
    return y


def _reduce_scatter(x: Any, place: Place, *, dim: int, reduce_type: str) -> Any:
    pieces = list(x.tensor_split(len(place.group), dim))
    y = x.new_empty(pieces[0].shape)
    dist.reduce_scatter(y, pieces, _reduction(reduce_type), group=process_group(place))
    return y


def _all_to_all(x: Any, place: Place, *, split_dim: int, concat_dim: int) -> Any:
    if split_dim % x.ndim == 0:
        sent = x.unflatten(0, (len(place.group), len(x) // len(place.group)))
    else:
        pieces = x.tensor_split(len(place.group), split_dim)
        sent = torch.stack(pieces, out=x.new_empty((len(pieces), *pieces[0].shape)))
    received = x.new_empty(sent.shape)
    dist.all_to_all_single(received, sent, group=process_group(place))
    return torch.cat(received.unbind(), concat_dim)


def _broadcast(x: Any, place: Place, *, root: int, out: Any) -> Any:
    y = _starting_as(x, out)
    dist.broadcast(y, place.group[root], group=process_group(place))
    return y


def _collective_permute(
    x: Any, place: Place, *, source_target_pairs: tuple[tuple[int, int], ...]
) -> Any:
    # Only the ranks that send would hear of it from PyTorch, and the others would wait.
    if not x.is_contiguous():
        raise NotImplementedError("PyTorch sends only contiguous tensors")
    y = torch.zeros_like(x)
    messages = []
    for source, target in source_target_pairs:
        if source == target == place.position:
            y.copy_(x)
        elif source == place.position:
            messages.append(dist.P2POp(dist.isend, x, place.group[target]))
        elif target == place.position:
            messages.append(dist.P2POp(dist.irecv, y, place.group[source]))
    if x.is_cuda:  # NCCL needs every rank in the first call on a group.
        dist.barrier()
    for work in dist.batch_isend_irecv(messages) if messages else ():
        work.wait()
    return y


def _mesh_shard(
    x: Any, place: Place, *, shard_direction: str, shard_type: str, shard_dims: tuple[int, ...] = ()
) -> Any:
    to_full = shard_direction == "shard_to_full"
    if shard_type == "maximal":
        if to_full:
            return _broadcast(x, place, root=0, out=x.new_empty(x.shape))
        return x if place.rank == 0 else torch.zeros_like(x)
    # If two mesh axes shard one dimension, the first is the major one.
    divided = [(axis, dim) for axis, dim in enumerate(shard_dims) if dim >= 0]
    for axis, dim in reversed(divided) if to_full else divided:
        line = replace(place, cluster_axis=axis)
        if to_full:
            x = _all_gather(x, line, dim=dim)
        else:
            x = x.tensor_split(len(line.group), dim)[line.position]
    return x


def _run(function: Callable[..., Any], request: Request) -> Any:
    torch_ranks.check_joined()
    (x,) = request.arguments
    attributes = {k: v for k, v in request.attributes.items() if k not in ("mesh", "cluster_axis")}
    if request.out is not None:
        attributes["out"] = request.out[0]
    try:
        return function(x, Place.of(request), **attributes)
    except (RuntimeError, TypeError, ValueError) as error:
        # Every rank raises this before it sends anything, so no rank is left waiting.
        if any(text in str(error) for text in _LACKS_TYPE):
            reason = f"{dist.get_backend()} has no {request.signature.name} for {x.dtype}"
            raise NotImplementedError(reason) from None
        if _LACKS_STRIDES.search(str(error)):
            reason = f"{dist.get_backend()} has no {request.signature.name} for such strides"
            raise NotImplementedError(reason) from None
        raise


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "all_gather": _all_gather,
    "all_reduce": _all_reduce,
    "all_to_all": _all_to_all,
    "broadcast": _broadcast,
    "collective_permute": _collective_permute,
    "mesh_shard": _mesh_shard,
    "reduce_scatter": _reduce_scatter,
}
_IN_PLACE = ("all_reduce", "broadcast")
KERNELS = {
    op: Kernel(partial(_run, function), takes_out=op in _IN_PLACE, works_in_place=op in _IN_PLACE)
    for op, function in _FUNCTIONS.items()
}
