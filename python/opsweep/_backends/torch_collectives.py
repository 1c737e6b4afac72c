"""The collectives of torch.distributed, for one rank.

They work on the first dimension of contiguous tensors, so the rest is done as users do it: with
cat, chunk and contiguous. PyTorch has no collective_permute or mesh_shard, which are composed.
"""

from __future__ import annotations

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


def _reduction(reduce_type: str) -> Any:
    return getattr(dist.ReduceOp, reduce_type.upper())


def _own_copy(x: Any) -> Any:
    return x.clone(memory_format=torch.contiguous_format)


def _all_gather(x: Any, place: Place, *, dim: int) -> Any:
    pieces = [torch.empty_like(x) for _ in place.group]
    dist.all_gather(pieces, x, group=process_group(place))
    return torch.cat(pieces, dim)


def _all_reduce(x: Any, place: Place, *, reduce_type: str) -> Any:
    y = _own_copy(x)
    dist.all_reduce(y, _reduction(reduce_type), group=process_group(place))
    return y


def _reduce_scatter(x: Any, place: Place, *, dim: int, reduce_type: str) -> Any:
    pieces = [each.contiguous() for each in x.tensor_split(len(place.group), dim)]
    y = torch.empty_like(pieces[0])
    dist.reduce_scatter(y, pieces, _reduction(reduce_type), group=process_group(place))
    return y


def _all_to_all(x: Any, place: Place, *, split_dim: int, concat_dim: int) -> Any:
    sent = torch.stack(x.tensor_split(len(place.group), split_dim)).contiguous()
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent, group=process_group(place))
    return torch.cat(received.unbind(), concat_dim)


def _broadcast(x: Any, place: Place, *, root: int) -> Any:
    y = _own_copy(x)
    dist.broadcast(y, place.group[root], group=process_group(place))
    return y


def _collective_permute(
    x: Any, place: Place, *, source_target_pairs: tuple[tuple[int, int], ...]
) -> Any:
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
            return _broadcast(x, place, root=0)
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
    try:
        return function(x.contiguous(), Place.of(request), **attributes)
    except (RuntimeError, TypeError) as error:
        # Every rank raises this before it sends anything, so no rank is left waiting.
        if any(text in str(error) for text in _LACKS_TYPE):
            reason = f"{dist.get_backend()} has no {request.signature.name} for {x.dtype}"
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
KERNELS = {op: Kernel(partial(_run, function)) for op, function in _FUNCTIONS.items()}
