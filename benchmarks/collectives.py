"""Times the backend `mpi` against MPI by itself and gloo, on two ranks, and prints Markdown.

    python benchmarks/collectives.py build

docs/operators/collectives.md describes the method.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from figures import Figure, save

RANKS = 2
SHAPE = (32, 256, 1024)  # 32 MiB of f32 in each rank's x
ROUNDS = 21
GLOO_EVERY = 5  # rounds, since it takes ten times as long
# The operator, its other keys, and the shape of x.
CASES = (
    ("all_gather", "dim=0", SHAPE),
    ("all_gather", "dim=1", SHAPE),
    ("all_gather", "dim=2", SHAPE),
    ("all_gather", "dim=2", (256, 256, 128)),
    ("all_gather", "dim=2", (1024, 256, 32)),
    ("reduce_scatter", "dim=0", SHAPE),
    ("all_reduce", "", SHAPE),
    ("all_to_all", "split_dim=0 concat_dim=0", SHAPE),
)

Contender = Callable[[], object]


class Measured(NamedTuple):
    case: str
    seconds: Mapping[str, float]
    row: str


def launch(build: Path) -> int:
    """With the settings that opsweep gives its own ranks."""
    settings = {
        "LD_PRELOAD": str(build / "opsweep-loopback.so"),
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "OPSWEEP_RANKS": str(RANKS),
        "OPSWEEP_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    with tempfile.TemporaryDirectory() as folder:
        program = [sys.executable, __file__, *sys.argv[1:], "--store", f"{folder}/store"]
        command = [*mpirun, "-n", str(RANKS), *program]
        return subprocess.run(command, env=os.environ | settings).returncode


def bus_bytes(op: str, x: Any, y: Any) -> float:
    """As nccl-tests counts them: the larger array, times the share that must cross a link."""
    return float(max(x.nbytes, y.nbytes) * (2 if op == "all_reduce" else 1) * (RANKS - 1) / RANKS)


def median_seconds(calls: Any, contenders: Mapping[str, Contender]) -> dict[str, float]:
    """A call's time is that of the slower rank. Contenders take turns, and each is timed on the
    second of two calls, so that none pays for what another left in the caches."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(ROUNDS):
        for name, contender in contenders.items():
            if name == "gloo" and turn % GLOO_EVERY != 0:
                continue
            contender()
            calls.largest_of_ranks(0)
            start = time.perf_counter()
            contender()
            times[name].append(calls.largest_of_ranks(time.perf_counter() - start))
    return {name: statistics.median(each) for name, each in times.items()}


def gloo_contender(op: str, dim: int, x: Any, y: Any) -> Contender:
    """Into arrays that exist already, as the others."""
    import torch
    import torch.distributed as dist

    if op == "all_gather" and dim > 0:
        stacked = torch.empty(RANKS, *x.shape)

        def gather_and_join() -> None:
            dist.all_gather_into_tensor(stacked.flatten(0, 1), x)
            torch.cat(stacked.unbind(), dim, out=y)

        return gather_and_join
    functions = {
        "all_gather": dist.all_gather_into_tensor,
        "reduce_scatter": dist.reduce_scatter_tensor,
        "all_reduce": lambda y, x: dist.all_reduce(y.copy_(x)),
        "all_to_all": dist.all_to_all_single,
    }
    return partial(functions[op], y, x)


def measure(calls: Any, rank: int, op: str, keys: str, shape: tuple[int, ...]) -> Measured:
    import numpy as np
    import torch

    dim = int(keys.removeprefix("dim=")) if keys.startswith("dim=") else 0
    y_shape = list(shape)
    y_shape[dim] = int(shape[dim] * {"all_gather": RANKS, "reduce_scatter": 1 / RANKS}.get(op, 1))
    x = np.random.default_rng(rank).random(shape, np.float32)
    y = np.zeros(y_shape, np.float32)
    pointers = [ctypes.c_void_p(each.ctypes.data) for each in (x, y)]
    dims = "x".join(map(str, shape))
    calls.prepare(f"{op} mesh={RANKS} shape={dims} dtype=f32 {keys}".encode(), rank, *pointers)
    count = x.size if op in ("all_gather", "all_reduce") else x.size // RANKS
    contenders: dict[str, Contender] = {
        "ours": calls.run_prepared,
        "mpi": partial(getattr(calls, f"raw_{op}"), *pointers, count),
        "gloo": gloo_contender(op, dim, torch.from_numpy(x), torch.from_numpy(y)),
    }
    contenders["gloo"]()
    expected = y.copy()
    y.fill(0)
    contenders["ours"]()
    if not np.array_equal(y, expected):
        sys.exit(f"{op} {keys} differs from gloo")

    seconds = median_seconds(calls, contenders)
    cells = [
        f"`{op} {keys}`".replace(" `", "`"),
        dims,
        *(f"{each * 1e3:.1f}" for each in seconds.values()),
        *(f"{bus_bytes(op, x, y) / each / 1e9:.2f}" for each in seconds.values()),
        f"{seconds['ours'] / seconds['mpi']:.2f}",
        f"{seconds['gloo'] / seconds['ours']:.1f}",
    ]
    return Measured(f"{op} {keys} {dims}", seconds, f"| {' | '.join(cells)} |")


def gather_figures(measured: list[Measured]) -> list[Figure]:
    def over(peer: str, cases: list[Measured]) -> dict[str, float]:
        return {each.case: each.seconds[peer] / each.seconds["ours"] for each in cases}

    outer, *inner = (each for each in measured if each.case.startswith("all_gather"))
    return [
        Figure("all_gather, outer: over MPI", over("mpi", [outer]), least_target=1 / 1.1),
        Figure("all_gather, inner: over MPI", over("mpi", inner), least_target=1 / 1.3),
        Figure("all_gather: over gloo", over("gloo", [outer, *inner]), least_target=5),
    ]


def run_rank(build: Path, store: str, figures: Path | None) -> None:
    import torch.distributed as dist

    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    calls = ctypes.CDLL(str(build / "collectives_calls.so"))
    calls.largest_of_ranks.argtypes = [ctypes.c_double]
    calls.largest_of_ranks.restype = ctypes.c_double
    calls.open_backend(bytes(build / "opsweep-mpi.so"))
    measured = [measure(calls, rank, *case) for case in CASES]
    if rank == 0:
        print(
            "| Call | x | opsweep, ms | MPI, ms | gloo, ms | opsweep, GB/s | MPI, GB/s "
            "| gloo, GB/s | opsweep / MPI | gloo / opsweep |"
        )
        print("|---|---|" + "--:|" * 8, *(each.row for each in measured), sep="\n")
        save(gather_figures(measured), figures)
    dist.destroy_process_group()
    calls.finalize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--store", help=argparse.SUPPRESS)
    parser.add_argument("--figures", type=Path, help="save the ratios here, for performance.py")
    options = parser.parse_args()
    if options.store is None:
        sys.exit(launch(options.build.resolve()))
    run_rank(options.build, options.store, options.figures)


if __name__ == "__main__":
    main()
