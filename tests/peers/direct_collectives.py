"""Calls torch.distributed's or JAX's collectives as their users do, with nothing of opsweep's.

    python direct_collectives.py torch|jax FOLDER

FOLDER/calls holds a pickled list of (name, x), where x has a row for each rank. They are replaced
by their results, stacked in the same way; an exception is given as its text.
"""

import multiprocessing
import os
import pickle
import sys
from pathlib import Path

import numpy as np


def torch_rank(rank, ranks, calls, folder):
    import torch
    import torch.distributed as dist

    def filled(y, function, *arguments):
        function(y, *arguments)
        return y

    def shifted(x):
        sending = dist.isend(x, (rank + 1) % ranks)
        y = filled(torch.empty_like(x), dist.recv, (rank - 1) % ranks)
        sending.wait()
        return y

    def stepped(x):
        return torch.zeros(*x.shape, 2)[..., 0].copy_(x)

    def scattered(x):
        pieces = list(x.chunk(ranks))
        return filled(x.new_empty(pieces[0].shape), dist.reduce_scatter, pieces)

    functions = {
        "all_gather": lambda x: filled(x.repeat(ranks, 1), dist.all_gather_into_tensor, x),
        "sum": lambda x: filled(x, dist.all_reduce),
        "min": lambda x: filled(x, dist.all_reduce, dist.ReduceOp.MIN),
        "max": lambda x: filled(x, dist.all_reduce, dist.ReduceOp.MAX),
        "reduce_scatter": scattered,
        "all_to_all": lambda x: filled(torch.empty_like(x), dist.all_to_all_single, x),
        "broadcast": lambda x: filled(x, dist.broadcast, 1),
        "shift": shifted,
        "stepped broadcast": lambda x: filled(stepped(x), dist.broadcast, 1),
        "stepped sum": lambda x: filled(stepped(x), dist.all_reduce),
        "transposed reduce_scatter": lambda x: scattered(x.T.contiguous().T),
    }
    store = dist.FileStore(str(folder / "store"), ranks)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)
    results = [functions[name](torch.from_numpy(x[rank].copy())) for name, x in calls]
    dist.barrier()
    # Bools go as their bytes, which a copy would turn into 0 and 1.
    return [(y.view(torch.uint8) if y.dtype == torch.bool else y).numpy() for y in results]


def on_torch(calls, folder):
    import torch.distributed  # noqa: F401 - once, for all the forked ranks

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    ranks = len(calls[0][1])
    with multiprocessing.get_context("fork").Pool(ranks) as pool:
        by_rank = pool.starmap(torch_rank, [(r, ranks, calls, folder) for r in range(ranks)], 1)
    return [np.stack(results) for results in zip(*by_rank, strict=True)]


def on_jax(calls, _folder):
    os.environ["JAX_NUM_CPU_DEVICES"] = str(len(calls[0][1]))
    import jax
    from jax import lax

    functions = {
        "identity": lambda x: x,
        "all_gather": lambda x: lax.all_gather(x, "i", tiled=True),
        "sum": lambda x: lax.psum(x, "i"),
        "min": lambda x: lax.pmin(x, "i"),
        "max": lambda x: lax.pmax(x, "i"),
        "reduce_scatter": lambda x: lax.psum_scatter(x, "i", tiled=True),
        "all_to_all": lambda x: lax.all_to_all(x, "i", 0, 0, tiled=True),
        "shift": lambda x: lax.ppermute(x, "i", [(r, (r + 1) % ranks) for r in range(ranks)]),
    }
    ranks = jax.device_count()

    def result_of(name, x):
        try:
            return np.asarray(jax.pmap(functions[name], "i")(x))
        except Exception as error:
            return str(error)

    return [result_of(*call) for call in calls]


if __name__ == "__main__":
    path = Path(sys.argv[2], "calls")
    run = {"torch": on_torch, "jax": on_jax}[sys.argv[1]]
    path.write_bytes(pickle.dumps(run(pickle.loads(path.read_bytes()), path.parent)))
