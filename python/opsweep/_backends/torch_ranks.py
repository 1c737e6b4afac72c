"""torch.distributed's process groups, in a worker that is one rank of a mesh."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from opsweep._backends.meshes import Place, groups_of


def is_rank() -> bool:
    return "OPSWEEP_RANKS" in os.environ


def device_of_rank(device: str) -> str:
    """Rank r uses the r-th GPU from the one named. With too few GPUs, returns `device`."""
    if not is_rank() or not _is_cuda(device) or not _has_enough_gpus(device):
        return device
    return f"cuda:{_first_gpu(device) + int(os.environ['OPSWEEP_RANK'])}"


def join(device: str) -> None:
    """Makes the default process group, unless there is one or there are too few GPUs for it."""
    if not is_rank() or dist.is_initialized():
        return
    if _is_cuda(device):
        if not _has_enough_gpus(device):
            return
        torch.cuda.set_device(device_of_rank(device))
    rank, ranks = int(os.environ["OPSWEEP_RANK"]), int(os.environ["OPSWEEP_RANKS"])
    # A file needs no listening socket.
    store = dist.FileStore(str(Path(os.environ["OPSWEEP_RENDEZVOUS"], "torch-store")), ranks)
    kind = torch.device(device or "cpu").type
    dist.init_process_group(
        dist.get_default_backend_for_device(kind), store=store, rank=rank, world_size=ranks
    )


def check_joined() -> None:
    if not dist.is_initialized():
        raise NotImplementedError("NCCL needs a GPU for each rank")


def process_group(place: Place) -> Any:
    """This rank's process group. Collective: all ranks must call it together."""
    check_joined()
    return _process_group(groups_of(place.mesh, place.cluster_axis))


@cache
def _process_group(groups: tuple[tuple[int, ...], ...]) -> Any:
    if len(groups) == 1:
        return dist.group.WORLD
    return dist.new_subgroups_by_enumeration([list(ranks) for ranks in groups])[0]


def _is_cuda(device: str) -> bool:
    return device.partition(":")[0] == "cuda"


def _first_gpu(device: str) -> int:
    return int(torch.device(device).index or 0)


def _has_enough_gpus(device: str) -> bool:
    return bool(_first_gpu(device) + int(os.environ["OPSWEEP_RANKS"]) <= torch.cuda.device_count())
