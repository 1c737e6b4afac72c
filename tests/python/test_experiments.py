"""Experiments and ranges of values, through the command and through sweep()."""

import math
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

import opsweep

SHAPES = "--set=shape=5,67,3x33,32x32,3x4096,9x3000"
ONE_BLOCK = """
    def tanh(x):
        y = np.tanh(x.astype(np.float64)).astype(x.dtype)
        y[..., 1024:] = 0
        return y
"""
INACCURATE_EXP = """
    def exp(x):
        with np.errstate(all="ignore"):
            y = np.exp(x.astype(np.float64))
            return np.where({wrong}, y * 1.01, y).astype(x.dtype)
"""
EXP_CASES = [
    "exp shape=256x256 input=patterns",
    "exp shape=3x67x129 low=-100 high=100",
    *(f"exp shape={shape} input=normal" for shape in ("67", "3x33", "32x32", "1025")),
]


def stored(folder, name="opsweep.db"):
    with closing(sqlite3.connect(folder / name)) as database:
        return [line for (line,) in database.execute("SELECT line FROM experiments")]


@pytest.fixture
def one_block(backend_file):
    return ["run", "tanh dtype=f32", SHAPES, "--backend", backend_file(ONE_BLOCK)]


def test_experiments_change_nothing_but_the_causes(python, opsweep_json, one_block, tmp_path):
    runs = {}
    for name, more in {"with": [], "without": ["--experiments=0"]}.items():
        status, results = opsweep_json(*one_block, f"--db={name}.db", f"--junit={name}.xml", *more)
        [run] = opsweep_json("runs", f"--db={name}.db")[1]
        tests = (tmp_path / f"{name}.xml").read_text().count("<testcase")
        verdicts = [(each["case"], each["status"]) for each in results]
        runs[name] = (status, verdicts, run["finished"], run["failed"], tests)
    assert runs["with"] == runs["without"]
    assert opsweep_json("diff", "with.db", "without.db")[0] == 0
    assert stored(tmp_path, "without.db") == []

    [tested] = opsweep_json("explain", "--db=with.db")[1]
    assert (tested["when"], tested["confirmed"], tested["count"]) == ("width > 1024", True, 2)
    assert tested["experiments"]["matching"]["failed"] >= 3
    [fitted] = opsweep_json("explain", "--db=without.db")[1]
    assert fitted["when"] != tested["when"]
    assert not fitted["confirmed"]
    python("-m", "opsweep", "report", "--db=with.db", "--html=report.html")
    assert "Confirmed: " in (tmp_path / "report.html").read_text()


def test_a_resumed_run_keeps_its_experiments_under_the_rules_of_today(
    python, opsweep_json, one_block, tmp_path
):
    assert "when width > 1024\n" in python("-m", "opsweep", *one_block).stdout
    before = stored(tmp_path)
    status, results = opsweep_json(*one_block, "--resume")
    assert (status, len(results), stored(tmp_path)) == (1, 6, before)
    rule = "[[rule]]\nbackend = '*'\nwhen = 'width < 4000'\nkind = 'value'\nreason = 'x'"
    (tmp_path / "k.toml").write_text(rule + "\nsometimes = true")
    done = python("-m", "opsweep", *one_block, "--resume", "--known=k.toml")
    assert "k.toml:1: 1 known, 4 passed\n" in done.stdout
    [cause] = opsweep_json("explain")[1]
    assert "width > 1024" not in cause["when"]


def test_merged_parts_keep_their_experiments(opsweep_json, one_block):
    for part in (1, 2):
        opsweep_json(*one_block, f"--part={part}/2", f"--db={part}.db")
    assert opsweep_json("merge", "1.db", "2.db")[0] == 1
    [run] = opsweep_json("runs")[1]
    [cause] = opsweep_json("explain")[1]
    assert (run["finished"], cause["when"], cause["count"]) == (6, "width > 1024", 2)


def test_a_skipped_case_is_no_experiment(opsweep_json, backend_file, tmp_path):
    source = ONE_BLOCK.replace("y = np", "open('widths', 'a').write(f'{x.shape[-1]} '); y = np")
    (tmp_path / "k.toml").write_text(
        "[[rule]]\nbackend = '*'\nwhen = 'width = 1024'\nskip = true\nreason = 'it hangs'"
    )
    opsweep_json(
        "run", "tanh dtype=f32", SHAPES, "--backend", backend_file(source), "--known=k.toml"
    )
    widths = (tmp_path / "widths").read_text().split()
    assert len(set(widths)) > 6
    assert "1024" not in widths


@pytest.mark.parametrize(
    ("habit", "timeout"),
    [
        ("x.size > 1000 and os.abort()", 100),
        ("x.size > 1000 and time.sleep(1000)", 0.4),
        # Only an experiment hangs.
        ("x.size not in (5, 67, 2000) and time.sleep(1000); assert x.size < 1000", 100),
    ],
)
def test_crashes_and_hangs_do_not_outlast_the_bound(
    opsweep_json, backend_file, tmp_path, habit, timeout
):
    backend = backend_file(f"import os, time\ndef neg(x):\n    {habit}\n    return -x")
    sweep = ["run", "neg dtype=f32", "--set=shape=5,67,2000", "--backend", backend]
    start = time.monotonic()
    status, results = opsweep_json(*sweep, "--experiments=20", f"--timeout={timeout}")
    assert time.monotonic() - start < 40
    assert (status, [each["status"] for each in results]) == (1, ["pass", "pass", "fail"])
    assert len(stored(tmp_path)) <= 20


def test_a_drafted_range_excuses_no_fault_outside_it(python, opsweep_json, backend_file, tmp_path):
    backend = backend_file(INACCURATE_EXP.format(wrong="x > 60"))
    sweep = ["run", *EXP_CASES, "--backend", backend]
    assert opsweep_json(*sweep)[0] == 1
    [cause] = opsweep_json("explain")[1]
    assert (cause["when"], cause["confirmed"]) == ("x > 60", True)
    draft = python("-m", "opsweep", "explain", "--draft").stdout
    assert 'when = "op = exp and x > 60"' in draft
    (tmp_path / "k.toml").write_text(draft.replace("TODO", "planted"))
    status, results = opsweep_json(*sweep, "--known=k.toml")
    assert (status, [each["status"] for each in results]) == (0, ["known"] * 2 + ["pass"] * 4)

    backend_file(INACCURATE_EXP.format(wrong="(x > 60) | ((x > 40) & (x < 41))"))
    done = python("-m", "opsweep", *sweep, "--known=k.toml")
    assert done.returncode == 1
    assert "2 failed outside its range of values" in done.stdout


def erf_by_subtraction(x):
    """Cancellation leaves nothing of a small result."""
    with np.errstate(all="ignore"):
        erfc = np.vectorize(math.erfc, otypes=[np.float64])(np.abs(x.astype(np.float64)))
        return np.copysign(1 - erfc.astype(np.float32), x).astype(x.dtype)


def test_an_error_that_fades_is_a_range_too():
    shapes = ["3", "17", "63", "67", "3x33", "32x32", "1025"]
    cases = [f"erf shape={shape} input=normal" for shape in shapes]
    more = ["erf shape=256x256 input=patterns", "erf shape=67 input=1", "erf shape=67 input=0"]
    results = opsweep.sweep(erf_by_subtraction, *cases, *more, isolate=False)
    [cause] = results.causes
    assert cause.when.startswith("abs(x) <")
    assert "and" not in cause.when


def wrong_past_a_block(x):
    return np.where(np.arange(x.shape[-1]) < 256, -x, x)


def test_sweep_says_whether_a_cause_is_confirmed(opsweep_json, tmp_path):
    def sweep(**options):
        shapes = {"shape": [5, 67, (3, 33), (32, 32), (3, 1000), 4000], "dtype": ["f32", "f16"]}
        return opsweep.sweep(
            wrong_past_a_block, "neg seed=0", overrides=shapes, isolate=False, **options
        )

    results = sweep(db=tmp_path / "opsweep.db")
    assert (len(results.cases), len(results.failures)) == (12, 4)
    assert [(each.when, each.confirmed) for each in results.causes] == [("width > 256", True)]
    assert "when width > 256 (confirmed)" in repr(results)
    assert opsweep_json("explain")[1][0]["confirmed"]
    assert "(not confirmed)" in repr(sweep(experiments=0))
    for bad in (-1, 1.5, True):
        with pytest.raises(opsweep.Error, match="experiments must be 0 to"):
            sweep(experiments=bad)
