import contextlib
import os
import pty
import re
from collections import Counter

import numpy as np
import pytest


def test_the_sharded_backward_sweep_passes_under_strict(opsweep):
    status, results = opsweep.json(
        "run", opsweep.sweeps / "sharded_backward.toml", "--profile=strict"
    )
    assert status == 0
    assert len({result["case"] for result in results}) == 6144
    assert Counter((result["op"], result["status"]) for result in results) == {
        (op, "pass"): 1536 for op in ("elu_bw", "celu_bw", "floor_bw", "round_bw")
    }


@pytest.mark.long
def test_default_sweeps_pass_under_strict_and_the_reference_pages_say_so(opsweep):
    status, results = opsweep.json("run", "*", "--profile=strict", "--max-elements=1000000")
    assert [result for result in results if result["status"] != "pass"] == []
    names = {op["name"] for op in opsweep.json("ops")[1]}
    assert (status, {result["op"] for result in results}) == (0, names)
    for document in ("docs/operators/contracts.md", "python/opsweep/ops.rst"):
        options = ["--contracts", "--no-figures", "--check", opsweep.sweeps.parent / document]
        done = opsweep.text("support", *options)
        assert done.returncode == 0, f"run `make docs`: {done.stderr}"


@pytest.mark.long
def test_a_sample_of_the_large_cases_passes_under_strict(opsweep):
    status, results = opsweep.json("run", "*", "--suite=large", "--part=1/13", "--profile=strict")
    assert (status, {result["status"] for result in results}) == (0, {"pass"})
    assert max(result["elements"] for result in results) > 2**24


@pytest.mark.long
def test_a_sample_of_them_passes_on_every_other_instruction_set(opsweep):
    """tests/kernels runs each kernel on hard values on all of them."""
    _, (cpu,) = opsweep.json("backends", "cpu")
    others = cpu["devices"][1:]
    for part, device in enumerate(others, 1):
        options = ["--profile=strict", f"--backend=cpu:{device}", f"--part={part}/23"]
        options += ["--max-elements=2000000"]
        status, results = opsweep.json("run", "*", *options)
        assert [result for result in results if result["status"] != "pass"] == []
        assert status == 0
    versions = [run["backend_version"] for run in opsweep.json("runs")[1]]
    assert [version.partition("+")[2] for version in versions] == others


def test_the_native_kernels_raise_no_alarm_under_standard(opsweep):
    status, results = opsweep.json("run", "*", "--part=1/13", "--max-elements=2000000")
    counts = Counter(result["status"] for result in results)
    assert status == 0
    assert counts["pass"] > 0.98 * len(results)


def test_every_sixteen_bit_input_and_a_slice_of_f32_pass(opsweep):
    sweep = ["run", opsweep.sweeps / "exhaustive.toml", "--profile=strict"]
    status, results = opsweep.json(*sweep, "--suite=16_bit")
    assert (status, [result["elements"] for result in results]) == (0, [2**16] * 8)
    status, results = opsweep.json(*sweep, "--suite=f32", "--set=slice=7/1024")
    assert (status, [result["elements"] for result in results]) == (0, [2**22] * 4)


def test_memory_does_not_grow_with_the_number_of_cases(opsweep):
    def peak_kilobytes(seeds):
        sweep = opsweep.folder / "many.toml"
        sweep.write_text(f"op='elu_bw'\nshape='8'\nseed={[*range(seeds)]}\nalpha={[*range(100)]}")
        run = opsweep.start("run", sweep)
        _, status, usage = os.wait4(run.pid, 0)
        assert status == 0
        assert f"{seeds * 100} cases in" in run.communicate()[0]
        return usage.ru_maxrss

    # 40,000 more case lines alone would take 4 MB; by 20,000 SQLite's caches are full.
    assert peak_kilobytes(600) - peak_kilobytes(200) < 1500


def test_the_summary_is_a_table_and_a_terminal_gets_a_progress_bar(opsweep):
    piped = opsweep.text("run", "floor_bw", "--suite=shapes")
    assert re.search(r"^floor_bw +(\d+) +\1 +0 +100\.00%$", piped.stdout, re.MULTILINE)
    assert piped.stderr == ""

    terminal, device = pty.openpty()
    run = opsweep.start("run", "floor_bw", "--suite=shapes", stderr=device)
    os.close(device)
    run.communicate()
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(terminal, 4096):
            shown += piece
    assert re.search(rb"\r\[[# ]+\] \d+/\d+, 0 failed", shown)


def test_a_dry_run_lists_distinct_cases_and_stores_nothing(opsweep):
    done = opsweep.text("run", "celu_bw shape=2", "--set", "alpha=1,1.0,0", "--dry-run")
    assert len(done.stdout.splitlines()) == 2
    assert done.stderr == "2 cases, 1 of them invalid\n"
    assert list(opsweep.folder.iterdir()) == []


def test_check_shows_the_worst_elements_and_the_correlation(opsweep):
    done = opsweep.text("check", "elu_bw", "shape=40x3", "dtype=bf16")
    assert done.returncode == 0
    assert re.search(r"120 elements, 0 wrong; worst error/bound .*; PCC ", done.stdout)
    assert len(re.findall(r"^dx\[\d+,\d\] ", done.stdout, re.MULTILINE)) == 5
    assert list(opsweep.folder.iterdir()) == []


@pytest.mark.parametrize("stored", ["<f4", ">f4", "<f2", "<f8"])
def test_check_takes_and_saves_npy_files(opsweep, stored):
    x = np.asfortranarray(np.array([[-1, 0.5, -2], [3, -4, 0.25]], dtype=stored))
    np.save(opsweep.folder / "mine.npy", x)
    line = "elu_bw x.input=mine.npy grad.input=2 alpha=1.5"
    assert opsweep.text("check", line, "--save", "out/case").returncode == 0
    saved = {path.stem: np.load(path) for path in (opsweep.folder / "out/case").iterdir()}
    assert saved.keys() == {"grad", "x", "dx", "dx.reference"}
    np.testing.assert_array_equal(saved["x"], x)
    expected = np.where(x > 0, 2, 3 * np.exp(x.astype(float)))
    np.testing.assert_allclose(saved["dx.reference"], expected, rtol=1e-15)
    np.testing.assert_allclose(saved["dx"], expected, rtol=np.finfo(saved["dx"].dtype).eps)


def test_an_input_file_is_not_overwritten_and_a_changed_one_is_not_resumed(opsweep):
    line = "elu_bw x.input=x.npy dtype=bf16"
    resumed = []
    for value in (1.2345, 1.2345, -3):
        np.save(opsweep.folder / "x.npy", np.float32([value]))
        resumed.append("resumed" in opsweep.json("run", line, "--resume")[1][0])
    assert resumed == [False, True, False]
    refused = opsweep.text("check", line, "--save", ".")
    assert (refused.returncode, "would overwrite" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run", "elu_wb"], "did you mean 'elu_bw'"),
        (["run", "elu_bw", "--profil", "strict"], "did you mean '--profile'"),
        (["run", "elu_bw", "--profile", "strikt"], "did you mean 'strict'"),
        (["run", "elu_bw", "--backend", "troch"], "did you mean 'torch'"),
        (["run", "elu_bw", "--backend", "cpu:avx9"], "unknown instruction set"),
        (["run", "elu_bw", "--set", "dtype=bf61"], "--set: dtype: unknown dtype"),
        (["run", "elu_bw", "--timeout", "0"], "timeout must be above zero"),
        (["run", "nothing.toml"], "cannot read nothing.toml"),
        (["run", "*_xy"], "no operator matches"),
        (["check", "celu_bw alpha=0"], "no case could run"),
        (["check", "elu_bw shape=1000000x1000000"], "no case could run"),
        (["check", "batch_norm_train shape=4x3 input=1e9"], "no case could run and be judged"),
        (["shrink", "elu_bw", "--known", "rules.toml"], "--known"),
        (["runs"], "opsweep.db does not exist"),
        ([], "Usage"),
    ],
)
def test_bad_usage_exits_with_2(opsweep, arguments, message):
    done = opsweep.text(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
