"""Backends that run one process per rank, from the package."""

import pytest

import opsweep

# Ranks meet in the group's folder.
THROUGH_FILES = """
import itertools, os, pathlib, time

launch = "ranks"
turns = itertools.count()

def all_gather(x, *, dim, rank, group, **_):
    if x.size == 1 and rank == 2:
        raise ValueError("no link")
    folder, turn = pathlib.Path(os.environ["OPSWEEP_RENDEZVOUS"]), next(turns)
    np.save(folder / f"{rank}.npy", x)
    (folder / f"{rank}.npy").rename(folder / f"{turn}-{rank}.npy")
    paths = [folder / f"{turn}-{each}.npy" for each in group]
    while not all(path.exists() for path in paths):
        time.sleep(0.005)
    return np.concatenate([np.load(path) for path in paths], dim)
"""


def test_the_package_finds_the_mpi_backend():
    assert opsweep.check("all_reduce mesh=1x2 shape=5x7 dtype=bf16", "mpi").status == "pass"


def test_a_file_is_told_its_rank_and_group_and_blamed_for_raising(backend_file):
    cases = [f"all_gather mesh=2x2 shape=3x5 dim=1 cluster_axis={axis}" for axis in (0, 1)]
    results = opsweep.sweep(backend_file(THROUGH_FILES), *cases, "all_gather mesh=4 shape=1")
    *right, wrong = results.cases
    assert [each.status for each in right] == ["pass", "pass"]
    assert (wrong.kind, wrong.reason) == ("error", "rank 2: ValueError: no link")
    assert "kernels.py" in wrong.output


def test_ranks_need_worker_processes(backend_file):
    result = opsweep.check("all_gather", backend_file(THROUGH_FILES), isolate=False)
    assert result.status == "unsupported"


def test_a_mistyped_launch_is_refused(backend_file):
    with pytest.raises(opsweep.Error, match="unknown launch 'rank'"):
        opsweep.check("all_gather", backend_file(THROUGH_FILES.replace('"ranks"', '"rank"')))
