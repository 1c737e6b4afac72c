"""The native collectives give what torch.distributed and JAX give, and the faults that opsweep
finds in those two are there when they are called directly."""

import os
import pickle
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from known_rules import assert_all_known, rules_of

import opsweep
from opsweep import ops

RANKS = 3
NATIVE = {
    "all_gather": ops.all_gather,
    "sum": ops.all_reduce,
    "min": partial(ops.all_reduce, reduce_type="min"),
    "max": partial(ops.all_reduce, reduce_type="max"),
    "reduce_scatter": ops.reduce_scatter,
    "all_to_all": ops.all_to_all,
    "shift": ops.collective_permute,
    "broadcast": partial(ops.broadcast, root=1),
}
# Sums of these are exact in any order.
WHOLE = np.random.default_rng(1).integers(-999, 999, (RANKS, 2 * RANKS, 33)).astype(np.float32)
PAYLOADS = np.full((RANKS, RANKS, 1), 0x7FD0, np.uint16).view(ml_dtypes.bfloat16)
NANS = np.full((RANKS, 1, 1), np.nan, np.float32)
EMPTY = np.zeros((RANKS, 0, 5), np.float32)
TRUE = np.ones((RANKS, RANKS, 1), bool)
STRIDED = ("stepped broadcast", "stepped sum", "transposed reduce_scatter")
# By the peer: the name of a call, and what is special about its x.
CALLS = {
    "torch": {
        **{(name, "whole"): WHOLE for name in NATIVE},
        **{(name, "strided"): WHOLE for name in STRIDED},
        **{(name, "true"): TRUE for name in ("sum", "reduce_scatter")},
    },
    "jax": {
        **{(name, "whole"): WHOLE for name in NATIVE if name != "broadcast"},
        **{
            (name, "payload"): PAYLOADS
            for name in ("identity", "all_gather", "all_to_all", "shift")
        },
        **{(name, "nan"): NANS for name in ("min", "max")},
        **{(name, "empty"): EMPTY for name in ("all_gather", "reduce_scatter")},
    },
}
EVERY_OPERATOR = [
    f"{call} mesh=2x2 shape=4x12 dtype=f32"
    for call in (
        "all_gather dim=-1 cluster_axis=0",
        "all_reduce cluster_axis=1",
        "reduce_scatter dim=1 reduce_type=max",
        "all_to_all split_dim=1 concat_dim=0",
        "broadcast root=1 cluster_axis=0",
        "collective_permute source_target_pairs=0:3+3:1+2:2",
        "mesh_shard shard_dims=1x1",
        "mesh_shard shard_dims=1x1 shard_direction=shard_to_full",
    )
]


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    @cache
    def results_of(peer):
        path = tmp_path_factory.mktemp(peer) / "calls"
        path.write_bytes(pickle.dumps([(name, x) for (name, _), x in CALLS[peer].items()]))
        script = Path(__file__).with_name("direct_collectives.py")
        subprocess.run([sys.executable, script, peer, path.parent], check=True, timeout=600)
        return dict(zip(CALLS[peer], pickle.loads(path.read_bytes()), strict=True))

    return results_of


def outcomes(peer, *cases):
    results = opsweep.sweep(peer, *cases, known=rules_of(peer))
    assert_all_known(results.failures, results.rule_notes)
    return [each.kind or each.status for each in results.cases]


@pytest.mark.parametrize("peer", CALLS)
def test_the_native_results_are_the_peers(direct, peer):
    theirs = {name: y for (name, x), y in direct(peer).items() if x == "whole"}
    assert len(theirs) >= 7
    for name, y in theirs.items():
        np.testing.assert_array_equal(NATIVE[name](list(WHOLE)), y, err_msg=name, strict=True)


def test_torch_passes_but_for_sums_of_bools_and_strides(direct):
    others = {
        "all_reduce mesh=4 dtype=bool": "value",
        "reduce_scatter mesh=4 dtype=bool": "value",
        "all_gather mesh=4 dtype=i16": "unsupported",
        "all_gather mesh=4 dtype=bf16 input=bits": "pass",
        "broadcast mesh=4 shape=4x6 strides=stepped": "value",
        "all_reduce mesh=4 shape=4x6 strides=padded dtype=i32 y.alias=x": "overrun",
        "reduce_scatter mesh=4 shape=8x6 strides=transposed": "value",
        "all_reduce mesh=4 y.alias=x later_calls=1": "pass",
        "all_gather mesh=4 strides=stepped": "pass",
        "all_to_all mesh=4 shape=4x6 strides=stepped split_dim=0": "unsupported",
        "collective_permute mesh=4 strides=stepped": "unsupported",
    }
    found = outcomes("torch", *EVERY_OPERATOR, *others)
    assert found == ["pass"] * len(EVERY_OPERATOR) + list(others.values())
    for name in ("sum", "reduce_scatter"):
        assert set(direct("torch")[name, "true"].flat) == {RANKS}
    y = direct("torch")
    for name in STRIDED:
        assert (y[name, "strided"] != y[name.split()[1], "whole"]).any(), name


def test_jax_passes_but_for_nans_and_empty_arrays(direct):
    others = {
        "all_gather dtype=bf16 input=bits": "special",
        "all_reduce dtype=f32 reduce_type=min x.input=nan": "special",
        "all_gather shape=0x5": "error",
        # A subnormal beside a NaN may be flushed.
        "all_reduce shape=9x257 dtype=f32 reduce_type=min input=bits": "pass",
        "all_gather mesh=8x8": "unsupported",
    }
    found = outcomes("jax", *EVERY_OPERATOR, *others)
    assert found == ["pass"] * len(EVERY_OPERATOR) + list(others.values())

    y = direct("jax")
    bits = {name: set(y[name, x].view(np.uint16).flat) for name, x in y if x == "payload"}
    assert bits.pop("identity") == {0x7FD0}
    assert list(bits.values()) == [{0x7FC0}] * 3
    assert (set(y["min", "nan"].flat), set(y["max", "nan"].flat)) == ({np.inf}, {-np.inf})
    assert all("cannot be zero" in y[name, "empty"] for name in ("all_gather", "reduce_scatter"))


def test_the_example_stays_on_loopback_and_a_rank_that_hangs_is_named(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "torch_ranks.py"
    backend = tmp_path / "sleepy.py"
    backend.write_text(
        example.read_text()
        + f"""
import sys, time
sys.path.append({str(Path(__file__).parents[1] / "testing")!r})
from processes import family, listening_addresses

def broadcast(x, *, root, rank, process_group):
    print("listens on", *listening_addresses(family({os.getpid()})), flush=True)
    if rank == 1:
        time.sleep(1000)
    dist.barrier(process_group)
"""
    )
    cases = ["all_gather dtype=i16 dim=1", "broadcast shape=3"]
    right, hung = opsweep.sweep(backend, *cases, timeout=3).cases
    assert right.status == "pass"
    assert hung.reason == "no result from rank 1 within 3 s"
    assert "in broadcast" in hung.output
    addresses = hung.output.partition("listens on")[2].splitlines()[0].split()
    assert set(addresses) == {"127.0.0.1"}
