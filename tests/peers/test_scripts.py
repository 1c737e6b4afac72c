"""`shrink --script` on real findings: the script fails with the framework alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from opsweep import Error
from opsweep._backends.elementwise import CALLS
from opsweep._script import _confirm

WITHOUT_OPSWEEP = "import runpy, sys; sys.modules['opsweep'] = None; runpy.run_path('bug.py')"


@pytest.mark.parametrize(
    ("peer", "case", "shape", "call"),
    [
        # It is as small as it can be, which saves the start of a worker to confirm it.
        ("torch", "asinh_bw shape=1 dtype=f16 input=10000 grad.input=1", "1", "torch.asinh(x)"),
        ("torch", "bias_gelu_bw shape=1 b=inf input=1", "1", "a + inf"),
        ("jax", "batch_norm_bw shape=4x1 x.input=[10000,10001]", "2x1", "jax.nn.standardize(x"),
    ],
)
def test_the_script_shows_the_fault_without_opsweep(tmp_path, peer, case, shape, call):
    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    options = ("--backend", peer, "--script", "bug.py", "--profile", "strict", "--format", "json")
    shrunk = run("-m", "opsweep", "shrink", case, *options)
    assert shrunk.returncode == 1, shrunk.stderr
    assert f" shape={shape} " in json.loads(shrunk.stdout)["case"]
    assert call in (tmp_path / "bug.py").read_text()

    alone = run("-c", WITHOUT_OPSWEEP)
    assert alone.returncode == 1
    assert "AssertionError" in alone.stderr
    assert "expected:" in alone.stdout


def test_an_exception_does_not_confirm_a_crash(tmp_path):
    script = tmp_path / "bug.py"
    failure = {"timeout": 10, "result": {"kind": "crash", "reason": "the worker was killed"}}
    for ending in ("os.abort()", "os._exit(3)"):
        script.write_text(f"import os\n{ending}\n")
        _confirm(script, failure)
    script.write_text("raise ValueError\n")
    with pytest.raises(Error, match="fails in another way"):
        _confirm(script, failure)


@pytest.mark.parametrize(("peer", "column"), [("torch", 0), ("jax", 1)])
def test_the_recorded_lines_of_each_composed_function_compute_it(peer, column):
    names = [name for name, calls in CALLS.items() if not isinstance(calls[column], str)]
    operators = [name + suffix for name in ["where", *names] for suffix in ("", "_bw")]
    script = Path(__file__).with_name("replay_recordings.py")
    subprocess.run([sys.executable, script, peer, *operators], check=True)
