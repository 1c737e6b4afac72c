"""Collectives in one process: opsweep.ops, and a Python backend that holds the whole mesh."""

import ml_dtypes
import numpy as np
import pytest

import opsweep
from opsweep import ops

X = [np.arange(24, dtype="f4").reshape(4, 6) + 100 * rank for rank in range(4)]

WHOLE_MESH = """
def all_gather(x, *, dim, groups):
    y = {rank: np.concatenate([x[r] for r in group], dim) for group in groups for rank in group}
    return [y[rank] for rank in range(len(x))]

def collective_permute(x, *, source_target_pairs, out):
    for y in out:
        y[...] = 0
    for source, target in source_target_pairs:
        out[target][...] = x[source]
"""


def assert_ranks_equal(results, expected):
    assert isinstance(results, list)
    np.testing.assert_array_equal(results, expected, strict=True)


def test_each_collective_agrees_with_numpy():
    assert_ranks_equal(ops.all_gather(X, dim=-1), [np.hstack(X)] * 4)
    columns = [np.vstack(X[rank % 2 :: 2]) for rank in range(4)]
    assert_ranks_equal(ops.all_gather(X, mesh=(2, 2), cluster_axis=0), columns)
    assert_ranks_equal(ops.all_reduce(X, reduce_type="max"), [X[3]] * 4)
    assert_ranks_equal(ops.reduce_scatter(X), np.vsplit(sum(X), 4))
    rows = [np.hstack([x[rank : rank + 1] for x in X]) for rank in range(4)]
    assert_ranks_equal(ops.all_to_all(X, split_dim=0, concat_dim=1), rows)
    assert_ranks_equal(ops.broadcast(X, root=2), [X[2]] * 4)
    permuted = ops.collective_permute(X, source_target_pairs=[(0, 2), (3, 0)])
    assert_ranks_equal(permuted, [X[3], 0 * X[0], X[0], 0 * X[0]])


@pytest.mark.parametrize(("summed", "status"), [("x", "known"), ("x[1:]", "fail")])
def test_a_rule_for_reducing_in_place_does_not_hide_a_wrong_sum(backend_file, summed, status):
    source = f"def all_reduce(x, **_):\n x[0][...] = sum({summed})\n return [x[0]] * len(x)"
    backend = backend_file(source)
    rules = backend.with_name("k.toml")
    rules.write_text("[[rule]]\nbackend='*'\nwhen='always'\nkind='input-changed'\nreason='old'")
    result = opsweep.check("all_reduce mesh=2 dtype=f32", backend, known=rules)
    assert (result.status, result.kind) == (status, "input-changed")


def test_mesh_shard_goes_there_and_back():
    pieces = ops.mesh_shard([X[0]] * 6, mesh="2x3", shard_dims=(0, 1))
    assert_ranks_equal(pieces, [p for band in np.vsplit(X[0], 2) for p in np.hsplit(band, 3)])
    whole = ops.mesh_shard(pieces, mesh=(2, 3), shard_dims=(0, 1), shard_direction="shard_to_full")
    assert_ranks_equal(whole, [X[0]] * 6)


def test_results_have_the_kind_and_placement_of_the_inputs():
    narrow = [x.astype(ml_dtypes.bfloat16) for x in X[:2]]
    assert ops.all_gather(narrow)[1].tobytes() == np.vstack(narrow).tobytes()
    placed = [opsweep.Tensor(x).to(layout="tile", shard="width", grid=(2, 1)) for x in X]
    y = ops.all_gather(placed, dim=1)[3]
    assert y.placement[:3] == ("tile", "width", (2, 1))
    np.testing.assert_array_equal(y.numpy(), np.hstack(X))


def test_all_reduce_works_in_place():
    arrays = [x.copy() for x in X]
    assert ops.all_reduce(arrays, out=arrays)[2] is arrays[2]
    assert_ranks_equal(arrays, [sum(X)] * 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.all_gather(X[0]), "x is a list with an array for each rank, not ndarray"),
        (lambda: ops.all_gather([]), "not an empty one"),
        (lambda: ops.all_gather([X[0], 1.5]), "rank 1's x: expected a NumPy array"),
        (lambda: ops.all_gather([X[0], X[1].T]), "rank 1's x is 6x4 f32, but rank 0's x is 4x6"),
        (lambda: ops.all_gather(X, mesh=(2, 4)), "mesh 2x4 has 8 ranks, but there are 4 inputs"),
        (lambda: ops.all_gather(X, mesh=(2, 2.5)), "mesh is a list such as 1x2"),
        (lambda: ops.all_gather(X, dim=2), "dim must be from -2 to 1"),
        (lambda: ops.all_reduce(X, out=X[:3]), "4 inputs and 3 outputs"),
        (lambda: ops.all_reduce(X, out=[None] * 4), "out has no array for rank 0"),
        (lambda: ops.collective_permute(X, out=X), "rank 0's y overlaps rank 0's x"),
    ],
)
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(opsweep.Error, match=message):
        call()


def test_a_file_gets_every_rank_at_once(backend_file):
    cases = [f"all_gather mesh=2x4 shape=3x5 dim=-1 cluster_axis={axis}" for axis in (0, 1)]
    cases += ["collective_permute mesh=3 source_target_pairs=chain", "all_gather layout=tile"]
    results = opsweep.sweep(backend_file(WHOLE_MESH), *cases)
    assert {status: n for status, n in results.counts.items() if n} == {"pass": 3, "unsupported": 1}


@pytest.mark.parametrize(
    ("result", "kind", "reason"),
    [
        ("[np.concatenate(x[::-1])] * 2", "value", "from rank 0's x[0]; it holds rank 1's x[0]"),
        ("np.concatenate(x)", "shape", "expected a list of 2 results, one a rank, not ndarray"),
        ("[np.concatenate(x), x[1]]", "shape", "rank 1's y has shape 5, expected 10"),
    ],
)
def test_a_wrong_file_is_told_what_is_wrong(backend_file, result, kind, reason):
    path = backend_file(f"def all_gather(x, **_):\n    return {result}")
    found = opsweep.check("all_gather shape=5", path, isolate=False)
    assert found.kind == kind
    assert reason in found.reason


def test_saved_ranks_reproduce_a_failure(backend_file, opsweep_json, tmp_path):
    path = backend_file("def all_reduce(x, **_): return [sum(x), sum(x), x[0] + x[1]]")
    case = "all_reduce mesh=3 dtype=i32"
    _, [saved] = opsweep_json("check", f"{case} shape=9", "--backend", path, "--save", "case")
    x = [np.load(tmp_path / f"case/x.rank{rank}.npy") for rank in range(3)]
    np.testing.assert_array_equal(np.load(tmp_path / "case/y.rank2.reference.npy"), sum(x))
    again = opsweep.check(f"{case} input={tmp_path}/case/x.rank0.npy", path, isolate=False)
    assert again.reason == saved["reason"]
    assert again.reason.endswith("it lacks rank 2's x")
    assert again.worst[0].rank == 2


@pytest.mark.parametrize(
    ("total", "ending"),
    [
        ("x[1]", "it is rank 1's x alone"),
        ("x[0] + x[1] + 2 * x[2]", "it counts rank 2's x twice"),
        ("sum(x)", "it is reduced over the whole mesh"),
        ("np.max(x[:3], 0)", "it is the maximum"),
    ],
)
def test_a_wrong_sum_is_traced_to_its_mistake(backend_file, total, ending):
    path = backend_file(
        f"def all_reduce(x, **_): return [{total}, *[sum(x[:3])] * 2, *[sum(x[3:])] * 3]"
    )
    found = opsweep.check("all_reduce mesh=2x3 cluster_axis=1 dtype=i64", path, isolate=False)
    assert found.reason.endswith(ending)
