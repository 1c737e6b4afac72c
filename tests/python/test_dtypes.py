"""Elementwise operators in f64, integers and complex numbers, with right and wrong kernels."""

import numpy as np
import pytest

import opsweep
from opsweep import ops

PROFILES = ("standard", "strict")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(op, function, *cases, **options):
    options = {"supports": ["extra_dtypes"], "isolate": False, "experiments": 0} | options
    return opsweep.sweep({op: function}, *(cases or [op]), **options)


def by_way_of(dtype, function):
    return lambda *x, **named: function(*(np.asarray(v).astype(dtype) for v in x), **named).astype(
        np.result_type(*x)
    )


def summed_to(operand, terms):
    extra = terms.ndim - operand.ndim
    axes = [d for d in range(terms.ndim) if d < extra or operand.shape[d - extra] == 1]
    total = terms.sum(tuple(axes)).reshape(operand.shape)
    return np.asarray(total if np.iscomplexobj(operand) else total.real).astype(operand.dtype)


def mul_bw_with(conjugate):
    def mul_bw(grad, a, b):
        return summed_to(a, grad * conjugate(b)), summed_to(b, grad * conjugate(a))

    return mul_bw


def drop_bits(y, count):
    return (y.view(np.int64) >> count << count).view(np.float64)


def three_products(a, b):
    both = (a.real + a.imag) * (b.real + b.imag)
    real, imag = a.real * b.real, a.imag * b.imag
    return (real - imag + 1j * (both - real - imag)).astype(a.dtype)


def truncated_exp(x):
    wide = np.exp(x.astype(np.longdouble))
    y = wide.astype(float)
    return np.where(y > wide, np.nextafter(y, 0), y)


# A case, a right kernel, a wrong one and the kind of its failure.
PAIRS = {
    "f64 computed in f32": ("exp dtype=f64", np.exp, by_way_of(np.float32, np.exp), "value"),
    "f64 inputs read as f32": (
        "sin dtype=f64",
        np.sin,
        lambda x: np.sin(x.astype(np.float32).astype(float)),
        "value",
    ),
    "six bits short": ("exp dtype=f64", np.exp, lambda x: drop_bits(np.exp(x), 6), "value"),
    "truncated": ("exp dtype=f64", np.exp, truncated_exp, "bias"),
    "a constant in f32": (
        "deg2rad dtype=f64",
        np.deg2rad,
        lambda x: x * float(np.float32(np.pi / 180)),
        "value",
    ),
    "a scalar in f32": (
        "mul dtype=f64 b=0.7",
        np.multiply,
        lambda a, b: a * float(np.float32(b)),
        "value",
    ),
    "the range of f32": (
        "exp dtype=f64 low=100 high=700",
        np.exp,
        lambda x: np.exp(np.minimum(x, 88.7)),
        "value",
    ),
    "f64 summed in f32": (
        "add_bw dtype=f64 shape=129x3 b.shape=3",
        lambda grad, a, b: (grad.copy(), grad.astype(np.longdouble).sum(0).astype(float)),
        lambda grad, a, b: (grad.copy(), grad.sum(0, dtype=np.float32).astype(float)),
        "value",
    ),
    "a small slope near 1": (
        "acosh_bw dtype=f64 low=1.000000001 high=1.0000001",
        lambda grad, x: grad / np.sqrt((x - 1) * (x + 1)),
        lambda grad, x: grad / np.sqrt(x * x - 1 + 1e-14),
        "value",
    ),
    "i64 through double": ("add dtype=i64 input=wide", np.add, by_way_of(float, np.add), "value"),
    "the last bit of an i64": (
        "neg dtype=i64 input=bits",
        np.negative,
        lambda x: np.where(abs(x) > 2**60, -x | 1, -x),
        "value",
    ),
    "saturation": (
        "mul dtype=i8 input=bits",
        np.multiply,
        lambda a, b: np.clip(a.astype(int) * b, -128, 127).astype(np.int8),
        "value",
    ),
    "u8 compared with a sign": (
        "max dtype=u8 input=bits",
        np.maximum,
        by_way_of(np.int8, np.maximum),
        "value",
    ),
    "C's remainder": ("remainder dtype=i32", np.remainder, np.fmod, "value"),
    "floor for trunc": (
        "div dtype=i32 rounding_mode=trunc",
        lambda a, b, rounding_mode: (a - np.fmod(a, b)) // b,
        lambda a, b, rounding_mode: a // b,
        "value",
    ),
    "no promotion": (
        "add dtype=i8 b.dtype=u8 input=bits",
        np.add,
        lambda a, b: a + b.astype(np.int8),
        "shape",
    ),
    "promotion after the sum": (
        "add dtype=i8 b.dtype=u8 input=bits",
        np.add,
        lambda a, b: (a + b.astype(np.int8)).astype(np.int16),
        "value",
    ),
    "NumPy's promotion": (
        "sqrt dtype=i32 low=1",
        lambda x: np.sqrt(x.astype(np.float32)),
        np.sqrt,
        "shape",
    ),
    "a true quotient truncated": (
        "div dtype=i32",
        lambda a, b: a.astype(np.float32) / b.astype(np.float32),
        lambda a, b: np.trunc(a / b).astype(np.float32),
        "value",
    ),
    "bools added modulo 2": ("add dtype=bool", np.add, np.logical_xor, "value"),
    "no conjugate": ("mul_bw dtype=c64", mul_bw_with(np.conj), mul_bw_with(np.array), "value"),
    "no conjugate in a sum": (
        "mul_bw dtype=c128 shape=9x7 b.shape=7 outputs=db",
        mul_bw_with(np.conj),
        mul_bw_with(np.array),
        "value",
    ),
    "c128 computed in c64": (
        "mul dtype=c128",
        np.multiply,
        by_way_of(np.complex64, np.multiply),
        "value",
    ),
    "a modulus that overflows": (
        "abs dtype=c64 low=1e30 high=2e30",
        np.abs,
        lambda x: np.sqrt(x.real**2 + x.imag**2),
        "range",
    ),
    "one half plane": ("angle", np.angle, lambda x: np.arctan(x.imag / x.real), "value"),
    "the wrong part": ("imag_bw", lambda grad, x: grad * 1j, lambda grad, x: grad + 0j, "value"),
    "no sign": ("conj", np.conj, np.array, "value"),
    "no radius": (
        "polar dtype=f64",
        lambda radius, angle: radius * np.exp(1j * angle),
        lambda radius, angle: np.exp(1j * angle),
        "value",
    ),
}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("fault", PAIRS)
def test_the_right_kernel_passes_and_the_wrong_one_fails(fault, profile):
    case, right, wrong, kind = PAIRS[fault]
    case += "" if "shape=" in case else " shape=1031"
    outcomes = [
        run(case.split()[0], lambda *x, f=f, **named: f(*x, **named), case, profile=profile).cases[
            0
        ]
        for f in (right, wrong)
    ]
    assert [(each.status, each.kind) for each in outcomes] == [("pass", None), ("fail", kind)]


@pytest.mark.parametrize(
    ("case", "function"),
    [
        ("mul dtype=c64 input=wide shape=1031", three_products),
        (
            "acosh_bw dtype=f64 low=1.000000001 high=1.0000001 shape=1031",
            lambda grad, x: grad / np.sqrt(x * x - 1),
        ),
    ],
)
def test_a_textbook_formula_that_cancels_passes_only_the_standard_profile(case, function):
    statuses = [run(case.split()[0], function, case, profile=p).cases[0].status for p in PROFILES]
    assert statuses == ["pass", "fail"]


@pytest.mark.parametrize(
    ("op", "suite", "function", "when"),
    [
        ("neg", "f64", lambda x: by_way_of(np.float32, np.negative)(x), "f64"),
        ("max", "integers", lambda a, b: by_way_of(float, np.maximum)(a, b), "i64"),
        ("conj", "complex", lambda x: by_way_of(np.complex64, np.conj)(x), "c128"),
    ],
)
def test_the_default_suites_find_a_narrow_path_and_its_cause(op, suite, function, when):
    suites = ["dense", suite] if op == "neg" else [suite]
    results = run(op, function, suites=suites, experiments=20, max_elements=5000)
    assert any(when in cause.when for cause in results.causes), results


def test_an_i64_is_reported_with_all_its_digits():
    case = "mul shape=1 dtype=i64 input=3000000001"
    (result,) = run("mul", lambda a, b: a * b + 1, case).cases
    assert "is 9000000006000000002, expected 9000000006000000001" in result.reason


def test_a_result_that_is_left_unwritten_fails():
    def abs(x, out):
        out[1:] = np.abs(x[1:])

    cases = [f"abs shape=9 dtype={dtype}" for dtype in ("f64", "i8", "i64", "c64")]
    assert [each.kind for each in run("abs", abs, *cases).cases] == ["unwritten"] * 4


def test_a_function_gets_them_only_if_it_claims_them():
    seen = set()

    def abs(x):
        seen.add(x.dtype)
        return np.abs(x)

    cases = [f"abs shape=9 dtype={dtype}" for dtype in ("f32", "f64", "i32", "c64")]
    assert run("abs", abs, *cases, supports=[]).counts == {"pass": 1, "unsupported": 3}
    assert seen == {np.dtype(np.float32)}


def test_an_integer_over_zero_may_be_refused_and_nothing_else_may():
    def fmod(a, b):
        raise ZeroDivisionError

    cases = [f"fmod shape=3 dtype=i32 b.input={b}" for b in ("[1,0,2]", "2")]
    assert [each.status for each in run("fmod", fmod, *cases).cases] == ["pass", "fail"]
    opsweep.check(cases[0], "cpu").assert_passed()
    with pytest.raises(opsweep.Error, match="fmod: an integer cannot be divided by zero"):
        ops.fmod(np.arange(3), np.arange(3))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("gelu dtype=i32", "not i32"),
        ("mul_bw dtype=i32", "not i32"),
        ("exp dtype=c64", "not c64"),
        ("real dtype=f32", "x must be c64 or c128, not f32"),
        ("add dtype=i32 out.dtype=i64", "y must be i32"),
        ("add dtype=u8 b=-1", "b must be a whole number from 0 to 255"),
        ("pow dtype=i32 exponent=-1", "exponent must be a whole number from 0"),
        ("fmod dtype=i32 b=0", "cannot be divided by zero"),
        ("hypot dtype=i32", "needs another operand of a floating type"),
        ("assign dtype=i8 b=tensor b.dtype=i32", "a is only copied"),
        ("div dtype=c64 rounding_mode=floor", "takes no rounding_mode"),
        ("mul dtype=c64 b.dtype=bf16", "make it f32"),
        ("mul_bw dtype=c64 grad.dtype=f32", "grad must be c64"),
    ],
)
def test_what_has_no_meaning_is_invalid(case, reason):
    result = opsweep.check(case, "cpu", isolate=False)
    assert result.status == "invalid"
    assert reason in result.reason


def test_the_native_functions_allocate_the_promoted_dtype():
    whole, z = np.array([2**62 + 1, -7]), np.array([3 + 4j, -2j], np.complex64)
    small = np.array([1, 4], np.int8)
    for got, wanted in [
        (ops.add(whole, 2), whole + 2),
        (ops.mul(small, 0.5), np.float32([0.5, 2])),
        (ops.sqrt(small), np.float32([1, 2])),
        (ops.add(small, np.uint8([255, 255])), np.int16([256, 259])),
        (ops.div(whole, 2, rounding_mode="floor"), whole // 2),
        (ops.neg(np.array([0.1])), np.array([-0.1])),
        (ops.abs(z), np.float32([5, 2])),
        (ops.imag(z), np.float32([4, -2])),
        (ops.polar(np.array([2.0]), np.array([0.0])), np.array([2 + 0j])),
        (ops.mul_bw(z, z, z)[0], np.complex64([25, 4])),
    ]:
        np.testing.assert_array_equal(got, wanted, strict=True)
