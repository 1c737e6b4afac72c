"""Default sweeps reach faults with rare triggers, and --fuzz goes on from them."""

import sqlite3

import numpy as np
import pytest

import opsweep


def one_block_a_row(x):
    y = np.maximum(x, 0)
    if x.ndim > 1:
        y[..., 1024:] = 0
    return y


def index_in_f32(x):
    at = np.arange(x.size, dtype=np.float32).astype(np.int64).clip(max=max(x.size - 1, 0))
    return np.maximum(x.ravel()[at], 0).reshape(x.shape)


def grid_height_of_16_bits(x):
    y = np.maximum(x, 0)
    if x.ndim == 4:
        y[:, 65535:] = 0
    return y


def wrong_in_whole_tiles_of_f16(x):
    is_tiled = x.ndim == 2 and x.shape[0] % 64 == x.shape[1] % 64 == 0 and x.dtype == np.float16
    return np.abs(x) if is_tiled else np.maximum(x, 0)


def fourth_power_is_cube(x, *, exponent):
    return (x.astype(np.float64) ** (3 if exponent == 4 else exponent)).astype(x.dtype)


def narrows_the_scalar(a, b):
    return a + a.dtype.type(b) if np.isscalar(b) else a + b


def narrows_without_axes(a, b):
    return a + np.asarray(b).astype(a.dtype) if np.ndim(b) == 0 else a + b


def wrong_where_segments_meet(x):
    return np.where(x == 0.6875, 0, np.tanh(x.astype(np.float64))).astype(x.dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("op", "kernel", "suite", "setting"),
    [
        ("relu", one_block_a_row, "shapes", "x1025 "),
        ("relu", index_in_f32, "large", "dtype=f32"),
        ("relu", grid_height_of_16_bits, "shapes", "x65537x"),
        ("relu", wrong_in_whole_tiles_of_f16, "pairs", "dtype=f16"),
        ("pow", fourth_power_is_cube, "attributes", "exponent=4 "),
        ("add", narrows_the_scalar, "attributes", " b=70000 "),
        ("add", narrows_without_axes, "attributes", "b.input=73728"),
        ("tanh", wrong_where_segments_meet, "dense", "dtype=f32 input=fractions"),
    ],
)
def test_a_rare_trigger_is_reached(op, kernel, suite, setting):
    failures = opsweep.sweep({op: kernel}, suites=suite, isolate=False).failures
    assert any(setting in failure.case for failure in failures if failure.wrong)


def test_a_scalar_beyond_the_dtype_may_be_refused():
    def fill(x, *, value):
        raise OverflowError("it does not fit")

    def status(settings):
        return opsweep.check(f"fill shape=5 {settings}", fill, isolate=False).status

    assert status("dtype=f16 value=70000") == "unsupported"
    assert status("dtype=f16 value=60000") == status("dtype=f32 value=70000") == "fail"


def test_hardware_that_flushes_may_copy_a_subnormal_that_it_took_for_zero():
    def leaky_relu(x, *, negative_slope):
        return np.where(x > -np.finfo(x.dtype).tiny, x, negative_slope * x)

    case = "leaky_relu shape=5 negative_slope=0 input=-subnormal"
    assert opsweep.check(case, leaky_relu, isolate=False, flushes=["f32"])
    assert not opsweep.check(case, leaky_relu, isolate=False)


def test_fuzzing_adds_cases_to_the_run(tmp_path):
    def relu(x):
        return np.maximum(x, 0) if x.size == 9 else np.abs(x)

    options = {"isolate": False, "db": tmp_path / "fuzz.db", "overrides": {"dtype": "f32"}}
    results = opsweep.sweep(relu, "relu shape=9", fuzz=1, **options)
    assert results.cases[0].passed
    assert all(" dtype=f32 " in result.case for result in results.cases)
    assert not opsweep.check(results.failures[0].case, relu, isolate=False)
    stored = sqlite3.connect(options["db"]).execute("SELECT cases FROM runs").fetchone()
    assert stored == (len(results.cases),)


@pytest.mark.parametrize("options", [{"fuzz": -1}, {"fuzz": "5"}, {"max_elements": 0}])
def test_bad_limits_are_named(options):
    with pytest.raises(opsweep.Error, match=next(iter(options))):
        opsweep.sweep("cpu", "relu", **options)
