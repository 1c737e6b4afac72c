"""f64, integers and complex numbers against PyTorch and JAX."""

import itertools
import math
import subprocess
import sys

import jax
import mpmath as mp
import numpy as np
import pytest
import torch
from known_rules import rules_of

import opsweep
from opsweep import ops
from opsweep._backends.elementwise import ALL_CALLS, CALLS, bind

SUITES = ["f64", "integers", "complex"]
DTYPES = "bool int8 uint8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


def test_promotion_is_pytorchs():
    compared = 0
    dtypes = [getattr(torch, name) for name in DTYPES.split()]
    tensors = [torch.full(shape, 3).to(dtype) for dtype in dtypes for shape in ((), (2,))]
    for a, b in itertools.product(tensors, [*tensors, 2, 2.5]):
        pair = [each.dtype for each in (a, b) if torch.is_tensor(each)]
        has_complex = any(each.is_complex for each in pair)
        # Floating operands give the dtype of the first, and opsweep has no complex f16.
        if all(each.is_floating_point for each in pair) or (
            has_complex and {torch.float16, torch.bfloat16} & set(pair)
        ):
            continue
        torch.testing.assert_close(ops.mul(a, b), torch.mul(a, b), rtol=0, atol=0)
        compared += 1
    assert compared > 400


@pytest.mark.parametrize("dtype", [torch.int32, torch.bool])
def test_a_function_takes_integers_where_pytorch_does(dtype):
    def dtype_of(function, *operands, **attributes):
        try:
            return function(*operands, **attributes).dtype
        except (RuntimeError, opsweep.Error):
            return None

    differences = {}
    for name, (call, _) in CALLS.items():
        signature = opsweep._core.signatures()[name]
        required = [each for each in signature.inputs if not each.option]
        operands = [torch.full((2,), 5).to(bool if e.is_condition else dtype) for e in required]
        attributes = {
            each.name: int(d) if isinstance(d, float) and d.is_integer() else d
            for each in signature.attributes
            if (d := each.default) is not None
        }
        if name in ("clamp", "clip"):
            attributes["min"] = 1
        ours = dtype_of(getattr(ops, name), *operands, **attributes)
        theirs = dtype_of(bind(torch, call), *operands, **attributes)
        if ours != theirs:
            differences[name] = ours, theirs
    assert differences.keys() == {"div_no_nan"}, "the one function here that PyTorch lacks"


@pytest.mark.parametrize("peer", ["torch", "jax"])
def test_every_failure_is_known(peer, pytestconfig):
    """JAX compiles each case anew, so it gets a sample unless --whole-sweeps is given."""
    names = ALL_CALLS
    if peer == "jax" and not pytestconfig.getoption("--whole-sweeps"):
        names = ["angle", "polar", "mul", "addalpha", "softplus", "leaky_relu", "erfinv"]
    operators = [name + suffix for name in names for suffix in ("", "_bw")]
    results = opsweep.sweep(peer, *operators, suites=SUITES, known=rules_of(peer), experiments=0)
    assert [f"{each.case}: {each.reason}" for each in results.failures] == []
    assert {each.op for each in results.cases if each.status == "pass"} == set(operators)


def test_torch_compile_runs_them():
    cases = ["exp_bw dtype=f64", "mul dtype=i64 b=3 input=bits", "polar dtype=f32"]
    results = opsweep.sweep("torch-compile", *cases, overrides={"shape": "67"}, isolate=False)
    assert results.counts == {"pass": len(cases)}, results


def torch_gradient(function, x):
    x = torch.tensor(x, dtype=torch.complex64 if isinstance(x, complex) else torch.float64)
    return torch.autograd.grad(function(x.requires_grad_()), x)[0].item()


def test_the_findings_need_no_opsweep():
    def ulps(got, truth):
        return abs(mp.mpf(float(got)) - truth) / math.ulp(float(truth))

    functional = torch.nn.functional
    with mp.workprec(200):
        assert ulps(torch_gradient(functional.hardsigmoid, 0.0), mp.mpf(1) / 6) > 1e7
        assert ulps(torch_gradient(lambda x: functional.celu(x, 0.3), -0.15), mp.exp(-0.5)) > 1e7
        assert ulps(torch_gradient(torch.digamma, 1.0), mp.pi**2 / 6) > 1e5
    angle = torch.zeros((), dtype=torch.float64)
    assert torch_gradient(lambda radius: torch.polar(radius, angle).real, 0.0) == 0
    assert functional.softsign(torch.tensor(127, dtype=torch.int8)) < 0
    assert jax.numpy.pow(3, np.int8([-1])) == -85
    assert jax.numpy.pow(3, np.int32([64])) == 1
    assert not np.isfinite(torch_gradient(torch.angle, 1e-25j))
    assert torch_gradient(torch.abs, 3e38 + 3e38j) == 0
    assert (torch.tensor([1 + 2j]) + torch.tensor([complex(math.inf)])).imag.isnan()


@pytest.mark.parametrize(
    ("peer", "case"),
    [
        ("torch", "add shape=3 dtype=c64 a.input=1+2i b.input=inf"),
        ("jax", "rpow shape=3 dtype=i64 exponent=3 input=-1"),
    ],
)
def test_a_script_shows_the_finding(peer, case, tmp_path):
    command = [sys.executable, "-m", "opsweep", "shrink", case, "--backend", peer]
    done = subprocess.run(
        [*command, "--script=bug.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "saw it fail" in done.stderr, done.stderr
    assert "np.testing.assert" in (tmp_path / "bug.py").read_text()
