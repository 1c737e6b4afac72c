"""TT-NN's golden functions, which its own tests take for the truth, against our references."""

from functools import partial
from math import inf, nan
from types import SimpleNamespace

import pytest
from stand_in import OPERATORS, golden

FORM = {"dtype": "f32", "shape": "32x64", "layout": "tile"}
# Their golden functions name these attributes otherwise than the operators do.
BY_POSITION = {
    "addcdiv_bw": ["alpha"],
    "addcmul_bw": ["alpha"],
    "clamp_bw": ["min", "max"],
    "clip_bw": ["min", "max"],
    "div_no_nan": ["value"],
    "div_no_nan_bw": ["scalar"],
    "rpow": ["exponent"],
    "threshold_bw": ["min", "max"],
}
# Each with a case on which the two agree, and one on which they do not.
DIFFERENT = {
    "assign_bw": ("b=tensor outputs=da", "b=tensor outputs=db"),
    "pow_bw": ("exponent=3 low=0", "exponent=3 high=0"),
    "rpow_bw": ("exponent=1 grad.input=0 low=0", "exponent=3 low=0"),
}


def by_position(op, *arguments, **keywords):
    return golden(op, *arguments, *[keywords.pop(k, None) for k in BY_POSITION[op]], **keywords)


@pytest.fixture
def goldens(device):
    for op in BY_POSITION:
        device.replace(op, partial(by_position, op))
    chip = SimpleNamespace(sfpu_nan=lambda: nan, sfpu_inf=lambda: inf)
    device.replace("acosh_bw", partial(golden, "acosh_bw", device=chip))
    return device


@pytest.mark.parametrize("op", [op for op in OPERATORS if op not in DIFFERENT])
def test_the_golden_function_is_our_function(goldens, op):
    """They call PyTorch, so the inputs keep clear of its own faults."""
    overrides = FORM | {"input": "uniform", "low": [-8, 0], "high": [1, 8]}
    if op.startswith("polygamma"):
        overrides["n"] = [1, 2]
    if op in ("clamp", "clip", "clamp_bw", "clip_bw"):
        overrides["max"] = ["tensor", 2.3]
    goldens.sweep(op, suites="dense", overrides=overrides).assert_passed()


@pytest.mark.parametrize("op", DIFFERENT)
def test_the_documented_differences_remain(goldens, op):
    form = " ".join(f"{key}={value}" for key, value in FORM.items())
    same, different = (goldens.check(f"{op} {form} {keys}") for keys in DIFFERENT[op])
    assert (same.status, different.kind) == ("pass", "value")
