"""benchmarks/gpu_check.py, rehearsed on the emulator."""

import os
from pathlib import Path

from emulated import needs_cuda

pytestmark = needs_cuda

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu_check.py"


def test_without_a_gpu_it_says_why_and_checks_nothing(python, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = python(SCRIPT)
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot open backend cuda" in done.stderr


def test_a_row_is_ok_only_if_its_check_ran_and_passed(python, emulated_package, monkeypatch):
    tools = {
        "compute-sanitizer": '[ "$1" = --tool=memcheck ] && shift 2 && exec "$@"\n'
        "echo 1 error; exit 1",
        "nvcc": "echo no compiler; exit 1",
    }
    for name, script in tools.items():
        (emulated_package / name).write_text(f"#!/bin/sh\n{script}\n")
        (emulated_package / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(emulated_package), prepend=os.pathsep)

    done = python(SCRIPT, "--rehearse")

    rows = {line.split(" | ")[0][2:]: line for line in done.stdout.splitlines()[4:]}
    assert (done.returncode, len(rows)) == (1, 20), done.stderr
    for name in (
        "cuda: every default sweep, strict",
        "compute-sanitizer memcheck",
        "nvidia: syevj",
    ):
        assert rows[name].endswith("| ok |")
    assert rows["compute-sanitizer racecheck"].endswith("| 1 error | FAILED |")
    assert rows["the example plug-in"].endswith("| no compiler | FAILED |")
    assert "cannot import torch" in rows["ternary gradients over autograd"]
    for name in (
        "elementwise over a device copy",
        "batch norm over cuDNN",
        "batched eigh over cuSOLVER",
    ):
        assert "least" in rows[name]
