"""Limits, selected values and scalars that stand for operands may be infinite."""

import numpy as np
import pytest

EITHER_SIGN = [
    *(f"{op} b" for op in ("add", "assign", "bias_gelu", "div", "fmod", "mul", "remainder", "sub")),
    *(f"{op} {limit}" for op in ("clamp", "clip") for limit in ("min", "max")),
    "fill value",
    "hardshrink lambd",
    "lerp weight",
    "softplus threshold",
    "threshold threshold",
    "threshold value",
]
FORWARD = [
    *(f"{each}={value}" for each in EITHER_SIGN for value in ("inf", "-inf")),
    "clamp min=-inf max=inf",
    "hardtanh min_val=-inf",
    "hardtanh max_val=inf",
    "softshrink lambd=inf",
]
BATCH_NORM = [
    f"batch_norm_{direction} activation=clamp {limits}"
    for direction in ("train", "infer", "bw")
    for limits in ("min_val=-inf", "max_val=inf", "min_val=-inf max_val=inf")
]


@pytest.mark.parametrize(
    ("lines", "inputs"),
    [
        (FORWARD + [line.replace(" ", "_bw ", 1) for line in FORWARD], "uniform,special"),
        (BATCH_NORM, "uniform"),
    ],
)
def test_the_native_kernels_pass(opsweep, lines, inputs):
    settings = ["--set", "dtype=f32,f16,bf16", "--set", f"input={inputs}"]
    _, results = opsweep.json("run", *lines, *settings, "--profile", "strict")
    assert len(results) == len(lines) * 3 * len(inputs.split(","))
    assert [each for each in results if each["status"] != "pass"] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("clamp min=-inf max=1", [-np.inf, -2, 1]),
        ("threshold threshold=0 value=-inf", [-np.inf, -np.inf, 3]),
        ("hardshrink lambd=inf", [0, 0, 0]),
    ],
)
def test_the_results_are_the_limits(opsweep, line, expected):
    status, _ = opsweep.json("check", f"{line} shape=3 input=[-inf,-2,3]", "--save", "saved")
    assert status == 0
    assert np.load(opsweep.folder / "saved/y.npy").tolist() == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("elu alpha=inf", "alpha must be finite"),
        ("softplus beta=-inf", "beta must be finite"),
        ("batch_norm_train eps=inf", "eps must be finite"),
        ("batch_norm_train activation=clamp min_val=inf max_val=inf", "leave no finite value"),
        ("hardtanh min_val=inf", "min_val inf is above max_val 1"),
        ("clamp min=nan", "min must be zero, infinite or within the normal range of f32"),
        ("clamp min=-1e300", "min must be zero, infinite or within the normal range of f32"),
    ],
)
def test_other_numbers_outside_f32_are_invalid(opsweep, line, reason):
    _, (result,) = opsweep.json("check", line)
    assert result["status"] == "invalid"
    assert reason in result["reason"]
