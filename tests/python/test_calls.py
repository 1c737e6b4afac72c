"""Aliases, far strides, what outputs start as, and later calls, on NumPy functions."""

import ctypes

import numpy as np
import pytest

import opsweep


def outcome(case, function):
    result = opsweep.check(case, {case.split()[0]: function}, isolate=False)
    return result.kind or result.status


def silu_in_two_steps(x, *, out):
    out[...] = 1 / (1 + np.exp(-x.astype(np.float64)))
    out *= x


def test_a_function_with_out_gets_its_input_there():
    case = "silu shape=1 input=2"
    assert outcome(case, silu_in_two_steps) == "pass"
    result = opsweep.check(f"{case} y.alias=x", {"silu": silu_in_two_steps}, isolate=False)
    (worst,) = result.worst
    assert worst.inputs == {"x": 2}
    assert (worst.got, worst.expected) == pytest.approx((0.776, 1.762), abs=1e-3)


def test_aliases_are_one_object():
    def mul_bw(grad, a, b, *, out):
        assert a is b
        assert out[1] is grad
        opsweep.ops.mul_bw(grad, a, b, out=out)

    for layout in ("row_major", "tile"):
        case = f"mul_bw shape=5x7 layout={layout} b.alias=a db.alias=grad"
        opsweep.check(case, mul_bw, supports=["tiles"], isolate=False).assert_passed()


def test_a_function_without_out_gets_one_tensor_twice_but_no_call_in_place(python, backend_file):
    path = backend_file("""
        def sub(a, b):
            return a if a is b else a - b
    """)
    cases = [f"sub shape=5 {alias}" for alias in ("", "b.alias=a", "y.alias=a")]
    done = python("-m", "opsweep", "run", *cases, "--backend", path)
    assert "1 value" in done.stdout
    assert "does not declare: in-place calls (1)" in done.stdout


def test_the_cause_a_rule_and_the_smallest_case_name_the_alias(
    tmp_path, backend_file, opsweep_json
):
    path = backend_file("""
        def sub(a, b, *, out):
            np.negative(b, out=out)
            out += a
    """)
    overrides = {"y.alias": ["none", "a", "b"], "shape": list(range(1, 13))}
    results = opsweep.sweep(path, "sub dtype=f32", overrides=overrides)
    assert [cause.when for cause in results.causes] == ["y.alias = a"]

    rules = tmp_path / "known.toml"
    rules.write_text(
        'backend = "*"\n[[rule]]\nwhen = "out.alias = a"\nkind = "value"\nreason = "two steps"\n'
    )
    known = opsweep.sweep(path, "sub dtype=f32", overrides=overrides, known=rules)
    assert known.counts == {"pass": 24, "known": 12}

    case = "sub shape=5x7 b.alias=a y.alias=a prefill=zero later_calls=2"
    _, (shrunk,) = opsweep_json("shrink", case, "--backend", path)
    assert " shape=1 " in shrunk["case"]
    assert shrunk["case"].endswith(" y.alias=a")
    assert "b.alias" not in shrunk["case"]


def test_saved_inputs_are_those_from_before_the_call(tmp_path, opsweep_json):
    case = "mul shape=5x7 strides=past_2g b.alias=a y.alias=a"
    assert opsweep_json("check", case, "--save", "case")[0] == 0
    a, b, y = (np.load(tmp_path / "case" / f"{name}.npy") for name in "aby")
    np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(y, a * a)


def negating_rows_with(offset_type):
    def neg(x, *, out):
        for row in range(len(x)):
            offset = int(np.int64(row * x.strides[0] // 4).astype(offset_type))
            values = (ctypes.c_float * x.shape[1]).from_address(x.ctypes.data + 4 * offset)
            out[row] = -np.array(values)

    return neg


@pytest.mark.parametrize(
    ("offset_type", "limit"), [(np.int32, 2**31), (np.uint32, 2**32), (np.int64, None)]
)
def test_the_cause_of_a_narrow_offset_is_the_span(offset_type, limit):
    overrides = {
        "strides": ["contiguous", "padded", "past_2g", "past_4g", "100000000x1", "1500000000x1"],
        "shape": [(rows, width) for rows in (3, 4, 5) for width in (7, 33, 64)],
    }
    neg = negating_rows_with(offset_type)
    results = opsweep.sweep(neg, "neg dtype=f32", overrides=overrides, isolate=False)
    assert {cause.when for cause in results.causes} == ({f"span >= {limit}"} if limit else set())
    assert results.passed == (limit is None)


def test_memory_that_a_function_leaves_uninitialised_follows_prefill():
    def relu(x):
        y = np.empty_like(x)
        return np.fmax(y, np.maximum(x, 0), out=y)

    assert outcome("relu shape=67", relu) == "pass"
    assert outcome("relu shape=67 prefill=random", relu) == "value"


@pytest.mark.parametrize("buffers", [1, 2])
def test_a_result_must_survive_later_calls(buffers):
    kept = [np.empty(67, np.float32) for _ in range(buffers)]

    def neg(x):
        kept.append(kept.pop(0))
        return np.negative(x, out=kept[0])

    assert outcome(f"neg shape=67 later_calls={buffers - 1}", neg) == "pass"
    assert outcome(f"neg shape=67 later_calls={buffers}", neg) == "value"


def test_a_result_may_be_a_view_of_an_input():
    assert outcome("assign shape=67 later_calls=2", lambda a: a) == "pass"
