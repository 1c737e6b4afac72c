"""Wrong kernels that a wide bound, an allowance or a rule could let through."""

import subprocess
import sys

import numpy as np
import pytest

import opsweep


def status(case, kernel):
    with np.errstate(invalid="ignore"):
        return opsweep.check(case, {case.split()[0]: kernel}, isolate=False).status


@pytest.mark.parametrize(
    "case",
    ["add_bw shape=65599x2 b.shape=2", "add_bw shape=32x64x56x56 b.shape=64x1x1 dtype=bf16"],
)
def test_a_long_broadcast_gradient_of_zeros_fails(case):
    assert status(case, lambda grad, a, b: (grad, np.zeros_like(b))) == "fail"


def test_batch_norm_that_gives_zeros_for_long_channels_fails():
    case = "batch_norm_train shape=4x2x512x512 input=uniform low=0 high=2"
    assert status(case, lambda x, scale, bias, *, eps: np.zeros_like(x)) == "fail"


@pytest.mark.parametrize(
    ("case", "wrong", "right"),
    [
        ("div a.input=6 b.input=3 rounding_mode=floor", [1], [2]),
        ("div dtype=bf16 a.input=560 b.input=3 rounding_mode=floor", [187], [186]),
        ("fmod a.input=6 b.input=3", [3], [0]),
        ("threshold input=1 threshold=1 value=5", [1], [5]),
        ("max_bw a.input=1 b.input=1 grad.input=1", [1, 1], [0, 1]),
        ("where_bw cond.input=0 grad.input=inf", [np.nan, np.inf], [0, np.inf]),
    ],
)
def test_an_allowance_covers_only_rounding(case, wrong, right):
    def giving(values):
        def kernel(*operands, **_):
            results = tuple(np.full_like(operands[-1], value) for value in values)
            return results if len(results) > 1 else results[0]

        return kernel

    assert status(f"{case} shape=1", giving(wrong)) == "fail"
    assert status(f"{case} shape=1", giving(right)) == "pass"


def test_a_drafted_rule_does_not_hide_a_larger_error(tmp_path):
    def command(*words):
        arguments = [sys.executable, "-m", "opsweep", *words]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    def run(formula, *options):
        source = f"import numpy as np\ndef sigmoid(x):\n    return {formula}\n"
        (tmp_path / "mine.py").write_text(source)
        sweep = ["sigmoid", "--suite=dense", "--set=dtype=f32", "--backend=mine.py"]
        return command("run", *sweep, *options)

    slightly_off = "(1 + np.tanh(x / 2)) / 2"
    assert run(slightly_off).returncode == 1
    draft = command("explain", "--draft").stdout
    (tmp_path / "known.toml").write_text(draft.replace("TODO: say why", "the sum cancels"))
    assert run(slightly_off, "--known=known.toml").returncode == 0
    done = run("(1 + np.tanh(1.702 * x / 2)) / 2", "--known=known.toml")
    assert done.returncode == 1
    assert "6 failed outside its range of values" in done.stdout
