"""scaled_matmul against NumPy in float64, and the causes that its sweep finds."""

import re

import ml_dtypes
import numpy as np
import pytest
from manual import blocks

import opsweep
from opsweep import Scaled, ops

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def widened(x):
    if not isinstance(x, Scaled):
        return x.astype(np.float64)
    elements, scales = x
    if elements.dtype == np.uint8:
        halves = np.stack([elements & 15, elements >> 4], -1).view(ml_dtypes.float4_e2m1fn)
        elements = halves.reshape(len(elements), 2 * elements.shape[1])
    block = 16 if scales.dtype == ml_dtypes.float8_e4m3fn else 32
    return elements.astype(np.float64) * scales.astype(np.float64).repeat(block, 1)


def exact(a, b, scale_a=1, scale_b=1, bias=None, **_):
    y = (widened(a) * scale_a) @ (widened(b) * scale_b).T
    return y if bias is None else y + bias.astype(np.float64)


def scaled_matmul(a, b, *, to, **others):
    return exact(a, b, **others).astype(TYPES[to])


def sweep(kernel, *suites, **options):
    return opsweep.sweep({"scaled_matmul": kernel}, suites=suites, isolate=False, **options)


@pytest.mark.parametrize(
    "keys",
    [
        "dtype=e4m3 b.dtype=e5m2 scaling_a=per_row scaling_b=per_tensor bias=yes",
        "dtype=e5m2fnuz scaling_b=per_row",
        "dtype=mxfp8 b.dtype=mxfp4 bias=yes to=f16",
        "dtype=nvfp4 scaling_a=per_tensor scaling_b=per_tensor",
    ],
)
def test_the_reference_is_that_of_float64(keys):
    seen = []

    def noting(a, b, **others):
        seen.append(exact(a, b, **others))
        return scaled_matmul(a, b, **others)

    result = opsweep.check(f"scaled_matmul {keys}", {"scaled_matmul": noting}, isolate=False)
    assert result.passed
    assert result.worst
    for element in result.worst:
        assert element.expected == pytest.approx(seen[0][element.index], rel=1e-12)


def test_float64_passes_strict():
    results = sweep(scaled_matmul, profile="strict", max_elements=20_000)
    assert {each.status for each in results.cases} <= {"pass", "unsupported"}, results.failures[:3]
    assert sum(each.passed for each in results.cases) > 300


def test_operands_in_bf16_pass_only_standard_and_only_for_a_result_in_16_bits():
    def dequantizing(a, b, *, scale_a, scale_b, **others):
        a, b = ((widened(x) * s).astype(TYPES["bf16"]) for x, s in ((a, scale_a), (b, scale_b)))
        return scaled_matmul(a, b, **others)

    def status(keys, **options):
        case = f"scaled_matmul scaling_a=per_tensor scaling_b=per_row {keys}"
        return opsweep.check(case, {"scaled_matmul": dequantizing}, isolate=False, **options).status

    assert status("to=bf16") == "pass"
    assert status("to=bf16", profile="strict") == status("to=f32") == "fail"


def first_scale_only(a, b, *, scale_b=1, **others):
    return scaled_matmul(a, b, scale_b=np.ravel(scale_b)[0], **others)


def blocks_of_32(a, b, **others):
    if isinstance(a, Scaled) and a.scales.dtype == ml_dtypes.float8_e4m3fn:
        a = Scaled(a.elements, a.scales[:, np.arange(a.scales.shape[1]) // 2 * 2])
    return scaled_matmul(a, b, **others)


def whole_tiles_only(a, b, **others):
    a, b = widened(a), widened(b)
    kept = a.shape[1] // 128 * 128
    return scaled_matmul(a[:, :kept], b[:, :kept], **others)


@pytest.mark.parametrize(
    ("kernel", "suite", "when"),
    [
        (first_scale_only, "scales", "scaling_b = per_row"),
        (blocks_of_32, "scales", "dtype = nvfp4"),
        (whole_tiles_only, "blocks", "K % 128 != 0"),
    ],
)
def test_causes(kernel, suite, when):
    assert [each.when for each in sweep(kernel, suite, experiments=20).causes] == [when]


A = np.arange(-3, 3).reshape(2, 3).astype(ml_dtypes.float8_e4m3fn)
COLUMN = np.float32([[2], [0.25]])


def test_a_direct_call_reads_the_scaling_from_the_shapes():
    given = {"scale_a": COLUMN, "scale_b": np.array(3, np.float32), "bias": np.float32([1, -1])}
    np.testing.assert_array_equal(ops.scaled_matmul(A, A, to="f32", **given), exact(A, A, **given))


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"scale_b": COLUMN.T}, "scale_b has shape 1x2, but its dimensions N,1 call for 2x1"),
        ({"scale_a": COLUMN, "scaling_a": "per_tensor"}, "per_tensor calls for a scalar"),
        ({"scale_a": COLUMN.astype(np.float16)}, "scale_a must be f32, not f16"),
        ({"scaling_b": "per_row"}, "scale_b is missing"),
        ({"bias": np.float32([1, 2])}, "bias must be bf16 when to=bf16, not f32"),
    ],
)
def test_mistakes_are_named(keywords, text):
    with pytest.raises(opsweep.Error, match=re.escape(text)):
        ops.scaled_matmul(A, A, **keywords)


def test_a_line_keeps_the_shape_that_makes_it_invalid():
    result = opsweep.check("scaled_matmul scaling_a=per_tensor scale_a.shape=4x1", isolate=False)
    assert (result.status, "scale_a.shape=4x1" in result.case) == ("invalid", True)


def test_the_example_in_the_manual():
    [(_, code)] = blocks("docs/operators/narrow-formats.md", "python")
    exec(code, {})
